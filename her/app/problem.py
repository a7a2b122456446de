"""From settings to an environment and a task, read and checked."""

import contextlib
import logging
import math
import zlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from her.app.tasks import make_task
from her.envs.builtin.plane import Plane
from her.envs.make import Env, EnvFactory, Registered, Wrapped
from her.envs.pool import Pool
from her.envs.probe import Play, play
from her.envs.remote import make_pool
from her.envs.rendering import has_display
from her.envs.spaces import Keys
from her.errors import HerError
from her.parallel import Parallel
from her.rollout.collector import StepCollector
from her.settings.schema import Settings
from her.spec import EnvSpec
from her.tasks.base import Task, TaskContext

log = logging.getLogger(__name__)

SLOW_STEP = 2e-4  # seconds; quicker environments lose more to a subprocess's pipe than they gain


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
    def num_envs(self) -> int:
        """By default four, and fewer where episodes are long, so that some end soon.

        Ranks that split a cycle's steps split the environments too.
        """
        if self.settings.env.num_envs != "auto":
            return self.settings.env.num_envs
        ranks = self.parallel.size if self.settings.cycle_steps == "auto" else 1
        return max(1, min(4, 200 // self.spec.horizon) // ranks)

    @property
    def workers(self) -> int:
        given = self.settings.env.workers
        if given != "auto":
            return given
        spare_core = self.parallel.cores() > self.settings.threads
        return int(spare_core and self.play.step_seconds > SLOW_STEP)

    def pool(self, size: int, workers: int, local: int = 0) -> Pool:
        """`size` environments: `local` in this process, and the rest in `workers` others."""
        optional = self.settings.env.workers == "auto"
        pool = make_pool(self.make_env, self.spec, size, workers, local, optional)
        self.resources.callback(pool.close)
        return pool

    def shared_pool(self, size: int) -> Pool:
        """For when this process has nothing else to do, and so takes an equal share."""
        return self.pool(size, self.workers, local=math.ceil(size / (self.workers + 1)))

    def collector(
        self, pool: Pool, rng: np.random.Generator | None = None, **options: Any
    ) -> StepCollector:
        return StepCollector(pool, self.spec, self.task, rng or self.rng("episodes"), **options)

    def training_collector(self, local: int = 0) -> StepCollector:
        given = self.settings.env
        on_frame = (lambda frame: None) if given.render and self.parallel.rank == 0 else None
        pool = self.pool(self.num_envs, self.workers, local)
        return self.collector(pool, on_frame=on_frame, render_kwargs=given.render_kwargs)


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

    What a `known` spec found by probing stays, since an unseeded environment may show less now.
    """
    given = settings.env
    if make_env is None and given.id is None:
        raise HerError(
            "No environment is named. Give env.id=ID or a preset; a run that her.train made "
            "from a factory needs that factory again."
        )
    task = task or make_task(settings.task)
    kwargs = dict(given.kwargs)
    if kwargs.get("render_mode") == "human" and not has_display():
        log.warning("There is no display, so render_mode=human is left out.")
        del kwargs["render_mode"]
    make_env = make_env or Registered(str(given.id), kwargs)
    env = make_env()
    if not hasattr(env, "has_wrapper_attr"):
        raise HerError(f"The factory returned {env!r}. It must return one gymnasium.Env.")
    resources.callback(env.close)
    wrap = task.wrapper(env)
    env = wrap(env) if wrap else env
    observation_keys = tuple(given.observation_keys) if given.observation_keys else None
    keys = task.keys(Keys(observation_keys, given.goal_key, given.achieved_key, given.success_key))
    limits = given.max_path_length, task.time_limit
    seen = play(env, keys, min(filter(None, limits), default=None), **effort)
    spec = replace(parallel.broadcast(seen.spec), task_goal_width=task.goal_width)
    if known:
        found = "horizon", "success_key", "o_dtype", "ag_in_o", "goal_spread"
        spec = replace(spec, **{name: getattr(known, name) for name in found})

    gamma = settings.gamma
    if gamma == "auto":
        gamma = float(np.clip(1 - 1 / (settings.lookahead * spec.horizon), 0.9, 0.99))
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
    torch.manual_seed(settings.seed)  # for initial weights; nothing later draws from it
    context = TaskContext(env, seen, gamma, parallel, problem.rng("learning"))
    return replace(problem, spec=task.setup(spec, context))
