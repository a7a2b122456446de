"""The numbers in an environment's `info`, summed up for each episode."""

import functools
import logging
import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from her.core.data import Array, Columns, Metrics

log = logging.getLogger(__name__)

MAX_KEYS = 32


class InfoNumbers:
    """For each running episode, every number's latest value and its mean."""

    def __init__(self, slots: int) -> None:
        self.keys: dict[str, int] = {}  # each with its column, in the order of their first steps
        self._latest, self._sums, self._counts = np.zeros((3, slots, MAX_KEYS))

    def begin(self, slots: Array) -> None:
        self._sums[slots] = self._counts[slots] = 0

    def add(self, slots: Array, numbers: Columns) -> None:
        if not (keys := [key for key in numbers if key in self.keys or self._admit(key)]):
            return
        values = np.column_stack([numbers[key] for key in keys])
        cells, is_given = (slots[:, None], [self.keys[key] for key in keys]), np.isfinite(values)
        self._latest[cells] = np.where(is_given, values, self._latest[cells])
        self._sums[cells] += np.where(is_given, values, 0)
        self._counts[cells] += is_given

    def _admit(self, key: str) -> bool:
        if len(self.keys) < MAX_KEYS:
            self.keys[key] = len(self.keys)
        else:
            _note_the_limit()
        return key in self.keys

    def of(self, slot: int) -> Metrics:
        figures = {}
        for key, i in sorted(self.keys.items()):
            if count := self._counts[slot, i]:
                figures[f"info/{key}"] = float(self._latest[slot, i])
                figures[f"info_mean/{key}"] = float(self._sums[slot, i] / count)
        return figures


@functools.cache  # once, for training and tests together
def _note_the_limit() -> None:
    log.warning(
        "Only the first %d numbers that occur in info are logged. To log others, leave some out.",
        MAX_KEYS,
    )


def means(episodes: Iterable[Metrics], count: int) -> Metrics:
    """Over the episodes that have each figure. For a rare one, also their share of `count`."""
    values = defaultdict(list)
    for figures in episodes:
        for name, value in figures.items():
            values[name].append(value)
    shares = {
        name.replace("info/", "info_share/", 1): len(each) / count
        for name, each in values.items()
        if name.startswith("info/") and len(each) < count
    }
    return {name: math.fsum(each) / len(each) for name, each in values.items()} | shares
