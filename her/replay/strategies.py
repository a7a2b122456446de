"""Goal strategies: which achieved goal replaces a sampled step's (Andrychowicz et al. 2017)."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from her.core.components import Component, Count, Section, Share
from her.core.data import Array
from her.core.errors import HerError
from her.core.needs import Need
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
    provides = frozenset({Need.NEW_GOALS})
    has_kernel: ClassVar[bool] = False  # whether draw.c chooses as this very class does

    def __init__(self, settings: Section | None = None) -> None:
        self.settings = settings or self.Settings()

    def choose(self, steps: SampledSteps, rng: np.random.Generator) -> Array:
        """For each step, the state of its episode whose achieved goal it is replayed with."""
        raise NotImplementedError

    def positions(self, steps: SampledSteps, rng: np.random.Generator) -> Array:
        """Where in the buffer those states are."""
        return steps.positions_of(self.choose(steps, rng))


class Future(GoalStrategy):
    """Any later state of the episode, or any of the next `window`."""

    has_kernel = True

    class Settings(Section):
        window: Annotated[Count, Field(le=10**6)] | None = None

    def choose(self, steps: SampledSteps, rng: np.random.Generator) -> Array:
        window = self.settings.window
        last = np.minimum(steps.length, steps.t + window) if window else steps.length
        return rng.integers(steps.t + 1, last + 1)


class Geometric(GoalStrategy):
    """A state that lies `mean` steps ahead on average, or the last if the episode ends before.

    For `next_share` of the steps it is the next state, and for `random_share` any in the buffer.
    """

    class Settings(Section):
        mean: Annotated[float, Field(ge=1, le=10**6)] = 100
        next_share: Share = 0.0
        random_share: Share = 0.0

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)
        if self.settings.next_share + self.settings.random_share > 1:
            raise HerError("replay_strategy's next_share and random_share exceed 1. Lower one.")

    def choose(self, steps: SampledSteps, rng: np.random.Generator) -> Array:
        return np.minimum(steps.t + rng.geometric(1 / self.settings.mean, len(steps)), steps.length)

    def positions(self, steps: SampledSteps, rng: np.random.Generator) -> Array:
        positions, draw = super().positions(steps, rng), rng.random(len(steps))
        at_next, anywhere = draw < self.settings.next_share, draw >= 1 - self.settings.random_share
        positions[at_next] = (steps.starts + steps.t + 1)[at_next]
        positions[anywhere] = steps.buffer.draw(rng, int(anywhere.sum())) + 1
        return positions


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
    provides = frozenset()
