"""Whether experience bears out a transform."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from her.core.data import Array, Batch
from her.core.errors import RewardFailed
from her.discovery.events import RareEvents
from her.discovery.names import Names
from her.discovery.predictions import Predictions
from her.discovery.relations import Relations
from her.discovery.steps import Steps
from her.discovery.walls import Walls
from her.replay.sampler import transitions
from her.replay.symmetry import Transform

Score = Callable[[Batch], Batch]

PAIRS = 500  # of an achieved goal and a desired one, on which rewards are compared
# Planes and units are estimates. So a reward may change as much as it does
STRETCH = 1.15  # when the goal is this much nearer or further,
SLACK = 0.05  # and by this share of how much the rewards vary,
EXCEPTIONS = 5  # except in so many pairs


class SymmetryTest:
    """Each check returns its evidence against a transform, in words, or None."""

    def __init__(
        self, steps: Steps, score: Score, is_object: bool, names: Names, rng: np.random.Generator
    ) -> None:
        self._steps, self._score, self._names = steps, score, names
        self._predicted = Predictions(steps, rng)
        self._walls = Walls(steps, self._predicted.surprise, is_object, rng)
        rows = rng.integers(len(steps), size=PAIRS)
        ag, far = steps.following["ag"][rows], rng.permutation(steps.rows["g"][rows])
        way = np.geomspace(0.005, 1, PAIRS)[:, None] * (far - ag)
        self._pairs = transitions(steps.rows[rows], steps.following[rows], ag + way)
        known = np.vstack([ag, far])  # compute_reward need not take goals beyond these
        stretched = np.array([ag + by * way for by in (1, STRETCH, 1 / STRETCH)])
        self._stretched = stretched.clip(known.min(axis=0), known.max(axis=0))
        self._relations = Relations(steps, rng)
        self._events = [RareEvents(steps, outcome) for outcome in steps.outcomes.T]

    def objection(self, *transforms: Transform, walls: bool = True) -> str | None:
        """The first evidence against any of them."""
        checks = [self._reward, self._rare_events, self._possible_states, self._predictions]
        checks += [self._moved_walls] if walls else []
        return next(filter(None, (check(one) for check in checks for one in transforms)), None)

    @cached_property
    def _allowed(self) -> tuple[Array, Array]:
        """The lowest and the highest reward that each pair may have after a transform."""
        rewards = np.array([self._score(replace(self._pairs, g=g)).r for g in self._stretched])
        slack = SLACK * np.abs(rewards - rewards.mean()).mean() + 1e-9
        return rewards.min(axis=0) - slack, rewards.max(axis=0) + slack

    def _reward(self, transform: Transform) -> str | None:
        pairs = self._pairs
        o_width, width = pairs.o.shape[1], self._steps.width
        of_o, of_goal = transform.part(0, o_width), transform.part(o_width, width)
        changed = replace(
            pairs,
            **{name: of_o(getattr(pairs, name)) for name in ("o", "o2")},
            **{name: of_goal(getattr(pairs, name)) for name in ("g", "ag", "ag2")},
            u=transform.part(width, len(transform))(pairs.u),
        )
        try:
            rewards, (lowest, highest) = self._score(changed).r, self._allowed
        except RewardFailed:
            return "compute_reward fails on the goals that it makes"
        wrong = PAIRS - np.sum((lowest <= rewards) & (rewards <= highest))
        return f"it changes the reward for {wrong} of {PAIRS} goals" if wrong > EXCEPTIONS else None

    def _rare_events(self, transform: Transform) -> str | None:
        for outcome, events in enumerate(self._events):
            if lost := events.lost_by(transform):
                count = f"{lost[0]} of {lost[1]} steps with an unusual {_outcome_name(outcome)}"
                return f"it carries {count} to where the like never happened"
        return None

    def _possible_states(self, transform: Transform) -> str | None:
        if relation := self._relations.broken_by(transform):
            entry, sources = self._names([relation.entry]), self._names(relation.sources)
            return f"it makes states that cannot occur, since {entry} follows from {sources}"
        return None

    def _predictions(self, transform: Transform) -> str | None:
        kind, misfit = "an error", self._predicted.added_error(transform)
        if not misfit:
            kind, misfit = "a bias", self._predicted.added_bias(transform)
        if not misfit:
            return None
        if misfit.output is None:
            what = "the state's usual change"
        elif misfit.output < self._steps.width:
            what = f"the usual change of {self._names([misfit.output])}"
        else:
            what = f"the usual {_outcome_name(misfit.output - self._steps.width)}"
        return f"it changes the dynamics, with {kind} of {misfit.size:.0%} of {what}"

    def _moved_walls(self, transform: Transform) -> str | None:
        if len(passed := self._walls.limits_passed_by(transform)):
            return f"it carries {self._names(passed)} past a limit at which real states pile up"
        return self._walls.change_of_map(transform)


def _outcome_name(column: int) -> str:
    """See `Steps.outcomes`."""
    return ("reward", "ending", "info")[min(column, 2)]
