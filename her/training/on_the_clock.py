"""Learning beside the control loop of a real robot."""

import contextlib
import copy
import time
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from her.agents.cloning import FilteredCloning
from her.core.components import Component
from her.core.data import Array, Episode, Episodes, Metrics, State
from her.discovery.search import Search
from her.discovery.way_back import WayBack
from her.rollout.control import Control, Policies, Record
from her.store.journal import Journal, read_journal
from her.store.run_folder import RunFolder
from her.system.signals import stop_is_requested
from her.system.threads import taking_turns
from her.tasks.base import Task
from her.training.experience import Source, store
from her.training.off_policy import Cycle, OffPolicy
from her.training.updater import Updater

SLICE = 48  # updates between two looks at the robot
IDLE = 0.005  # seconds between two looks while no update is due
KEPT_TESTS = 1000  # episodes


@dataclass(frozen=True)
class Corrections:
    """Where the steps that a person took go, as demonstrations, and the weight of cloning them."""

    source: Source
    weight: float


class OnTheClock(OffPolicy):
    """`cycle.n_batches` updates fall due per `cycle.steps` steps, and are made as time allows.

    Steps count once their episode is on disk and in the buffer.
    """

    learner: Control
    greedy_episodes: deque[Episode]

    def __init__(
        self,
        updater: Updater,
        task: Task,
        sources: list[Source],
        control: Control,
        cycle: Cycle,
        plug_ins: dict[str, Component],
        search: Search | None,
        probed: list[Record],
        corrections: Corrections | None,
        way_back: WayBack | None,
    ) -> None:
        super().__init__(updater, task, sources, control, cycle, plug_ins, search=search)
        if self.imagination:
            self.imagination.pause = control.robot.give_way
        self.greedy_episodes = deque(maxlen=KEPT_TESTS)
        self._probed, self._corrections, self._way_back = probed, corrections, way_back
        self._cycle_steps = cycle.steps or self.actor.spec.episode_length
        self._owed = 0.0  # updates
        self._stored = self._episodes = 0  # the journal's next number; episodes so far
        self._running = contextlib.ExitStack()
        self._has_started = False

    def open(self, folder: RunFolder) -> None:
        """Episodes that the last checkpoint lacks are learned from now."""
        for number, record in read_journal(folder, self.actor.spec.observations):
            if number >= self._stored:
                self._take(number, record)
            else:
                self._review(record)
        self._journal = Journal(folder)
        self._running.callback(self._journal.close)
        for record in self._probed:
            self._journal.add(record)
        self._take_new()

    def cycle(self, remaining: int) -> None:
        control, size = self.learner, self._cycle_steps
        end = min(self.env_steps + remaining, (self.env_steps // size + 1) * size)
        if remaining <= 0:  # the journal held the rest of the budget
            return
        if not self._has_started:
            self._start(remaining)
        while self.env_steps < end and not (control.has_ended or stop_is_requested()):
            self._work()
            self._take_new()
        if self.env_steps < end:
            self.finish()
        if control.error:
            raise control.error
        if self.search and self.search.is_due(self.env_steps) and not control.has_ended:
            with self.clock("search"):
                self.search.run(self.buffer, self.env_steps)

    def finish(self) -> None:
        self.learner.halt()
        self._take_new()

    def close(self) -> None:
        with self._running:
            self.learner.halt()

    def _start(self, steps: int) -> None:
        self._has_started = True
        self._publish()
        self._running.enter_context(taking_turns())
        journal = self._journal
        self.learner.start(steps, journal.add, lambda: bool(len(journal)) or self._owed >= 1)

    def _work(self) -> None:
        if due := min(int(self._owed), SLICE):
            batches = self.batches(due)
            while batches.left:
                self.learner.robot.give_way()
                self._learn(batches, 1)
            self.learner.robot.give_way()
            self._log_losses()  # so that weights which are not finite never reach the robot
            self.learner.robot.give_way()
            self._publish()
            self._owed -= due
        else:
            self.learner.note_silence()
            time.sleep(IDLE)
            self.learner.robot.give_way()

    def _publish(self) -> None:
        acting, shared = copy.copy(self.agent), {id(self.actor.spec): self.actor.spec}
        acting.actor, policy = copy.deepcopy((self.agent.actor, self.actor), shared)
        self.learner.policies = Policies(acting.behave, policy.greedy)

    def _take_new(self) -> None:
        with self.clock("store"):
            for number, record in self._journal.take():
                self._take(number, record)

    def _take(self, number: int, record: Record) -> None:
        steps = len(record.episode)
        self._store(Episodes.stack([record.episode]))
        self._review(record)
        self.meter.add_all("train/intervention_rate", record.helped)
        self._stored, self._episodes = number + 1, self._episodes + 1
        self.env_steps += steps
        self._owed += steps * self._cycle.n_batches / self._cycle_steps

    def _review(self, record: Record) -> None:
        episode, helped, is_test = record
        if is_test:
            self.greedy_episodes.append(record.as_tested)
        if self._way_back:
            self._way_back.see(episode)
        if self._corrections and helped.any():
            self._clone(self._corrections, episode, helped)

    def _clone(self, corrections: Corrections, episode: Episode, helped: Array) -> None:
        source = corrections.source
        if not len(source.buffer):
            own, *shown = self._sources
            self._sources = [replace(own, rows=max(1, own.rows - source.rows)), *shown, source]
            rows = sum(other.rows for other in self._sources[1:])
            self.updater.use_cloning(FilteredCloning(rows, corrections.weight))
        edges = np.flatnonzero(np.diff(helped, prepend=False, append=False))
        parts = Episodes.stack([episode.part(start, end) for start, end in edges.reshape(-1, 2)])
        store(parts, self.task, source.buffer, self.actor.spec.action_repeat)

    def end_epoch(self) -> Metrics:
        totals = {"train/steps": self.env_steps, "train/episodes": self._episodes}
        return super().end_epoch() | totals | self.learner.robot.pop_timings()

    def local_state(self) -> State:
        counts = {"stored": self._stored, "episodes": self._episodes, "owed": self._owed}
        return super().local_state() | {"journal": counts}

    def load(self, shared: State, local: State) -> None:
        super().load(shared, local)
        self._stored, self._episodes, self._owed = local["journal"].values()
