"""From settings to an environment and a task, read and checked."""

import contextlib
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import torch

from her.app.devices import claim_gpu
from her.app.environment import open_environment
from her.app.knowledge import make_crashes
from her.app.tasks import make_task
from her.core.errors import HerError
from her.core.spec import EnvSpec
from her.envs.builtin.plane import Plane
from her.envs.make import Env, EnvFactory, Wrapped
from her.envs.pool import Pool
from her.envs.remote import make_pool
from her.envs.shortcut import WithShortcut, add_shortcut
from her.envs.spaces import Keys, refuse_nested_goals
from her.envs.vector_pool import VectorPool
from her.envs.vector_view import FirstOf
from her.probe.play import Play, play
from her.probe.sharing import Conflict, find_conflict
from her.probe.vector_checks import check_vector
from her.rollout.collector import StepCollector
from her.settings.schema import Settings
from her.system.parallel import Parallel
from her.tasks.base import Task, TaskContext
from her.tasks.goal import GoalTask

SLOW_STEP = 2e-4  # seconds; quicker environments lose more to a subprocess's pipe than they gain
# What a resumed run takes from its checkpoint, since an unseeded environment may show less now.
KEPT_ON_RESUME = (
    *("horizon", "seen_length", "success_key", "o_dtype", "ag_in_o", "goal_spread"),
    "nonpositive_values",
)


@dataclass(frozen=True)
class Problem:
    """An environment and a task, and the means to collect from them."""

    settings: Settings
    make_env: Wrapped
    env: Env  # one that has been probed, and is stepped no more
    spec: EnvSpec
    play: Play
    task: Task
    gamma: float
    parallel: Parallel
    resources: contextlib.ExitStack  # closes environments and subprocesses
    generation: int = 0  # tells apart the random streams after each change in the number of ranks
    conflict: Conflict | None = None  # why instances of the environment cannot share a process
    shortcut: str | None = None  # a description of the shortcut that training's environments get
    fits: Sequence[str] = ()  # a sentence for each set of defaults that was fitted to it
    _streams: dict[str, np.random.Generator] = field(default_factory=dict)

    def rng(self, purpose: str) -> np.random.Generator:
        """One independent stream for each purpose and rank."""
        key = [self.parallel.rank, zlib.crc32(purpose.encode()), self.generation]
        seed = np.random.SeedSequence(self.settings.seed, spawn_key=key)
        return self._streams.setdefault(purpose, np.random.default_rng(seed))

    @property
    def plane(self) -> Any:
        """The environment, if it is a built-in one that can draw maps."""
        return self.env.unwrapped if isinstance(self.env.unwrapped, Plane) else None

    @property
    def goal_task(self) -> GoalTask | None:
        """The task, or the one that it adds novelty to, if that relabels with compute_reward."""
        task = _base(self.task)
        return task if isinstance(task, GoalTask) and task.has_goals else None

    @property
    def training_spec(self) -> EnvSpec:
        """Training's episodes may be cut earlier than those of tests."""
        cut = self.settings.env.train_path_length
        return replace(self.spec, horizon=min(cut or self.spec.horizon, self.spec.horizon))

    @property
    def vector_size(self) -> int | None:
        """The number of environments in each instance, if that is a `VectorEnv`."""
        return self.env.batched.size if isinstance(self.env, FirstOf) else None

    @property
    def num_envs(self) -> int:
        """By default four, and fewer where episodes are long, so that some end soon.

        Ranks that split a cycle's steps split the environments too.
        """
        if self.vector_size:
            return self.vector_size
        if self.settings.env.num_envs != "auto":
            return self.settings.env.num_envs
        ranks = self.parallel.size if self.settings.cycle_steps == "auto" else 1
        return max(1, min(4, 200 // self.spec.episode_length) // ranks)

    @property
    def workers(self) -> int:
        given = 0 if self.vector_size else self.settings.env.workers
        if given != "auto":
            return given
        spare_core = self.parallel.cores() > self.settings.threads
        return int(spare_core and self.play.step_seconds > SLOW_STEP)

    def pool(self, size: int, workers: int, local: int = 0, shortcut: bool = False) -> Pool:
        """`size` environments: `local` in this process, and the rest in `workers` others.

        If instances would disturb each other, each gets a subprocess to itself instead. A
        `VectorEnv` keeps its own size.
        """
        if self.vector_size:
            vector = VectorPool(cast(FirstOf, self.make_env()).batched, self.spec)
            self.resources.callback(vector.close)
            return vector
        optional = self.settings.env.workers == "auto"
        if self.spec.own_process:
            workers, local, optional = size, 0, False
        make_env = WithShortcut(self.make_env) if shortcut else self.make_env
        pool = make_pool(make_env, self.spec, size, workers, local, optional)
        self.resources.callback(pool.close)
        return pool

    def shared_pool(self, size: int) -> Pool:
        """For when this process has nothing else to do, and so takes an equal share."""
        if self.spec.own_process:  # more processes than cores would only take memory
            size = min(size, self.parallel.cores())
        return self.pool(size, self.workers, local=math.ceil(size / (self.workers + 1)))

    def collector(
        self, pool: Pool, rng: np.random.Generator | None = None, **options: Any
    ) -> StepCollector:
        return StepCollector(pool, self.spec, self.task, rng or self.rng("episodes"), **options)

    def training_collector(self, local: int = 0) -> StepCollector:
        given = self.settings.env
        on_frame = (lambda frame: None) if given.render and self.parallel.rank == 0 else None
        pool = self.pool(self.num_envs, self.workers, local, bool(self.shortcut))
        options: dict[str, Any] = {"on_frame": on_frame, "render_kwargs": given.render_kwargs}
        options["crashes"] = make_crashes(self.settings, self.spec, self.play)
        return StepCollector(pool, self.training_spec, self.task, self.rng("episodes"), **options)


def read_problem(
    settings: Settings,
    parallel: Parallel,
    resources: contextlib.ExitStack,
    make_env: EnvFactory | None = None,
    task: Task | None = None,
    *,
    generation: int = 0,
    known: EnvSpec | None = None,
    **effort: int,
) -> Problem:
    """Probe the environment, with the `effort` that `play` takes, and set up the task.

    Every rank gets what rank 0 found. `known` is the spec of the run that is being resumed.
    """
    given = settings.env
    task = task or make_task(settings.task)
    claim_gpu(settings, parallel)
    make_env, env = open_environment(given, make_env)
    resources.callback(env.close)
    wrap = task.wrapper(env)
    if wrap and isinstance(env, FirstOf):
        raise HerError(f"task={settings.task.name} wraps single environments. Give it those.")
    env = wrap(env) if wrap else env
    keys = task.keys(_keys(settings))
    if isinstance(_base(task), GoalTask) and hasattr(env, "observation_space"):
        refuse_nested_goals(env.observation_space, keys)
    shortcut = add_shortcut(env) if given.shortcut else None  # the probe times training's steps
    limits = given.max_path_length, task.time_limit
    seen = play(env, keys, min(filter(None, limits), default=None), **effort)
    if isinstance(env, FirstOf):
        check_vector(env.batched, seen.spec, env.reward_is_wrapped)
    if parallel.size > 1:
        seen = parallel.broadcast(seen.portable())
    spec = replace(seen.spec, task_goal_width=task.goal_width, action_repeat=given.action_repeat)
    if given.action_scale != 1:
        if spec.actions.classes:
            raise HerError("env.action_scale needs continuous actions. Leave it out.")
        spec = replace(spec, actions=spec.actions.scaled(given.action_scale))
    if known:
        spec = replace(spec, **{name: getattr(known, name) for name in KEPT_ON_RESUME})
    if getattr(settings.agent, "critic", None) == "metric":
        spec = replace(spec, nonpositive_values=True)

    gamma = _gamma(settings, spec)
    problem = Problem(
        settings,
        Wrapped(make_env, wrap),
        env,
        spec,
        seen,
        task,
        gamma,
        parallel,
        resources,
        generation,
    )
    torch.manual_seed(settings.seed)  # for initial weights
    context = TaskContext(env, seen, gamma, parallel, problem.rng("learning"))
    spec = task.setup(spec, context)

    first = parallel.rank == 0
    conflict = parallel.broadcast(
        find_conflict(env, seen, problem.make_env, resources) if first else None
    )
    if conflict and isinstance(env, FirstOf):
        raise HerError(f"{conflict.cause} A run needs three independent vector environments.")
    if conflict and conflict.fatal and given.workers == 0:
        raise HerError(f"{conflict.cause} Leave out env.workers=0, so that each gets a process.")
    spec = replace(spec, own_process=bool(conflict) and given.workers != 0)
    return replace(problem, spec=spec, conflict=conflict, shortcut=shortcut)


def with_new_task(problem: Problem) -> Problem:
    """After a change of settings. The task must not wrap environments."""
    settings = problem.settings
    task, gamma = make_task(settings.task), _gamma(settings, problem.spec)
    context = TaskContext(
        problem.env, problem.play, gamma, problem.parallel, problem.rng("learning")
    )
    spec = task.setup(problem.spec, context)
    return replace(problem, task=task, gamma=gamma, spec=spec)


def _keys(settings: Settings) -> Keys:
    given = settings.env
    images = None if given.image_keys == "auto" else tuple(given.image_keys)
    if settings.agent.name in ("es", "reinforce", "servo"):  # no critic would train an encoder
        images = ()
    observation = tuple(given.observation_keys) if given.observation_keys else None
    names = given.goal_key, given.achieved_key, given.success_key
    return Keys(observation, *names, images, settings.frame_stack)


def _gamma(settings: Settings, spec: EnvSpec) -> float:
    if settings.gamma != "auto":
        return settings.gamma
    length = min(spec.episode_length, settings.env.train_path_length or spec.episode_length)
    return float(np.clip(1 - spec.action_repeat / (settings.lookahead * length), 0.9, 0.99))


def _base(task: Task) -> Task:
    return getattr(task, "base", task)
