"""Learning from a replay buffer, while collecting or from a dataset alone.

`OffPolicy.cycle` is the heart of HER: collect, store, sample with new goals, update.
"""

import logging
import math
from dataclasses import dataclass
from typing import cast

from her.core.components import Component
from her.core.data import Episode, Episodes, Metrics, State
from her.core.errors import Diverged
from her.discovery.search import Search
from her.goals.planner import Planner
from her.nn.optim import flushing_denormals
from her.replay.buffer import EpisodeBuffer
from her.rollout.collector import unfinished
from her.rollout.learner import EpisodeLearner
from her.system import torch_rng
from her.tasks.base import Task
from her.training.ageing import Ageing
from her.training.algorithm import Algorithm
from her.training.experience import Batches, Source, store
from her.training.fine_tuning import Inheritance
from her.training.imagination import Imagination
from her.training.updater import Updater

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cycle:
    steps: int | None  # per rank; None for one whole episode from each environment
    n_batches: int
    sample_rows: int
    overlap: bool = False  # update while the environments step, on what earlier cycles collected
    discard_incomplete: bool = False


class FromReplay(Algorithm):
    """Updates an agent, and its task, with batches from one or more buffers."""

    def __init__(
        self,
        updater: Updater,
        task: Task,
        sources: list[Source],
        cycle: Cycle,
        plug_ins: dict[str, Component],
        planner: Planner | None = None,
        search: Search | None = None,
    ) -> None:
        """`plug_ins` are the components besides the agent and the task whose state is saved."""
        super().__init__()
        self.imagination = cast(Imagination | None, plug_ins.get("imagination"))
        self._plug_ins = {"agent": updater.agent, "task": task, **plug_ins}
        self._plug_ins |= {"search": search} if search else {}
        self.updater, self.agent, self.task = updater, updater.agent, task
        self.actor, self.name = updater.policy, type(self.agent).__name__.lower()
        self._sources, self._cycle, self.planner, self.search = sources, cycle, planner, search
        self._rng, self._parallel = self.agent.context.rng, self.agent.context.parallel

    @property
    def updates(self) -> int:
        return self.updater.updates

    def start_from(self, source: Inheritance) -> None:
        self.updater.start_from(source)

    def batches(self, count: int) -> Batches:
        sources = self._sources
        if fine_tuning := self.updater.fine_tuning:
            sources = fine_tuning.mixed(sources, self.env_steps)
        if self.imagination and count:
            with self.clock("imagine"):
                sources = self.imagination.mixed(sources, count, self.env_steps)
        return Batches(sources, self.task, self.agent.context, count, self._cycle.sample_rows)

    def _learn(self, batches: Batches, limit: int | None = None) -> None:
        """Update on the next `limit` batches, or on all that are left."""
        due = batches.left if limit is None else min(limit, batches.left)
        while due:
            with self.clock("sample"):
                chunk = batches.take(due)
            due -= len(chunk)
            with self.clock("update"), flushing_denormals():
                self.updater.run(chunk.transitions, len(chunk), batches.images(chunk))
                for batch in chunk.raw() if type(self.task).update is not Task.update else ():
                    self.meter.add_losses(self.task.update(batch))

    def _log_losses(self) -> None:
        """Every cycle ends with this, so a NaN stops the run before it can be saved."""
        for name, values in self.updater.pop_figures().items():
            for value in values:
                self.meter.add_losses({name: value})
        if not self.updater.weights_are_finite():
            raise Diverged("A weight", math.nan)

    def end_epoch(self) -> Metrics:
        of_model = {"train/model_error": self.imagination.error} if self.imagination else {}
        return super().end_epoch() | {"train/buffer_size": len(self._sources[0].buffer)} | of_model

    def shared_state(self) -> State:
        context = self.agent.context
        return {
            "env_steps": self.env_steps,
            "agent": self.updater.state(),
            # With these, the agent can be made again without its environment.
            "values_are_distances": context.values_are_distances,
            "reward_range": list(context.reward_range),
        }

    def local_state(self) -> State:
        return {
            "rng": self._rng.bit_generator.state,
            **torch_rng.state(self.agent.context.device),  # only plug-ins draw from torch
            "buffers": self.updater.buffers(),  # of torch modules, not of replay
            **{name: plug_in.state() for name, plug_in in self._plug_ins.items()},
            "meter": self.meter.state(),
        }

    def load(self, shared: State, local: State) -> None:
        self._load_learned(shared, local)
        self._rng.bit_generator.state = local["rng"]
        torch_rng.load(local, self.agent.context.device)
        self.meter.load(local["meter"])

    def adopt(self, shared: State, first: State, inherited: list[State]) -> None:
        self._load_learned(shared, first)

    def _load_learned(self, shared: State, local: State) -> None:
        self.env_steps = shared["env_steps"]
        self.updater.load(shared["agent"])
        self.updater.load_buffers(local["buffers"])
        for name, plug_in in self._plug_ins.items():
            plug_in.load(local.get(name, {}))


class Offline(FromReplay):
    """The buffers are filled already, so the budget counts updates."""

    @property
    def progress(self) -> int:
        return self.updates

    def cycle(self, remaining: int) -> None:
        if self.search and not self.updates:  # the data never change, so one search is enough
            with self.clock("search"):
                self.search.run(self._sources[0].buffer, 0)
        self._learn(self.batches(min(self._cycle.n_batches, remaining)))
        self._log_losses()


class OffPolicy(FromReplay):
    """Each cycle, a learner fills the first source's buffer a little more."""

    buffer: EpisodeBuffer

    def __init__(
        self,
        updater: Updater,
        task: Task,
        sources: list[Source],
        learner: EpisodeLearner,
        cycle: Cycle,
        plug_ins: dict[str, Component],
        planner: Planner | None = None,
        search: Search | None = None,
        ageing: Ageing | None = None,
    ) -> None:
        plug_ins = plug_ins | ({"ageing": ageing} if ageing else {})
        self._ageing = ageing
        super().__init__(updater, task, sources, cycle, plug_ins, planner, search)
        self.buffer, self.learner, spec = sources[0].buffer, learner, self.actor.spec
        self.running_rows = len(learner.collector.pool) * (spec.horizon + 1) * spec.views_per_step

    def cycle(self, remaining: int) -> None:
        """Collect, store and update. With overlap, the updates go on while environments step."""
        collector, overlap = self.learner.collector, self._cycle.overlap
        steps_before = collector.total_steps
        has_data = overlap and self._all_have_data()
        overlapped = self.batches(self._cycle.n_batches if has_data else 0)
        with self.clock("collect"):
            if self._cycle.steps is None:
                episodes: Episodes | None = self.learner.collect_episodes()
            else:
                episodes = self._collect_steps(self._cycle.steps, remaining, overlapped)
        self._learn(overlapped)  # those that collecting left over
        with self.clock("store"):
            self._store(episodes)
        if not overlap and self._all_have_data():
            self._learn(self.batches(self._cycle.n_batches))
        self._log_losses()
        self.env_steps += self._parallel.total(collector.total_steps - steps_before)
        if self.planner:
            with self.clock("plan"):
                self.planner.observe(list(episodes or ()), self.env_steps)
        if self.search and self.search.is_due(self.env_steps):
            with self.clock("search"):
                self.search.run(self.buffer, self.env_steps)

    def _collect_steps(self, steps: int, remaining: int, batches: Batches) -> Episodes | None:
        """Return the episodes that ended. The updates are spread evenly over the steps."""
        collector = self.learner.collector
        ended: list[Episodes] = []
        updates_per_round = math.ceil(
            self._cycle.n_batches / math.ceil(steps / len(collector.pool))
        )
        for slots in collector.rounds(min(steps, self._parallel.share(remaining))):
            self.learner.send(slots)
            self._learn(batches, updates_per_round)
            ended += filter(None, [self.learner.receive()])
        if self._cycle.discard_incomplete:
            collector.discard_running()
        return Episodes.stack(ended) if ended else None

    def _store(self, episodes: Episodes | None) -> None:
        if episodes:
            self.meter.add_all("train/success_rate", episodes.last(episodes.success))
            for name, r in {"return": episodes.task_r, "env_return": episodes.r}.items():
                self.meter.add_all(f"train/{name}", r.sum(axis=1, where=episodes.steps))
        self.task.observe_all(episodes or [])
        if self._ageing:
            self._ageing.update()
        if episodes:
            self._add_to_buffer(episodes)

    def _add_to_buffer(self, episodes: Episodes) -> None:
        reach = self.search.reach if self.search else None
        store(episodes, self.task, self.buffer, self.actor.spec.action_repeat, reach)

    def _all_have_data(self) -> bool:
        return all(self._parallel.gather(len(self.buffer) > 0))

    def start_from(self, source: Inheritance) -> None:
        super().start_from(source)
        self.learner.exploration.warmup_left = 0
        if self.planner and source.planner:
            self.planner.load(source.planner | {"due": 0})
        if self.search:
            self.search.inherit(source.search)

    def end_epoch(self) -> Metrics:
        self.meter.add(self.learner.collector.end_epoch(), "train/")
        return super().end_epoch()

    def recent_episodes(self) -> list[Episode]:
        return list(self.learner.collector.epoch_episodes)

    def local_state(self) -> State:
        return super().local_state() | {"learner": self.learner.state()}

    def load(self, shared: State, local: State) -> None:
        super().load(shared, local)
        if cut_short := self.learner.load(local["learner"]):
            log.warning(
                "The environment cannot be restored exactly: %s. Its running episodes are kept as "
                "far as they came, and training goes on with new ones.",
                "the same seed and actions gave other observations or rewards"
                if self.learner.collector.pool.takes_seeds
                else "it is a VectorEnv, whose episodes have no seeds of their own",
            )
            self._add_to_buffer(self.learner.collector.repaired(Episodes.stack(cut_short)))

    def adopt(self, shared: State, first: State, inherited: list[State]) -> None:
        super().adopt(shared, first, inherited)
        self.learner.exploration.warmup_left = first["learner"]["exploration"]["warmup_left"]
        for state in inherited:
            snapshot = state["learner"]["collector"]
            self.learner.collector.total_steps += snapshot["total_steps"]
            self.learner.collector.total_episodes += snapshot["total_episodes"]
            for _, _, episode in unfinished(snapshot, self.actor.spec.observations):
                self._add_to_buffer(self.learner.collector.repaired(Episodes.stack([episode])))
