"""From settings to the algorithms that need no replay buffer."""

import contextlib
import functools
from dataclasses import replace

import torch

from her.agents.es import ES
from her.app.agents import make_context
from her.app.problem import AlgorithmMaker, FromPython, Problem
from her.app.reading import read_problem
from her.core import registry
from her.core.data import Array
from her.core.errors import HerError
from her.envs.make import Registered
from her.envs.pool import Pool
from her.nn.actor import Actor
from her.rollout.collector import StepCollector
from her.settings.schema import Settings
from her.system.parallel import Parallel
from her.tasks.absorbing import rewards_to_horizon
from her.training.algorithm import Algorithm
from her.training.evolution.algorithm import Evolution, EvolutionOptions
from her.training.evolution.executors import InProcess, OnRay, Workers
from her.training.evolution.strategy import noise_table
from her.training.evolution.worker import Worker
from her.training.on_policy import OnPolicy


class OnPolicyMaker(AlgorithmMaker):
    def make(self, problem: Problem) -> Algorithm:
        agent = registry.build("agent", problem.settings.agent, make_context(problem))
        collector, steps = problem.training_collector(), agent.settings.batch_steps
        return OnPolicy(agent, problem.task, collector, problem.gamma, steps)


class EvolutionMaker(AlgorithmMaker):
    def make(self, problem: Problem) -> Algorithm:
        return make_evolution(problem, registry.settings_of("agent", problem.settings.agent))


def make_evolution(problem: Problem, given: ES.Settings) -> Evolution:
    if given.address and not given.workers:
        raise HerError("agent.address needs workers to run there. Add agent.workers=N.")
    members = _members(problem, given.population)
    width = sum(parameter.numel() for parameter in members[0].net.parameters())
    table = noise_table(problem.settings.seed, width)
    workers: Workers
    if given.workers:
        remote = functools.partial(_remote_worker, problem.stored, given, problem.from_python)
        workers = OnRay(remote, table, given.workers, given.address)
    else:
        workers = InProcess(make_worker(problem, given, table))
    problem.resources.callback(workers.close)
    search = EvolutionOptions(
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
    spec, pool = problem.spec, _quickest_pool(problem, problem.num_envs)
    spec = replace(spec, horizon=min(spec.horizon, given.rollout_length or spec.horizon))
    rng, glitches = problem.rng("episodes"), problem.play.glitches
    collector = StepCollector(pool, spec, problem.task, rng, glitches=glitches, keep_episodes=0)
    actor, load_task = _members(problem, 1)[0], problem.task.load if remote else None
    rewards = functools.partial(rewards_to_horizon, problem.task, spec.horizon)
    return Worker(collector, actor, table, given.sigma, rewards, given.reward_shift, load_task)


def _quickest_pool(problem: Problem, size: int) -> Pool:
    """Some built-in environments step as one array, which would skip a user's wrappers."""
    make_env, env = problem.make_env, problem.env.unwrapped
    if hasattr(env, "as_pool") and isinstance(make_env.inner, Registered) and not make_env.wrap:
        return env.as_pool(size)
    return problem.pool(size, workers=0)


def _remote_worker(
    settings: Settings,
    given: ES.Settings,
    from_python: FromPython,
    table: Array,
) -> Worker:
    torch.set_num_threads(1)
    problem = read_problem(
        settings, Parallel(), contextlib.ExitStack(), from_python, may_guess=False
    )
    return make_worker(problem, given, table, remote=True)


def _members(problem: Problem, count: int) -> list[Actor]:
    choice = problem.settings.agent.model_copy(update={"population": count})
    return registry.build("agent", choice, make_context(problem)).members
