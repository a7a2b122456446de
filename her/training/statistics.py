"""Figures of an epoch, merged over ranks."""

import math
from collections.abc import Callable

import numpy as np

from her.core.data import Episode, Metrics

# How the ranks' values of a figure become one. Any other figure is averaged.
REDUCTIONS: dict[str, Callable[[list[float]], float]] = {
    "train/steps": sum,
    "train/episodes": sum,
    "train/buffer_size": sum,
    "train/length_min": min,
    "train/length_max": max,
    "train/return_min": min,
    "train/return_max": max,
}


def merge_ranks(parts: list[Metrics]) -> Metrics:
    """Ranks that lack a figure, or have NaN for it, do not count towards it."""
    merged = {}
    for name in dict.fromkeys(name for part in parts for name in part):
        values = [part[name] for part in parts if not math.isnan(part.get(name, math.nan))]
        merged[name] = float(REDUCTIONS.get(name, np.mean)(values)) if values else math.nan
    return merged


def per_dimension(episodes: list[Episode], o_numbers: int) -> Metrics:
    """Mean, deviation and extremes of each entry of the actions and the observed numbers."""
    if not episodes:
        return {}
    figures = {}
    u, o = (np.concatenate([getattr(episode, name) for episode in episodes]) for name in "uo")
    for tag, values in {"action": u, "observation": o[:, :o_numbers]}.items():
        for summary in ("mean", "std", "min", "max"):
            for i, value in enumerate(getattr(values, summary)(axis=0).tolist()):
                figures[f"{tag}/{i}_{summary}"] = value
    return figures
