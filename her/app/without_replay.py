"""From settings to the algorithms that need no replay buffer."""

import contextlib
import functools
from dataclasses import replace

import torch

from her.agents.es import ES
from her.agents.reinforce import Reinforce
from her.app.agents import make_context
from her.app.problem import Problem, read_problem
from her.core.data import Array
from her.core.errors import HerError
from her.envs.builtin.point_targets import Targets
from her.envs.make import EnvFactory, Registered
from her.envs.pool import Pool
from her.nn.actor import Actor
from her.rollout.collector import StepCollector
from her.settings.schema import Settings
from her.system.parallel import Parallel
from her.tasks.absorbing import rewards_to_horizon
from her.tasks.base import Task
from her.training.evolution.algorithm import Evolution, Search
from her.training.evolution.executors import InProcess, OnRay, Workers
from her.training.evolution.strategy import noise_table
from her.training.evolution.worker import Worker
from her.training.on_policy import OnPolicy


def make_on_policy(problem: Problem, given: Reinforce.Settings) -> OnPolicy:
    _check_task(problem)
    agent, collector = Reinforce(given, make_context(problem)), problem.training_collector()
    return OnPolicy(agent, problem.task, collector, problem.gamma, given.batch_steps)


def make_evolution(
    problem: Problem, given: ES.Settings, make_env: EnvFactory | None, task: Task | None
) -> Evolution:
    """`make_env` and `task` are the user's own, if any, from which workers make theirs."""
    _check_task(problem)
    if problem.parallel.size > 1 or problem.settings.device not in ("cpu", "auto"):
        raise HerError("agent=es runs on CPUs, without mpirun. Spread it with agent.workers=N.")
    if problem.vector_size:
        raise HerError("agent=es seeds each episode, which a VectorEnv forbids. Give single ones.")
    if given.address and not given.workers:
        raise HerError("agent.address needs workers to run there. Add agent.workers=N.")
    members = _members(problem, given, given.population)
    width = sum(parameter.numel() for parameter in members[0].net.parameters())
    table = noise_table(problem.settings.seed, width)
    workers: Workers
    if given.workers:
        remote = functools.partial(_remote_worker, problem.settings, given, make_env, task)
        workers = OnRay(remote, table, given.workers, given.address)
    else:
        workers = InProcess(make_worker(problem, given, table))
    problem.resources.callback(workers.close)
    search = Search(
        pairs=given.pairs,
        pairs_per_job=given.pairs_per_job,
        evaluations=given.evaluations,
        sigma=given.sigma,
        lr=given.lr,
        diversity_weights=[0.0, 0.5] if given.diversity == "thompson" else [given.diversity],
        embedding=given.embedding,
        embedding_states=given.embedding_states,
        length_scale=given.length_scale,
    )
    return Evolution(members, problem.task, table, workers, search, problem.rng("learning"))


def make_worker(problem: Problem, given: ES.Settings, table: Array, remote: bool = False) -> Worker:
    """A `remote` worker has a copy of the task, which follows the state of the run's."""
    spec, envs = problem.spec, problem.settings.env.num_envs
    size = 2 * min(given.pairs, given.pairs_per_job) if envs == "auto" else envs
    pool = _quickest_pool(problem, size)
    spec = replace(spec, horizon=min(spec.horizon, given.rollout_length or spec.horizon))
    collector = StepCollector(pool, spec, problem.task, problem.rng("episodes"), keep_episodes=0)
    actor, load_task = _members(problem, given, 1)[0], problem.task.load if remote else None
    rewards = functools.partial(rewards_to_horizon, problem.task, spec.horizon)
    return Worker(collector, actor, table, given.sigma, rewards, given.reward_shift, load_task)


def _quickest_pool(problem: Problem, size: int) -> Pool:
    """Some built-in environments step as one array, which would skip a user's wrappers."""
    make_env, env = problem.make_env, problem.env.unwrapped
    if isinstance(env, Targets) and isinstance(make_env.inner, Registered) and not make_env.wrap:
        return env.as_pool(size)
    return problem.pool(size, workers=0)


def _remote_worker(
    settings: Settings,
    given: ES.Settings,
    make_env: EnvFactory | None,
    task: Task | None,
    table: Array,
) -> Worker:
    torch.set_num_threads(1)
    problem = read_problem(settings, Parallel(), contextlib.ExitStack(), make_env, task)
    return make_worker(problem, given, table, remote=True)


def _members(problem: Problem, given: ES.Settings, count: int) -> list[Actor]:
    on_cpu = replace(problem, settings=problem.settings.model_copy(update={"device": "cpu"}))
    return ES(given.model_copy(update={"population": count}), make_context(on_cpu)).members


def _check_task(problem: Problem) -> None:
    given = problem.settings
    if given.task.name in ("diayn", "rnd", "language") or given.dataset or given.demos:
        what = "a dataset" if given.dataset or given.demos else f"task={given.task.name}"
        raise HerError(
            f"{what} needs a replay buffer, and agent={given.agent.name} has none. Use sac."
        )
