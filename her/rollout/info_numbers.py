"""The numbers in an environment's `info`, summed up for each episode."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from her.core.data import Array, Metrics


class InfoNumbers:
    """For each running episode, every number's latest value and its mean. NaN is an absent one."""

    def __init__(self, keys: tuple[str, ...], slots: int) -> None:
        self._keys = keys
        self._latest, self._sums, self._counts = np.zeros((3, slots, len(keys)))

    def begin(self, slots: Array) -> None:
        self._sums[slots] = self._counts[slots] = 0

    def add(self, slots: Array, numbers: Array) -> None:
        """A user's pool may give none."""
        if self._keys and numbers.size:
            is_given = np.isfinite(numbers)
            self._latest[slots] = np.where(is_given, numbers, self._latest[slots])
            self._sums[slots] += np.where(is_given, numbers, 0)
            self._counts[slots] += is_given

    def of(self, slot: int) -> Metrics:
        figures = {}
        for i in np.flatnonzero(self._counts[slot]):
            mean = self._sums[slot, i] / self._counts[slot, i]
            figures[f"info/{self._keys[i]}"] = float(self._latest[slot, i])
            figures[f"info_mean/{self._keys[i]}"] = float(mean)
        return figures


def means(episodes: Iterable[Metrics]) -> Metrics:
    """Of each figure, over the episodes that have it."""
    values = defaultdict(list)
    for figures in episodes:
        for name, value in figures.items():
            values[name].append(value)
    return {name: math.fsum(each) / len(each) for name, each in values.items()}
