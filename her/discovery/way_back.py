"""Leading exploration back to where a robot last touched an object that no reset moves.

Without resets, a robot drifts away from the object, and random actions seldom bring it back. The
object still lies near the pose in which it was last touched, so that pose serves as a guide's aim.
"""

from collections import deque

import numpy as np
from scipy.optimize import linear_sum_assignment

from her.core.data import Array, Episode
from her.discovery.guide import ENOUGH, SHARE
from her.discovery.movement import moved
from her.rollout.exploration import Guide

RECENT = 20  # episodes that show whether the object is reset, and how often it is touched
FITTED = 20  # the first episodes, whose actions are mostly random, show what each action drives
SPAN = 8  # steps over which actions are summed, so that a few steps of latency do not matter
DRIVES = 0.5  # the least correlation between such a sum and the change of the entry that it drives
# In steps of a full action, how far the robot may stray, and how much farther after each episode
# without a contact. So a pose that no longer leads to the object does not hold the robot for long.
RADIUS, WIDENING = 1.5, 0.25


class WayBack:
    """It has a `guide` only while contacts are scarce and resets leave the object where it is."""

    def __init__(self, least_move: Array) -> None:
        """`least_move` is the change beyond which each entry of the achieved goal has moved."""
        self.guide: Guide | None = None
        self._least_move = least_move
        self._pose: Array | None = None  # the observation at the last contact, or else the first
        self._last_ag: Array | None = None
        self._untouched = 0  # episodes since that contact
        self._touched, self._stayed = deque[bool](maxlen=RECENT), deque[bool](maxlen=RECENT)
        self._sums: list[Array] = []
        self._changes: list[Array] = []

    def see(self, episode: Episode) -> None:
        """Give it every episode, in their order."""
        o, ag = episode.o, episode.ag
        contacts = np.flatnonzero(moved(ag[:-1], ag[1:], self._least_move))
        if len(contacts) or self._pose is None:
            self._pose = o[contacts[-1] if len(contacts) else 0]
        self._untouched = 0 if len(contacts) else self._untouched + 1
        self._touched.append(len(contacts) > 0)
        if self._last_ag is not None:
            self._stayed.append(not moved(self._last_ag, ag[0], self._least_move))
        self._last_ag = ag[-1]
        if len(self._sums) < FITTED and len(episode) > SPAN:
            totals = np.cumsum(episode.u, axis=0)
            self._sums.append(totals[SPAN:] - totals[:-SPAN])
            self._changes.append(o[1 + SPAN :] - o[1:-SPAN])
        is_needed = sum(self._stayed) > len(self._stayed) / 2 and np.mean(self._touched) < ENOUGH
        self.guide = self._to(self._pose) if is_needed and self._sums else None

    def _to(self, pose: Array) -> Guide | None:
        """Each action steers the entry whose change goes most closely with it."""
        u, change = np.vstack(self._sums), np.vstack(self._changes)
        a, b = ((x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-9) for x in (u, change))
        correlations = np.abs(a.T @ b) / len(u)
        actions, entries = linear_sum_assignment(correlations, maximize=True)
        drives = correlations[actions, entries] > DRIVES
        if not drives.any():
            return None
        actions, entries = actions[drives], entries[drives]
        gain = np.linalg.lstsq(u[:, actions], change[:, entries], rcond=None)[0].T
        return Guide(
            action=actions.tolist(),
            entry=entries.tolist(),
            anchor=[0] * len(entries),
            base=pose[entries].tolist(),
            slope=[0.0] * len(entries),
            gain=gain.tolist(),
            share=SHARE * (1 - float(np.mean(self._touched))),
            radius=RADIUS + WIDENING * self._untouched,
        )
