"""Figures of an epoch, merged over ranks."""

import math

import numpy as np

from her.core import Episode, Metrics

_MERGE = {"steps": np.sum, "episodes": np.sum, "buffer_size": np.sum}
_MERGE_BY_ENDING = {"min": np.min, "max": np.max}


def merge_ranks(parts: list[Metrics]) -> Metrics:
    """Counts add up, extremes stay extremes, and the rest is averaged."""
    merged = {}
    for name in dict.fromkeys(name for part in parts for name in part):
        values = [part[name] for part in parts if not math.isnan(part.get(name, math.nan))]
        how = _MERGE.get(name.rpartition("/")[2]) or _MERGE_BY_ENDING.get(name[-3:], np.mean)
        merged[name] = float(how(values)) if values else math.nan  # type: ignore[operator]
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
