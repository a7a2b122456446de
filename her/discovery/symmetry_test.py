"""Whether experience bears out a transform: its reward, its walls and its dynamics."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from her.core.data import Batch
from her.core.errors import HerError
from her.discovery.dynamics import Dynamics
from her.discovery.steps import Steps
from her.discovery.walls import Walls
from her.replay.sampler import transitions
from her.replay.symmetry import Transform

Score = Callable[[Batch], Batch]

PAIRS = 500  # of an achieved goal and a goal, on which rewards are compared
REWARD_CHANGE = 0.1  # allowed, as a share of how much those rewards vary
EXCESS = 0.01  # allowed; see `Dynamics.excess`


class SymmetryTest:
    def __init__(
        self, steps: Steps, score: Score, is_object: bool, rng: np.random.Generator
    ) -> None:
        self._steps, self._score = steps, score
        self._dynamics = Dynamics(steps, rng)
        self._walls = Walls(steps, self._dynamics.surprise, is_object, rng)
        rows = rng.integers(len(steps), size=PAIRS)
        ag, far = steps.following["ag"][rows], rng.permutation(steps.rows["g"][rows])
        near_to_far = ag + np.geomspace(0.02, 1, PAIRS)[:, None] * (far - ag)
        self._pairs = transitions(steps.rows[rows], steps.following[rows], near_to_far)
        self._rewards = score(self._pairs).r

    def objection(self, *transforms: Transform, walls: bool = True) -> str | None:
        """What speaks against any of them, if anything."""
        if any(map(self._changes_reward, transforms)):
            return "it changes the reward"
        if walls and any(map(self._walls.are_moved_by, transforms)):
            return "it moves a wall, or leads where nothing was reached"
        if max(map(self._dynamics.excess, transforms)) > EXCESS:
            return "it changes the dynamics"
        return None

    def _changes_reward(self, transform: Transform) -> bool:
        pairs, rewards = self._pairs, self._rewards
        o_width, width = pairs.o.shape[1], self._steps.width
        of_o, of_goal = transform.part(0, o_width), transform.part(o_width, width)
        changed = replace(
            pairs,
            **{name: of_o(getattr(pairs, name)) for name in ("o", "o2")},
            **{name: of_goal(getattr(pairs, name)) for name in ("g", "ag", "ag2")},
            u=transform.part(width, len(transform.order))(pairs.u),
        )
        try:
            change = np.abs(self._score(changed).r - rewards).mean()
        except HerError:  # compute_reward cannot take such goals
            return True
        return not change <= REWARD_CHANGE * np.abs(rewards - rewards.mean()).mean() + 1e-9
