"""Curricula: which goals the policy pursues in training episodes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from her.core.components import Component, Section
from her.core.data import Array, Observation, State
from her.core.errors import HerError
from her.core.needs import Need
from her.core.spec import EnvSpec
from her.replay.buffer import EpisodeBuffer


@dataclass(frozen=True)
class CurriculumContext:
    spec: EnvSpec
    rng: np.random.Generator  # saved with the run
    value: Callable[[Observation], Array]  # the critic's, of the greedy action in each row
    reachable: Callable[[Observation], Array]  # whether each row's goal is, within one episode
    _buffer: EpisodeBuffer

    def achieved_goals(self, count: int) -> Array:
        """Drawn uniformly from this rank's replay buffer."""
        return self._buffer.column("ag", self._buffer.draw(self.rng, count) + 1)

    def real_goals(self, count: int) -> Array:
        """The environment's, drawn likewise."""
        return self._buffer.column("g", self._buffer.draw(self.rng, count))


class Curriculum(Component):
    """The environment keeps its own goal, so recorded rewards and successes stay true to that."""

    required: ClassVar[tuple[str, ...]] = ("goals",)
    needs = frozenset({Need.REPLAY, Need.ONLINE, Need.GOALS, Need.POINT_GOALS, Need.ANY_GOAL})
    provides = frozenset({Need.OWN_GOALS})
    explores_on_arrival: ClassVar[bool] = False
    """Whether an episode that has reached this curriculum's goal goes on with random actions."""

    def __init__(self, settings: Section, context: CurriculumContext) -> None:
        self.settings, self.context = settings, context

    def goals(self, first: Observation) -> Array:
        """A goal for each beginning episode. Return a row of `first.g` to keep the real one."""
        raise NotImplementedError


class NoCurriculum(Curriculum):
    needs = provides = frozenset()

    def goals(self, first: Observation) -> Array:
        return first.g


class CurriculumGoals:
    """Shows the policy a curriculum's goals, once the buffer has something to choose from."""

    def __init__(
        self,
        curriculum: Curriculum,
        buffer: EpisodeBuffer,
        slots: int,
        width: int,
        reached: Callable[[Array, Array], Array] | None = None,
    ) -> None:
        """With `reached`, a test of achieved goals against goals, `arrived` is kept up to date."""
        self.curriculum, self._buffer, self._reached = curriculum, buffer, reached
        self.arrived = np.zeros(slots, bool)  # at the curriculum's goal, in the running episode
        self._goals, self._replaced = np.zeros((slots, width)), np.zeros(slots, bool)

    def __call__(self, seen: Observation, slots: Array, beginning: Array) -> Observation:
        self._replaced[slots[beginning]] = self.arrived[slots[beginning]] = False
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
        under_way = self._replaced[slots] & ~self.arrived[slots]
        if self._reached and under_way.any():
            going = slots[under_way]
            self.arrived[going] = self._reached(seen.ag[under_way], self._goals[going])
        return seen._replace(g=np.where(self._replaced[slots, None], self._goals[slots], seen.g))

    def state(self) -> State:
        arrays = {"goals": self._goals, "replaced": self._replaced, "arrived": self.arrived}
        return {name: array.copy() for name, array in arrays.items()}

    def load(self, state: State) -> None:
        if len(state["goals"]) == len(self._goals):  # a factory may now make more or fewer
            self._goals[:], self._replaced[:] = state["goals"], state["replaced"]
            self.arrived[:] = state["arrived"]
