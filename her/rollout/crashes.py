"""Failures that the environment does not report, such as a walker that lies on its back.

Hindsight hides their cost, because a robot that cannot move reaches all of its relabelled goals.
"""

from typing import NamedTuple

import numpy as np

from her.core.data import Array, Step


class Crash(NamedTuple):
    entry: int
    below: float
    above: float

    def seen_in(self, o: Array) -> Array:
        return (o[:, self.entry] < self.below) | (o[:, self.entry] > self.above)

    def applied_to(self, step: Step) -> Step:
        """A step that crashes terminates, and is no success."""
        crashed = self.seen_in(step.o)
        success = np.where(crashed & (step.success == 1), 0, step.success)
        return step._replace(terminated=step.terminated | crashed, success=success)
