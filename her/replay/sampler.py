"""From stored episodes to training data: draw, relabel, score, sum over n steps, transform."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from her.core.data import Array, Batch
from her.core.spec import EnvSpec
from her.replay.buffer import EpisodeBuffer
from her.replay.earlier import past_of, requested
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
    spec: EnvSpec | None = None  # needed where the policy has a memory

    def __call__(
        self, buffer: EpisodeBuffer, n: int, rng: np.random.Generator
    ) -> tuple[Batch, Array]:
        """`n` transitions, and the discount that applies to the value of each one's `o2`."""
        positions = buffer.draw(rng, n, self.priority_share)
        rows = buffer.rows(positions)
        g = self.relabel(buffer, positions, rows, rng)
        batch = self.score(transitions(rows, buffer.rows(positions + 1), g))
        if self.n_step == 1:
            discount, ends = self.gamma * ~batch.terminated, positions + 1
        else:
            batch, discount, ends = self._look_ahead(buffer, positions, rows["left"], batch)
        if self.spec and self.spec.history > 1:
            both = np.stack([positions, ends], axis=1)
            batch = replace(batch, past=past_of(self.spec, buffer, both))
        if self.spec and self.spec.actions.max_change:
            batch = replace(batch, u=requested(self.spec, buffer, positions, rng))
        for symmetry in self.symmetries:
            batch = symmetry(batch, rng)
        return batch, discount

    def _look_ahead(
        self, buffer: EpisodeBuffer, positions: Array, left: Array, first: Batch
    ) -> tuple[Batch, Array, Array]:
        """Score the following steps for the same goal, which may end the episode earlier.

        Returns the batch, its discounts and the positions of its `o2`.
        """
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
        batch = replace(first, r=r, o2=last["o"], ag2=last["ag"], terminated=discount == 0)
        return batch, discount, positions + taken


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
