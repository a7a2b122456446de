"""The state of a policy: what it remembers of each running episode."""

import numpy as np

from her.core import past
from her.core.data import Act, Array, Observation
from her.core.frames import Frames
from her.core.spec import EnvSpec


class Carry:
    """For each of several environments, the action that is held and what it was chosen on.

    A policy decides at every `repeat`-th step of an episode, and holds its action in between. A
    camera's stack has the newest frame, and before it those of the last decisions. A `history` has
    those decisions themselves. Each action lies within `max_change` of the one before, and the
    first within that of the idle one. The collector, a loaded policy and the reader of datasets all
    go through this class.
    """

    def __init__(self, spec: EnvSpec, rows: int, repeat: int) -> None:
        self._spec, self._repeat = spec, repeat
        self._stacks = [columns for _, columns in spec.observations.image_columns("o")]
        self._steps = np.zeros(rows, np.int64)  # since each episode began
        self._u = np.tile(spec.actions.idle_u, (rows, 1))
        self._o = np.zeros((rows, spec.o_width))  # at the last decision
        self._ag = np.zeros((rows, spec.ag_width))
        self._past = np.zeros((rows, *spec.past_shape))  # as that decision saw it
        self._is_needed = repeat > 1 or bool(self._stacks) or spec.has_memory
        self._frames = Frames()

    def __len__(self) -> int:
        return len(self._steps)

    def begin(self, rows: Array, keep_actions: bool = False) -> None:
        """Forget the episodes in `rows`."""
        self._steps[rows] = 0
        if not keep_actions:
            self._u[rows] = self._spec.actions.idle_u

    def took(self, u: Array, rows: Array) -> None:
        """These were the last actions, whatever the policy chose."""
        self._u[rows] = u

    def stacked(self, o: Array, rows: Array) -> Array:
        """New observations, with the remembered frames as the older ones of their stacks."""
        if not self._stacks:
            return o
        o, running = o.copy(), self._steps[rows] > 0
        for columns in self._stacks:
            o[running, columns.start : columns.stop - 1] = self._o[rows[running], columns][:, 1:]
        return o

    def act(self, decide: Act, seen: Observation, rows: Array) -> Array:
        """The action for one step. `decide` gets only the rows in which a decision is due."""
        if not self._is_needed:
            return np.asarray(decide(seen, rows), np.float32)
        due = self._steps[rows] % self._repeat == 0
        if due.any():
            self._decide(decide, Observation(*(x[due] for x in seen)), rows[due])
        if self._stacks:
            self._frames = Frames().hold(np.hstack([self._o[:, stack] for stack in self._stacks]))
        self._steps[rows] += 1
        return self._u[rows]

    def _decide(self, decide: Act, seen: Observation, rows: Array) -> None:
        spec = self._spec
        if spec.history > 1:
            last = past.decision(spec, self._o[rows], self._ag[rows], self._u[rows])
            shifted = np.concatenate([last[:, None], self._past[rows, :-1]], axis=1)
            running = self._steps[rows, None, None] > 0
            self._past[rows] = np.where(running, shifted, past.at_start(spec, seen))
            self._ag[rows] = seen.ag
        u = decide(past.with_past(seen, self._past[rows]), rows)
        self._u[rows] = spec.actions.limited(u, self._u[rows])
        self._o[rows] = seen.o


def repeating(u: Array) -> Act:
    """A policy for one row that gives a recorded action."""
    return lambda seen, rows: u[None]


def with_stacks(spec: EnvSpec, o: Array) -> Array:
    """The observations of a recorded episode, with the stacks that a policy would have seen."""
    carry, row, o = Carry(spec, 1, spec.action_repeat), np.array([0]), o.copy()
    for step in np.split(o, len(o)) if spec.observations.images else ():
        step[:] = carry.stacked(step, row)
        carry.act(repeating(np.zeros(spec.actions.width)), Observation(step, step, step), row)
    return o
