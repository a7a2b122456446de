"""Whether a transform moves a wall. Few steps touch one, so a mean error hardly shows it."""

import numpy as np
import torch

from her.core.data import Array
from her.discovery.steps import Steps
from her.replay.symmetry import Transform

PILE = 0.02  # an entry has a wall if this share of states lies at the very end of its range
ABOVE_NOISE = 6  # a bump's squared error is at least this multiple of the median step's
NEIGHBOURS = 15
MAX_POINTS, MAX_QUERIES = 6000, 300


class Walls:
    """`surprise` is a linear model's error in each step, which is largest at walls."""

    def __init__(
        self, steps: Steps, surprise: Array, is_object: bool, rng: np.random.Generator
    ) -> None:
        self._steps, self._is_object = steps, is_object
        if is_object:
            return
        kept = rng.permutation(len(steps))[:MAX_POINTS]
        self._places, self._window = steps.after[kept, steps.o_width :], steps.window[kept]
        self._unit = np.where(np.ptp(self._places, axis=0), self._places.std(axis=0), 1)
        self._is_bump = surprise[kept] > max(
            0.05, np.quantile(surprise, 0.9), ABOVE_NOISE * np.median(surprise)
        )
        self._anywhere = np.arange(min(MAX_QUERIES, len(kept)))
        self._usual_gap = np.quantile(self._around(self._anywhere)[0], 0.98)
        bumps = np.flatnonzero(self._is_bump)[:MAX_QUERIES]
        self._at_walls = bumps[self._around(bumps)[1] >= 0.2]

    def limits_passed_by(self, transform: Transform) -> Array:
        """The entries that are carried past an end of their range at which real states pile up."""
        real, moving = self._steps.after, self._steps.moves.mean(axis=0) > 0.3
        changed, extent = transform.part(0, self._steps.width)(real), np.ptp(real, axis=0)
        passed = np.zeros_like(moving)
        for sign in (1, -1):
            end = (sign * real).max(axis=0)
            is_wall = (sign * real > end - 0.003 * extent).mean(axis=0) > PILE
            passed |= is_wall & ((sign * changed > end + 0.1 * extent).mean(axis=0) > PILE)
        return np.flatnonzero(moving & passed)

    def change_of_map(self, transform: Transform) -> str | None:
        """Evidence that the robot's places, or the walls among them, do not fall on their like."""
        if self._is_object:  # an object's places are too few to show a map
            return None
        of_goal = transform.part(self._steps.o_width, self._steps.width)
        never_reached = self._around(self._anywhere, of_goal)[0] > 1.5 * self._usual_gap
        if never_reached.mean() > 0.03:
            return f"it carries {never_reached.mean():.0%} of places to where nothing was reached"
        now_open = self._around(self._at_walls, of_goal)[1] == 0
        if now_open.sum() > 0.15 * len(now_open) + 3:
            return f"it carries {now_open.sum()} of {len(now_open)} bumps to where no wall is"
        return None

    def _around(self, points: Array, of_goal: Transform | None = None) -> tuple[Array, Array]:
        """Each point's gap to the nearest of other windows, and the share of bumps nearby."""
        places = of_goal(self._places[points]) if of_goal else self._places[points]
        asked, known = (torch.from_numpy(x / self._unit) for x in (places, self._places))
        distance = torch.cdist(asked, known)
        distance[torch.from_numpy(self._window[points, None] == self._window)] = np.inf
        gaps, nearest = distance.topk(NEIGHBOURS, largest=False)
        return gaps[:, 0].numpy(), self._is_bump[nearest.numpy()].mean(axis=1)
