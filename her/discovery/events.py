"""Whether a transform carries rare events, such as crashes and penalties, onto their like.

They are too few to show in a model's mean error, so each is compared with the steps nearest to it.
"""

import numpy as np

from her.core.data import Array
from her.discovery.steps import Steps
from her.replay.symmetry import Transform

NEIGHBOURS, MAX_EVENTS = 10, 200
CHANCE = 0.04  # of refuting a true symmetry. Five events that all lose their like are enough
LOST = 0.2  # the share of events that may lose their like, as where one side is seldom visited


class RareEvents:
    """The steps in which one outcome is far from its usual value."""

    def __init__(self, steps: Steps, outcome: Array) -> None:
        size = np.abs(outcome - np.median(outcome))
        events = np.flatnonzero(size > 3 * np.quantile(size, 0.8))
        # One per window, since the steps of one mishap are no independent evidence.
        events = events[np.argsort(-size[events], kind="stable")]
        self._events = events[np.unique(steps.window[events], return_index=True)[1]][:MAX_EVENTS]
        if not len(self._events):
            return
        self._width = steps.width
        self._x = np.hstack([steps.before, steps.u, steps.after])
        self._weights = _relevance(self._x, self._events) / self._x.std(axis=0).clip(min=1e-12)
        self._same_window = steps.window[self._events, None] == steps.window
        self._is_like = np.abs(outcome[self._events, None] - outcome) < size[self._events, None] / 2
        self._has_like = self._like_nearby(self._x[self._events])

    def lost_by(self, transform: Transform) -> tuple[int, int] | None:
        """How many events no longer lie among their like, and of how many. None if it is chance."""
        if not len(self._events):
            return None
        from scipy.stats import binom  # slow to import, and most tasks have no such events

        of_step = Transform.side_by_side(transform, transform.part(0, self._width))
        had, has = self._has_like, self._like_nearby(of_step(self._x[self._events]))
        lost, gained = int((had & ~has).sum()), int((has & ~had).sum())
        is_chance = binom.cdf(gained, lost + gained, 0.5) > CHANCE  # McNemar's test
        return None if is_chance or lost - gained < LOST * had.sum() else (lost, int(had.sum()))

    def _like_nearby(self, points: Array) -> Array:
        """For a point per event, whether a like event is among the nearest of other windows."""
        from scipy.spatial.distance import cdist

        distance = cdist(points * self._weights, self._x * self._weights, "sqeuclidean")
        distance[self._same_window] = np.inf
        nearest = distance.argpartition(NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
        return np.take_along_axis(self._is_like, nearest, axis=1).sum(axis=1) > 0


def _relevance(x: Array, events: Array) -> Array:
    """How differently each column is distributed in the events: Kuiper's statistic, squared."""
    from scipy.stats import rankdata

    ranks = np.sort(rankdata(x, axis=0)[events], axis=0) / len(x)
    ahead = ranks - np.linspace(0, 1, len(events))[:, None]
    return np.where(np.ptp(x, axis=0), np.ptp(ahead, axis=0), 0) ** 2
