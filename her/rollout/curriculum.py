"""Curricula: which goals the policy pursues in training episodes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from her.components import Component, Section
from her.core import Array, Observation, State
from her.errors import HerError
from her.replay.buffer import EpisodeBuffer
from her.spec import EnvSpec


@dataclass(frozen=True)
class CurriculumContext:
    spec: EnvSpec
    rng: np.random.Generator  # saved with the run
    value: Callable[[Observation], Array]  # the critic's, of the greedy action in each row
    _buffer: EpisodeBuffer

    def achieved_goals(self, count: int) -> Array:
        """Drawn uniformly from this rank's replay buffer."""
        return self._buffer.column("ag", self._buffer.draw(self.rng, count) + 1)


class Curriculum(Component):
    """The environment keeps its own goal, so recorded rewards and successes stay true to that."""

    required: ClassVar[tuple[str, ...]] = ("goals",)

    def __init__(self, settings: Section, context: CurriculumContext) -> None:
        self.settings, self.context = settings, context

    def goals(self, first: Observation) -> Array:
        """A goal for each beginning episode. Return a row of `first.g` to keep the real one."""
        raise NotImplementedError


class NoCurriculum(Curriculum):
    def goals(self, first: Observation) -> Array:
        return first.g


class Pursuit:
    """Shows the policy a curriculum's goals, once the buffer has something to choose from."""

    def __init__(
        self, curriculum: Curriculum, buffer: EpisodeBuffer, slots: int, width: int
    ) -> None:
        self.curriculum, self._buffer = curriculum, buffer
        self._goals, self._replaced = np.zeros((slots, width)), np.zeros(slots, bool)

    def __call__(self, seen: Observation, slots: Array, beginning: Array) -> Observation:
        self._replaced[slots[beginning]] = False
        if beginning.any() and len(self._buffer):
            real = seen.g[beginning]
            chosen = np.asarray(self.curriculum.goals(Observation(*(x[beginning] for x in seen))))
            if chosen.shape != real.shape or not np.isfinite(chosen).all():
                raise HerError(
                    f"{type(self.curriculum).__name__}.goals must return finite numbers in the "
                    f"shape of first.g, {real.shape}. It returned the shape {chosen.shape}."
                )
            self._goals[slots[beginning]] = chosen
            self._replaced[slots[beginning]] = (chosen != real).any(axis=1)
        return seen._replace(g=np.where(self._replaced[slots, None], self._goals[slots], seen.g))

    def state(self) -> State:
        return {"goals": self._goals.copy(), "replaced": self._replaced.copy()}

    def load(self, state: State) -> None:
        self._goals[:], self._replaced[:] = state["goals"], state["replaced"]
