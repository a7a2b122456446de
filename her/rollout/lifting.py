"""Exploration that tries to pick an object up, where goals lie above the floor.

Random actions hardly ever lift an object, and hindsight cannot teach what has never happened.
"""

import numpy as np

from her.core.data import Array, Observation, State
from her.core.objects import Objects

SHARE = 0.6  # of turns that begin with an attempt, at first
HALVED_AFTER = 300  # lifts
IN_VAIN = 60  # attempts without a lift, after which there are no more
HEIGHT, ARRIVED = 3.0, 0.4  # in the effector's full steps
CAUTION, NOISE = 0.6, 0.15  # the share of the way that an action asks for; its deviation
HOVER, DESCEND, GRIP, CARRY, RELEASE, LEAVE, IDLE = range(7)
LONGEST = np.array([15, 6, 3, 20, 2, 4, np.inf])  # steps in each of those phases


class Lifting:
    """An attempt steers the effector above the object and down to it, reverses the actions that do
    not move the effector, goes to the goal in an arc, and lets go. Attempts show which way grips.
    """

    def __init__(self, objects: Objects, slots: int, rng: np.random.Generator) -> None:
        gain, self._rng = np.array(objects.gain), rng
        self._grips, self._stride = objects.grips, objects.stride
        self._inverse_gain = np.linalg.pinv(gain * ~self._grips).T
        self._up, self._effector = np.array(objects.up), list(objects.effector)
        self._phase, self._age = np.full(slots, IDLE), np.zeros(slots, int)
        self._way = np.zeros(slots, int)  # whether to grip with the lowest or the highest values
        self._floor = np.zeros(slots)  # the object's height before it is gripped; inf once lifted
        self._attempts, self._lifts = np.zeros(2), np.zeros(2)  # of each way

    def __call__(self, seen: Observation, u: Array, slots: Array, beginning: Array) -> Array:
        """`seen` has views, and `beginning` marks those in which an object's turn begins."""
        u = u.copy()
        for row, slot in enumerate(slots):
            if beginning[row]:
                self._begin(slot)
            if self._phase[slot] != IDLE:
                u[row] = self._act(slot, seen.o[row, self._effector], seen.ag[row], seen.g[row])
        return u

    def _begin(self, slot: int) -> None:
        lifts = self._lifts.sum()
        share = SHARE / (1 + lifts / HALVED_AFTER) if lifts or self._attempts.sum() < IN_VAIN else 0
        self._phase[slot], self._age[slot] = HOVER if self._rng.random() < share else IDLE, 0
        self._way[slot] = self._rng.beta(1 + self._lifts, 1 + self._attempts - self._lifts).argmax()

    def _act(self, slot: int, effector: Array, place: Array, goal: Array) -> Array:
        phase, way, height = self._phase[slot], self._way[slot], place @ self._up / self._stride
        to_object, to_goal = (place - effector) / self._stride, (goal - place) / self._stride
        move = to_object + self._up * HEIGHT * (phase in (HOVER, LEAVE))
        if phase == CARRY:
            across = np.linalg.norm(to_goal - self._up * (to_goal @ self._up))
            move = to_goal + self._up * min(HEIGHT, 2 * across)
            if height > self._floor[slot] + 1:
                self._lifts[way], self._floor[slot] = self._lifts[way] + 1, np.inf
        if phase in (HOVER, CARRY) and (rise := move @ self._up) > HEIGHT / 2:
            move = self._up * rise  # first up, and clear of whatever stands beside it
        self._age[slot] += 1
        has_arrived = phase not in (GRIP, RELEASE) and np.linalg.norm(move) < ARRIVED
        is_lost = phase == CARRY and np.linalg.norm(to_object) > HEIGHT
        if has_arrived or is_lost or self._age[slot] >= LONGEST[phase]:
            self._phase[slot], self._age[slot], self._floor[slot] = phase + 1, 0, height
            self._attempts[way] += phase == GRIP
        u = CAUTION * self._stride * move @ self._inverse_gain
        u /= max(1, np.abs(u).max())
        u[self._grips] = (2 * way - 1) * (1 if phase in (GRIP, CARRY) else -1)
        return (u + NOISE * self._rng.standard_normal(len(u))).clip(-1, 1)

    def state(self) -> State:
        return {name: getattr(self, f"_{name}").copy() for name in SAVED}

    def load(self, state: State) -> None:
        for name in SAVED:
            if len(state[name]) == len(array := getattr(self, f"_{name}")):
                array[:] = state[name]


SAVED = "phase", "age", "way", "floor", "attempts", "lifts"
