"""Learning from a replay buffer, while collecting or from a dataset alone."""

import itertools
import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass

from her.agents.base import Agent
from her.core import Episode, Metrics, State
from her.nn.actor import Actor
from her.replay.buffer import EpisodeBuffer
from her.rollout.collector import unfinished
from her.rollout.learner import EpisodeLearner
from her.tasks.base import Task
from her.training.algorithm import Algorithm
from her.training.experience import Source, batches, store

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cycle:
    steps: int | None  # per rank; None for one whole episode from each environment
    n_batches: int
    overlap: bool = False  # update while the environments step, on what earlier cycles collected
    discard_incomplete: bool = False


class FromReplay(Algorithm):
    """Updates an agent, and its task, with batches from one or more buffers."""

    def __init__(
        self,
        agent: Agent,
        task: Task,
        sources: list[Source],
        n_batches: int,
    ) -> None:
        super().__init__()
        self.agent, self.actor, self.task = agent, agent.actor, task
        self.name = type(agent).__name__.lower()
        self._sources, self._n_batches, self._rng = sources, n_batches, agent.context.rng
        self._parallel = agent.context.parallel

    @property
    def updates(self) -> int:
        return self.agent.updates

    def start_from(self, saved: Actor) -> None:
        super().start_from(saved)
        self.agent.protect_actor()

    def _learn(self, count: int) -> Iterator[None]:
        """`count` updates, pausing after each."""
        stream = batches(self._sources, self.agent, count, self._rng)
        for _ in range(count):
            with self.clock("sample"):
                batch, transitions = next(stream)
            with self.clock("update"):
                losses = self.agent.update(transitions)
                figures = {name: loss.item() for name, loss in losses.items()}
                self.meter.add_losses(figures | self.task.update(batch))
            yield

    def end_epoch(self) -> Metrics:
        return super().end_epoch() | {"train/buffer_size": len(self._sources[0].buffer)}

    def shared_state(self) -> State:
        return {"env_steps": self.env_steps, "agent": self.agent.state()}

    def local_state(self) -> State:
        return {
            "rng": self._rng.bit_generator.state,
            "task": self.task.state(),
            "meter": self.meter.state(),
        }

    def load(self, shared: State, local: State) -> None:
        FromReplay.adopt(self, shared, local, [])
        self._rng.bit_generator.state = local["rng"]
        self.meter.load(local["meter"])

    def adopt(self, shared: State, first: State, inherited: list[State]) -> None:
        self.env_steps = shared["env_steps"]
        self.agent.load(shared["agent"])
        self.task.load(first["task"])


class Offline(FromReplay):
    """The buffers are filled already, so the budget counts updates."""

    @property
    def progress(self) -> int:
        return self.updates

    def cycle(self, remaining: int) -> None:
        _finish(self._learn(min(self._n_batches, remaining)))


class OffPolicy(FromReplay):
    """Each cycle, a learner fills the first source's buffer a little more."""

    buffer: EpisodeBuffer

    def __init__(
        self,
        agent: Agent,
        task: Task,
        sources: list[Source],
        learner: EpisodeLearner,
        cycle: Cycle,
    ) -> None:
        super().__init__(agent, task, sources, cycle.n_batches)
        self.buffer, self.learner, self._cycle = sources[0].buffer, learner, cycle
        self.running_rows = len(learner.collector.pool) * (agent.context.spec.horizon + 1)

    def cycle(self, remaining: int) -> None:
        collector, overlap = self.learner.collector, self._cycle.overlap
        steps_before = collector.total_steps
        updates = self._learn(self._n_batches if self._ready() else 0) if overlap else iter(())
        with self.clock("collect"):
            episodes = self._collect(remaining, updates)
        _finish(updates)
        with self.clock("store"):
            self._store(episodes)
        if not overlap and self._ready():
            _finish(self._learn(self._n_batches))
        self.env_steps += self._parallel.total(collector.total_steps - steps_before)

    def start_from(self, saved: Actor) -> None:
        super().start_from(saved)
        self.learner.exploration.warmup_left = 0

    def _ready(self) -> bool:
        return all(self._parallel.gather(len(self.buffer) > 0))

    def _collect(self, remaining: int, updates: Iterator[None]) -> list[Episode]:
        """Collect a cycle's steps, and spread `updates` evenly over them."""
        if self._cycle.steps is None:
            return list(self.learner.collect_episodes())
        calls = math.ceil(self._cycle.steps / len(self.learner.collector.pool))
        per_call = math.ceil(self._n_batches / calls)
        return self.learner.collect_steps(
            min(self._cycle.steps, self._parallel.share(remaining)),
            discard_incomplete=self._cycle.discard_incomplete,
            meanwhile=lambda: _finish(itertools.islice(updates, per_call)),
        )

    def _store(self, episodes: list[Episode]) -> None:
        for episode in episodes:
            returns = {"return": episode.task_r.sum(), "env_return": episode.r.sum()}
            self.meter.add(returns, "train/")
        self.task.observe(episodes)
        store(episodes, self.task, self.buffer)

    def end_epoch(self) -> Metrics:
        success = {"success_rate": self.learner.success_rate}
        self.meter.add(self.learner.collector.end_epoch() | success, "train/")
        self.learner.clear_history()
        return super().end_epoch()

    def recent_episodes(self) -> list[Episode]:
        return list(self.learner.collector.epoch_episodes)

    def local_state(self) -> State:
        return super().local_state() | {"learner": self.learner.state()}

    def load(self, shared: State, local: State) -> None:
        super().load(shared, local)
        if cut_short := self.learner.load(local["learner"]):
            log.warning(
                "The environment cannot be restored exactly: the same seed and actions gave "
                "other observations. Its running episodes are kept as far as they came, and "
                "training goes on with new ones."
            )
            store(cut_short, self.task, self.buffer)

    def adopt(self, shared: State, first: State, inherited: list[State]) -> None:
        super().adopt(shared, first, inherited)
        self.learner.exploration.warmup_left = first["learner"]["exploration"]["warmup_left"]
        for state in inherited:
            snapshot = state["learner"]["collector"]
            self.learner.collector.total_steps += snapshot["total_steps"]
            self.learner.collector.total_episodes += snapshot["total_episodes"]
            store(list(unfinished(snapshot)), self.task, self.buffer)


def _finish(updates: Iterator[None]) -> None:
    for _ in updates:
        pass
