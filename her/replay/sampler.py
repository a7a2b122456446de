"""From stored episodes to training data: draw, relabel, score, sum over n steps, transform."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from her.core.data import Array, Batch
from her.replay.buffer import EpisodeBuffer
from her.replay.goals import Relabel
from her.replay.returns import n_step_return


@dataclass(frozen=True)
class Sampler:
    relabel: Relabel
    score: Callable[[Batch], Batch]  # sets `r` and `terminated` for the batch's goals
    gamma: float
    n_step: int = 1
    priority_share: float = 0.0
    symmetries: Sequence[Callable[[Batch, np.random.Generator], Batch]] = ()

    def __call__(
        self, buffer: EpisodeBuffer, n: int, rng: np.random.Generator
    ) -> tuple[Batch, Array]:
        """`n` transitions, and the discount that applies to the value of each one's `o2`."""
        positions = buffer.draw(rng, n, self.priority_share)
        rows = buffer.rows(positions)
        g = self.relabel(buffer, positions, rows, rng)
        batch = self.score(transitions(rows, buffer.rows(positions + 1), g))
        if self.n_step == 1:
            discount = self.gamma * ~batch.terminated
        else:
            batch, discount = self._look_ahead(buffer, positions, rows["left"], batch)
        for symmetry in self.symmetries:
            batch = symmetry(batch, rng)
        return batch, discount

    def _look_ahead(
        self, buffer: EpisodeBuffer, positions: Array, left: Array, first: Batch
    ) -> tuple[Batch, Array]:
        """Score the following steps for the same goal, which may end the episode earlier."""
        steps = [first]
        for k in range(1, self.n_step):
            at = positions + np.minimum(k, left - 1)  # past the end: repeated, and not counted
            steps.append(self.score(transitions(buffer.rows(at), buffer.rows(at + 1), first.g)))
        r, discount, taken = n_step_return(
            np.stack([step.r for step in steps], axis=1),
            np.stack([step.terminated for step in steps], axis=1),
            left,
            self.gamma,
        )
        last = buffer.rows(positions + taken)
        return replace(first, r=r, o2=last["o"], ag2=last["ag"], terminated=discount == 0), discount


def transitions(rows: Array, following: Array, g: Array) -> Batch:
    return Batch(
        o=rows["o"],
        ag=rows["ag"],
        g=g,
        u=rows["u"],
        r=rows["task_r"],
        o2=following["o"],
        ag2=following["ag"],
        terminated=rows["terminated"],
        success=rows["success"],
        relabelled=(g != rows["g"]).any(axis=1),
        info=rows["info"],
        goal_r=rows["goal_r"],
        crashed=rows["crashed"],
    )
