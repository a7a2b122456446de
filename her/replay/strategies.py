"""Goal strategies: which achieved goal replaces a sampled step's (Andrychowicz et al. 2017)."""

from typing import ClassVar

import numpy as np

from her.components import Component, Section
from her.core import Array
from her.errors import HerError
from her.replay.buffer import EpisodeBuffer


class SampledSteps:
    """Step `t` leads from state t to state t + 1, in an episode with the states 0 to `length`."""

    def __init__(self, buffer: EpisodeBuffer, positions: Array, t: Array, left: Array) -> None:
        self.buffer, self.t, self.length = buffer, t, t + left
        self.starts = positions - t  # of the episodes, in the buffer

    def __len__(self) -> int:
        return len(self.t)

    @property
    def goal(self) -> Array:
        """The environment's goal at each step."""
        return self.buffer.column("g", self.starts + self.t)

    def achieved(self, states: Array) -> Array:
        """The achieved goal in one state of each step's episode."""
        return self.buffer.column("ag", self.positions_of(states))

    def positions_of(self, states: Array) -> Array:
        states = np.asarray(states)
        if states.shape != self.t.shape or states.dtype.kind not in "iu":
            raise HerError(
                f"A goal strategy must choose one integer for each of {len(self)} steps, and not "
                f"an array of {states.dtype} with the shape {states.shape}."
            )
        if ((states < 0) | (states > self.length)).any():
            raise HerError(
                "A goal strategy chose a state outside its episode. Keep states from 0 to "
                "steps.length, with np.clip."
            )
        return self.starts + states.astype(np.int64)


class GoalStrategy(Component):
    required: ClassVar[tuple[str, ...]] = ("choose",)

    def __init__(self, settings: Section | None = None) -> None:
        self.settings = settings or self.Settings()

    def choose(self, steps: SampledSteps, rng: np.random.Generator) -> Array:
        """For each step, the state of its episode whose achieved goal it is replayed with."""
        raise NotImplementedError

    def positions(self, steps: SampledSteps, rng: np.random.Generator) -> Array:
        """Where in the buffer those states are."""
        return steps.positions_of(self.choose(steps, rng))


class Future(GoalStrategy):
    def choose(self, steps: SampledSteps, rng: np.random.Generator) -> Array:
        return rng.integers(steps.t + 1, steps.length + 1)


class Final(GoalStrategy):
    def choose(self, steps: SampledSteps, rng: np.random.Generator) -> Array:
        return steps.length


class Anywhere(GoalStrategy):
    """Any state of the episode that follows an action."""

    def choose(self, steps: SampledSteps, rng: np.random.Generator) -> Array:
        return rng.integers(1, steps.length + 1)


class AnyEpisode(GoalStrategy):
    """Any state in the buffer that follows an action."""

    required = ()

    def positions(self, steps: SampledSteps, rng: np.random.Generator) -> Array:
        return steps.buffer.draw(rng, len(steps)) + 1


class NoHindsight(GoalStrategy):
    required = ()
