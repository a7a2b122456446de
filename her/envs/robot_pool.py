"""The one instance of a real robot, as a pool."""

import math
import statistics
import time
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from her.core.actions import Actions
from her.core.data import Array, Metrics, Observation, Step
from her.core.errors import HerError
from her.core.spec import EnvSpec
from her.envs.adapter import Adapter
from her.envs.make import Env
from her.envs.pool import LocalPool
from her.system.watchdog import patiently

INTERVENTION = "intervene_action"
UNPACED = 1e-3  # seconds. A step that returns sooner has waited for no clock
# Learning rests for a margin on both sides of the moment at which an observation is due.
MARGIN, MARGIN_SHARE = 4e-3, 0.1  # seconds, but at most this of a period
LONGEST_REST = 0.7  # of a period, before that moment
FORGETTING = 5.0  # seconds in which the memory of a long piece of work falls to 1/e


class RobotPool(LocalPool):
    """It leaves closing to the environment's owner. Another thread may read its timings."""

    keeps_moving = True

    def __init__(self, env: Env, spec: EnvSpec, last_u: Array | None = None) -> None:
        """`last_u` is the last action that the robot has been given, if any."""
        self._envs = [Adapter(env, spec)]
        self._taken = last_u
        self.helped: list[list[bool]] = []  # for each episode, the steps that a person took
        self.stepping_since: float | None = None
        self._seen_at: float | None = None  # when the last observation came
        self._sent_at: float | None = None  # and when the episode's last action went
        self._durations: deque[float] = deque(maxlen=15)  # of the latest steps
        self._periods: deque[float] = deque(maxlen=15)  # from each observation to the next
        self._delays: list[float] = []
        self._intervals: list[float] = []
        self._working_since = math.inf  # when `give_way` last returned
        self._longest_work = self._longest_at = 0.0  # between two of its calls

    def reset(self, slots: Array, seeds: Array) -> Observation:
        first = patiently(super().reset, slots, seeds)
        self._seen_at, self._sent_at = time.perf_counter(), None
        self.helped.append([])
        return first

    def receive(self) -> Step:
        self.stepping_since = now = time.perf_counter()
        self._delays.append(now - (self._seen_at or now))
        if self._sent_at:
            self._intervals.append(now - self._sent_at)
        step = super().receive()
        before = self._seen_at or now
        self._seen_at, self._sent_at, self.stepping_since = time.perf_counter(), now, None
        self._periods.append(self._seen_at - before)
        self._durations.append(self._seen_at - now)
        self._taken = intervention(self._envs[0].info, self._envs[0].spec.actions)
        self.helped[-1].append(self._taken is not None)
        return step

    def taken(self) -> Array | None:
        return self._taken

    @property
    def is_paced(self) -> bool:
        return statistics.median(self._durations or [0.0]) > UNPACED

    def give_way(self) -> None:
        """Learning calls this between its pieces of work. It sleeps from before an observation is
        due until just after, which leaves the interpreter and a core to the control loop.

        A thread that the system interrupts keeps the interpreter. So the rest begins as early as
        the longest recent piece has taken, which on a busy machine is far longer than it computed.
        """
        if not (self._seen_at and self.is_paced):
            return
        now, period = time.perf_counter(), statistics.median(self._periods)
        work = min(now - self._working_since, period)
        longest = self._longest_work * math.exp((self._longest_at - now) / FORGETTING)
        if work > longest:
            self._longest_work, self._longest_at, longest = work, now, work
        margin, age = min(MARGIN, MARGIN_SHARE * period), now - self._seen_at
        rest = min(margin + longest, LONGEST_REST * period)
        if age < margin:
            time.sleep(margin - age)
        elif -rest < age - period < margin:
            time.sleep(period + margin - age)
        self._working_since = time.perf_counter()

    def pop_timings(self) -> Metrics:
        """Since the last call. A delay is the time from an observation to its action."""
        delays, intervals, self._delays, self._intervals = self._delays, self._intervals, [], []
        if not (delays and intervals):
            return {}
        period = float(np.median(intervals))
        return {
            "time/period_ms": 1e3 * period,
            "time/delay_p99_ms": 1e3 * float(np.quantile(delays, 0.99)),
            "time/delay_max_ms": 1e3 * max(delays),
            "time/late_actions": float(np.sum(np.array(intervals) > 1.5 * period)),
        }

    def close(self) -> None:
        pass


def intervention(info: Mapping[str, Any], actions: Actions) -> Array | None:
    """The action that a person took in place of the policy's, as one row of `u`.

    A person is not bound by `env.action_scale`, so it may lie outside [-1, 1].
    """
    if (given := info.get(INTERVENTION)) is None:
        return None
    try:
        action = np.asarray(given, float).reshape(1, *actions.shape)
        u = actions.from_env(action, math.inf) if np.isfinite(action).all() else None
        if u is not None and (not actions.classes or 0 <= u.item() < actions.classes):
            return u
    except (TypeError, ValueError):
        pass
    raise HerError(
        f"info['{INTERVENTION}'] is {' '.join(repr(given).split())}. Make it an action of the "
        "action space, or leave it out while nobody intervenes."
    )
