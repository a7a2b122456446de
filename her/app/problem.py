"""What an algorithm is made for."""

import contextlib
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from her.app.knowledge import make_crashes
from her.core import registry
from her.core.components import Component, Section
from her.core.data import Observation
from her.core.spec import EnvSpec
from her.envs.age import Age
from her.envs.make import Env, EnvFactory, Wrapped
from her.envs.pool import Pool, PoolContext
from her.envs.robot_pool import RobotPool
from her.envs.shortcut import WithShortcut
from her.envs.tap import Tap
from her.probe.decision import Decision
from her.probe.play import ProbeData
from her.probe.sharing import Conflict
from her.probe.situation import Situation
from her.rollout.collector import StepCollector
from her.settings.schema import Settings
from her.system.parallel import Parallel
from her.tasks.base import Task
from her.tasks.placing import Placing
from her.training.algorithm import Algorithm


@dataclass(frozen=True)
class FromPython:
    """What a caller gave as objects, in place of settings."""

    make_env: EnvFactory | None = None
    task: Task | None = None


@dataclass(frozen=True)
class Problem:
    """An environment and a task, what was decided for them, and the means to collect from them."""

    situation: Situation
    decisions: list[Decision]
    stored: Settings  # as the run keeps them: what rests on this start is still `auto`
    from_python: FromPython
    make_env: Wrapped
    env: Env  # one that has been probed, and is stepped no more unless it is real
    spec: EnvSpec
    play: ProbeData
    task: Task
    parallel: Parallel
    resources: contextlib.ExitStack  # closes environments and subprocesses
    generation: int = 0  # tells apart the random streams after each change in the number of ranks
    conflict: Conflict | None = None  # why instances of the environment cannot share a process
    shortcut: str | None = None  # a description of the shortcut that training's environments get
    age: Age = field(default_factory=dict)  # training's, once tests must follow it
    tap: Tap | None = None  # has what the probe did with a real robot
    close_env: Callable[[], None] = lambda: None  # before `resources` would, and only once
    placing: Placing | None = None  # what is learned in place of `task`, if there are objects
    _streams: dict[str, np.random.Generator] = field(default_factory=dict)

    @property
    def settings(self) -> Settings:
        """With every `auto` decided."""
        return self.situation.settings

    @property
    def gamma(self) -> float:
        return float(self.settings.gamma)

    @property
    def learned(self) -> "Problem":
        """The problem that the networks and the buffer are for: with objects, one object's."""
        if not self.placing:
            return self
        before, steps, of = self.play.before, self.play.steps, self.placing.views.of
        steps = steps._replace(**of(Observation(*steps[:3]))._asdict())
        play = replace(self.play, before=of(before), steps=steps)
        return replace(
            self, spec=self.spec.for_networks, task=self.placing, play=play, placing=None
        )

    def rng(self, purpose: str) -> np.random.Generator:
        """One independent stream for each purpose and rank."""
        key = [self.parallel.rank, zlib.crc32(purpose.encode()), self.generation]
        seed = np.random.SeedSequence(self.settings.seed, spawn_key=key)
        return self._streams.setdefault(purpose, np.random.default_rng(seed))

    @property
    def training_spec(self) -> EnvSpec:
        """Training's episodes may be cut earlier than those of tests."""
        cut = self.settings.env.train_path_length
        return replace(self.spec, horizon=min(cut or self.spec.horizon, self.spec.horizon))

    @property
    def num_envs(self) -> int:
        if self.settings.env.real:
            return 1
        return self.situation.facts.vector_size or int(self.settings.env.num_envs)

    @property
    def workers(self) -> int:
        return 0 if self.situation.facts.vector_size else int(self.settings.env.workers)

    def pool(self, size: int, workers: int, local: int = 0, shortcut: bool = False) -> Pool:
        """`size` environments: `local` in this process, and the rest in `workers` others.

        If instances would disturb each other, each gets a subprocess to itself instead. A real
        robot is the only one in any pool.
        """
        if self.settings.env.real:
            return self.robot()
        make_env = WithShortcut(self.make_env) if shortcut else self.make_env
        asked_for = self.stored.env.workers != "auto"
        context = PoolContext(make_env, self.spec, size, workers, local, needs_workers=asked_for)
        if self.spec.own_process:
            context = replace(context, workers=size, local=0, needs_workers=True)
        pool = registry.build("pool", self.settings.pool).make(context)
        self.resources.callback(pool.close)
        return pool

    def robot(self) -> RobotPool:
        return RobotPool(self.env, self.spec, self.tap.last_u if self.tap else None)

    def shared_pool(self, size: int) -> Pool:
        """For when this process has nothing else to do, and so takes an equal share."""
        if self.spec.own_process:  # more processes than cores would only take memory
            size = min(size, self.parallel.cores())
        return self.pool(size, self.workers, local=math.ceil(size / (self.workers + 1)))

    def collector(
        self, pool: Pool, rng: np.random.Generator | None = None, **options: Any
    ) -> StepCollector:
        options.setdefault("age", self.age)
        return StepCollector(pool, self.spec, self.task, rng or self.rng("episodes"), **options)

    def test_collector(self, pool: Pool, **options: Any) -> StepCollector:
        """Where a success at any step counts, an episode ends with its first."""
        within = math.inf if self.settings.env.success_at == "any" else None
        return self.collector(pool, keep_frames=False, until_success_within=within, **options)

    def training_collector(self, local: int = 0, pool: Pool | None = None) -> StepCollector:
        given = self.settings.env
        on_frame = (lambda frame: None) if given.render and self.parallel.rank == 0 else None
        pool = pool or self.pool(self.num_envs, self.workers, local, bool(self.shortcut))
        options: dict[str, Any] = {"on_frame": on_frame, "render_kwargs": given.render_kwargs}
        options["endings"] = make_crashes(self.situation, self.spec, self.play)
        options["endings"] += [self.placing.strays] if self.placing else []
        options["glitches"] = self.play.glitches
        if (mapping := self.spec.goal_map) and given.success_at == "any":
            # A new start teaches more than a stay at the goal, once the learned reward has paid.
            options["until_success_within"] = mapping.aim * mapping.radius
        return StepCollector(pool, self.training_spec, self.task, self.rng("episodes"), **options)


class AlgorithmMaker(Component):
    """Makes the algorithm that trains the agents which name it."""

    required: ClassVar[tuple[str, ...]] = ("make",)

    def __init__(self, settings: Section) -> None:
        self.settings = settings

    def make(self, problem: Problem) -> Algorithm:
        raise NotImplementedError
