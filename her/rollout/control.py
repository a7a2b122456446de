"""The control loop of a real robot. It has a thread to itself, and never waits for learning."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from her.core.data import Array, Episode, Episodes, Observation, State
from her.core.errors import Diverged
from her.envs.robot_pool import RobotPool
from her.rollout.collector import StepCollector
from her.rollout.exploration import Exploration
from her.rollout.learner import Behaviour, EpisodeLearner
from her.system.signals import stop_is_requested
from her.system.threads import RealTimePriority
from her.system.watchdog import PATIENCE

log = logging.getLogger(__name__)

GREEDY_EVERY = 4  # episodes
LAST_STEP = 3.0  # seconds for which a step may go on before the robot is closed under it
SLOT = np.array([0])


class Record(NamedTuple):
    episode: Episode
    helped: Array  # a flag for each step that a person took
    is_test: bool = False  # whether it is a whole episode of the greedy policy

    @property
    def as_tested(self) -> Episode:
        """A test in which a person helped counts as a failure."""
        return replace(self.episode, success=self.episode.success * ~self.helped.any())


class Policies(NamedTuple):
    """Copies that learning does not touch."""

    behave: Behaviour
    greedy: Behaviour


class Control(EpisodeLearner):
    """Each episode is played with the `policies` that are there when it begins.

    However the loop ends, it closes the robot, and then hands over what it has of the last episode.
    """

    policies: Policies

    def __init__(
        self,
        collector: StepCollector,
        robot: RobotPool,
        exploration: Exploration,
        steer: Callable[[Observation, Array], Array] | None,
        close: Callable[[], None],
    ) -> None:
        super().__init__(
            collector, exploration, lambda seen: self._playing.behave(seen), steer=steer
        )
        self.robot, self._close = robot, close
        self.error: BaseException | None = None
        self.has_ended = False
        self._thread: threading.Thread | None = None
        self._halted, self._ending = threading.Event(), threading.Lock()
        self._warned_of: float | None = None

    def start(
        self, steps: int, hand_over: Callable[[Record], None], is_behind: Callable[[], bool]
    ) -> None:
        """Take `steps` steps. Only an environment that no clock paces waits while `is_behind`."""
        self._left, self._hand_over, self._is_behind = steps, hand_over, is_behind
        self._thread = threading.Thread(target=self._run, name="her control", daemon=True)
        self._thread.start()

    def halt(self) -> None:
        """A reset may be waiting for a person, so the loop is not always waited for."""
        self._halted.set()
        if self._thread:
            try:
                self._thread.join(LAST_STEP if self.robot.stepping_since else 0.2)
            finally:
                self._end()

    def note_silence(self) -> None:
        since = self.robot.stepping_since
        if since and since != self._warned_of and time.perf_counter() - since > PATIENCE:
            self._warned_of = since
            log.warning(
                f"The environment's step has not answered for {PATIENCE} s. If it hangs, end the "
                "run with Ctrl-C or SIGTERM, and resume it."
            )

    def _run(self) -> None:
        try:
            played, self._priority = 0, RealTimePriority()
            while self._goes_on():
                is_warm = played == 0 or not self.exploration.warmup_left
                self._play(greedy=is_warm and played % GREEDY_EVERY == 0)
                played += 1
                while self._goes_on() and not self.robot.is_paced and self._is_behind():
                    time.sleep(0.002)
        except BaseException as error:
            self.error = None if self._halted.is_set() else error
        finally:
            self._end()

    def _goes_on(self) -> bool:
        return self._left > 0 and not (self._halted.is_set() or stop_is_requested())

    def _play(self, greedy: bool) -> None:
        self._playing, ended = self.policies, None
        while not ended and self._goes_on():
            self.collector.send(self._exploit if greedy else self._explore, SLOT)
            if not self._goes_on():  # that may have been a long reset
                return
            ended = self.receive()
            self._left -= 1
            self._priority.review()
        self._record(ended, greedy)

    def _exploit(self, seen: Observation, slots: Array) -> Array:
        if not np.isfinite(u := self._playing.greedy(seen)).all():
            raise Diverged("The policy's action", float("nan"))
        return u

    def _record(self, ended: Episodes | None, is_test: bool) -> None:
        if ended:
            helped = np.array(self.robot.helped[-1][: len(ended[0])])
            self._hand_over(Record(ended[0], helped, is_test))

    def _end(self) -> None:
        with self._ending:
            if self.has_ended:
                return
            try:
                self._close()
            except Exception as error:
                self.error = self.error or error
            finally:
                self._record(self.collector.cut_running(), is_test=False)
                self.has_ended = True

    def state(self) -> State:
        """Without the running episode, so that a resume does not play it again."""
        return {"collector": self.collector.totals(), "exploration": self.exploration.state()}
