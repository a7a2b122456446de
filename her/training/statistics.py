"""Figures of an epoch, merged over ranks."""

import math

import numpy as np

from her.core import Episode, Metrics

COUNTS = ("train/steps", "train/episodes", "train/buffer_size")


def merge_ranks(parts: list[Metrics]) -> Metrics:
    """Counts add up, extremes stay extremes, and the rest is averaged."""
    merged = {}
    for name in dict.fromkeys(name for part in parts for name in part):
        values = [part[name] for part in parts if not math.isnan(part.get(name, math.nan))]
        how = "sum" if name in COUNTS else name[-3:] if name.endswith(("min", "max")) else "mean"
        merged[name] = float(getattr(np, how)(values)) if values else math.nan
    return merged


def per_dimension(episodes: list[Episode]) -> Metrics:
    """Mean, deviation and extremes of each entry of the actions and the observations."""
    figures = {}
    for tag, field in {"action": "u", "observation": "o"}.items() if episodes else ():
        values = np.concatenate([getattr(episode, field) for episode in episodes])
        for summary in ("mean", "std", "min", "max"):
            for i, value in enumerate(getattr(values, summary)(axis=0).tolist()):
                figures[f"{tag}/{i}_{summary}"] = value
    return figures
