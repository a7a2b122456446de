"""Failures that the environment does not report, such as a walker that lies on its back.

Hindsight hides their cost, because a robot that cannot move reaches all of its relabelled goals.
"""

from typing import NamedTuple

from her.core import Array


class Crash(NamedTuple):
    entry: int
    below: float
    above: float

    def seen_in(self, o: Array) -> Array:
        return (o[:, self.entry] < self.below) | (o[:, self.entry] > self.above)
