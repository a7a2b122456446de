"""Whether a transform moves a wall. Few steps touch one, so a mean error hardly shows it."""

import numpy as np
import torch

from her.core.data import Array
from her.discovery.steps import Steps
from her.replay.symmetry import Transform

PILE = 0.02  # the share of states at the very end of an entry's range that shows a wall there
NEIGHBOURS = 15
MOST_POINTS, MOST_QUERIES = 6000, 300


class Walls:
    """`surprise` is a smooth model's error in each step, which is largest at walls."""

    def __init__(
        self, steps: Steps, surprise: Array, is_object: bool, rng: np.random.Generator
    ) -> None:
        self._steps, self._is_object = steps, is_object
        if is_object:
            return
        kept = rng.permutation(len(steps))[:MOST_POINTS]
        self._places, self._window = steps.after[kept, steps.o_width :], steps.window[kept]
        self._unit = np.where(np.ptp(self._places, axis=0), self._places.std(axis=0), 1)
        self._is_bump = surprise[kept] > max(0.05, np.quantile(surprise, 0.9))
        self._anywhere = np.arange(min(MOST_QUERIES, len(kept)))
        self._usual_gap = np.quantile(self._around(self._anywhere)[0], 0.98)
        bumps = np.flatnonzero(self._is_bump)[:MOST_QUERIES]
        self._at_walls = bumps[self._around(bumps)[1] >= 0.2]

    def are_moved_by(self, transform: Transform) -> bool:
        steps = self._steps
        if self._passes_an_end(transform.part(0, steps.width)):
            return True
        if self._is_object:  # an object's places are too few to show a map
            return False
        of_goal = transform.part(steps.o_width, steps.width)
        never_reached = self._around(self._anywhere, of_goal)[0] > 1.5 * self._usual_gap
        now_open = self._around(self._at_walls, of_goal)[1] == 0
        return bool(never_reached.mean() > 0.03 or now_open.sum() > 0.15 * len(now_open) + 3)

    def _passes_an_end(self, of_state: Transform) -> bool:
        """Whether states are carried past an end of an entry's range at which real ones pile up."""
        real, moving = self._steps.after, self._steps.moves.mean(axis=0) > 0.3
        changed, extent = of_state(real), np.ptp(real, axis=0)
        for sign in (1, -1):
            end = (sign * real).max(axis=0)
            is_wall = (sign * real > end - 0.003 * extent).mean(axis=0) > PILE
            is_passed = (sign * changed > end + 0.1 * extent).mean(axis=0) > PILE
            if (moving & is_wall & is_passed).any():
                return True
        return False

    def _around(self, points: Array, of_goal: Transform | None = None) -> tuple[Array, Array]:
        """Each point's gap to the nearest of other windows, and the share of bumps nearby."""
        places = of_goal(self._places[points]) if of_goal else self._places[points]
        asked, known = (torch.from_numpy(x / self._unit) for x in (places, self._places))
        distance = torch.cdist(asked, known)
        distance[torch.from_numpy(self._window[points, None] == self._window)] = np.inf
        gaps, nearest = distance.topk(NEIGHBOURS, largest=False)
        return gaps[:, 0].numpy(), self._is_bump[nearest.numpy()].mean(axis=1)
