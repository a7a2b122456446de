"""From settings to an algorithm with a replay buffer."""

import functools
import math
import timeit
from dataclasses import replace

import numpy as np
import torch

from her import registry
from her.agents.base import Agent, AgentContext
from her.agents.cloning import Cloning, FilteredCloning, OfflineCloning
from her.app.agents import build_agent, make_context, values
from her.app.knowledge import (
    goal_is_an_object,
    ignored_goal_entries,
    make_guide,
    make_search,
    make_symmetries,
    make_translations,
)
from her.app.memory import make_buffer
from her.app.problem import Problem
from her.app.recorded import recorded_episodes
from her.components import Component
from her.core import Observation
from her.discovery.search import Search
from her.errors import HerError
from her.replay.buffer import EpisodeBuffer, row_type
from her.replay.goals import Hindsight
from her.replay.sampler import Sampler
from her.replay.strategies import GoalStrategy, NoHindsight, SampledSteps
from her.replay.symmetry import augmentations
from her.rollout.curriculum import CurriculumContext, Pursuit
from her.rollout.exploration import Exploration
from her.rollout.learner import EpisodeLearner
from her.settings.schema import BATCH_SIZE, N_BATCHES, STEPS_PER_CYCLE
from her.training.contract import spare, trial, trial_batch, try_out
from her.training.experience import Source, store
from her.training.off_policy import Cycle, Offline, OffPolicy
from her.training.updater import Updater

WITH_SAMPLING = 2.0  # about what sampling and acting make of an update's time


def make_offline(problem: Problem, dataset: str) -> Offline:
    given, strategy = problem.settings, _strategy(problem)
    if given.demos or problem.spec.actions.classes:
        raise HerError("Offline training takes one dataset of continuous actions, and no demos.")
    source = _recorded(problem, dataset, _sampler(problem, strategy), _batch_size(problem))
    updater = _updater(problem, OfflineCloning(given.bc_alpha))
    cycle = Cycle(
        None, N_BATCHES if given.n_batches == "auto" else given.n_batches, given.sample_rows
    )
    return Offline(updater, problem.task, [source], cycle, {"strategy": strategy})


def make_off_policy(problem: Problem) -> OffPolicy:
    given, parallel, strategy = problem.settings, problem.parallel, _strategy(problem)
    batch_size, buffer, search = _batch_size(problem), make_buffer(problem), make_search(problem)
    sampler = _sampler(problem, strategy, search)
    shown = math.ceil(given.demo_share * batch_size) if given.demos else 0
    sources = [Source(buffer, sampler, batch_size - shown)]
    sources += [_recorded(problem, given.demos, sampler, shown)] if given.demos else []
    guide = make_guide(given, problem.spec)
    updater = _updater(problem, FilteredCloning(shown, given.demo_weight) if shown else None)
    cycle = _cycle(problem)
    collector = problem.training_collector(_local_envs(problem, updater.agent.context, cycle))
    exploration = Exploration(
        problem.spec.actions,
        problem.num_envs,
        problem.rng("exploration"),
        noise_eps=given.noise_eps,
        random_eps=given.random_eps,
        random_hold=given.random_hold,
        warmup_steps=parallel.share(given.warmup_steps),
        guide=guide,
    )
    agent, plug_ins, pursuit = updater.agent, dict[str, Component](strategy=strategy), None
    if given.curriculum.name != "none":
        pursuit = _pursuit(problem, agent, buffer)
        plug_ins["curriculum"] = pursuit.curriculum
    steer = functools.partial(search.steer, rng=problem.rng("exploration")) if search else None
    learner = EpisodeLearner(
        collector, exploration, agent.actor.greedy, agent.behave, pursuit=pursuit, steer=steer
    )
    return OffPolicy(updater, problem.task, sources, learner, cycle, plug_ins, search)


def _updater(problem: Problem, cloning: Cloning | None) -> Updater:
    choice, context = problem.settings.agent, replace(make_context(problem), cloning=cloning)
    make = functools.partial(build_agent, choice)
    if choice.name not in registry.KINDS["agent"].built_in:
        try_out(make, context)
    given = problem.settings
    return Updater(make(context), given.polyak, given.policy_average, given.lr_halves_at)


def _local_envs(problem: Problem, context: AgentContext, cycle: Cycle) -> int:
    """How many environments to step between updates, so that no core waits long for another.

    It rests on timings, and no result depends on it. Workers that the user asked for get them all.
    """
    given, count = problem.settings, problem.num_envs
    if given.env.workers != "auto" or not problem.workers:
        return 0
    learning = 0.0  # seconds per environment step, while the worker steps
    if cycle.overlap and cycle.steps:
        with torch.random.fork_rng(devices=[]):
            updater = Updater(build_agent(given.agent, spare(context)), given.polyak)
            batch = trial_batch(context, _batch_size(problem))
            pair = min(timeit.repeat(lambda: updater.run([batch] * 2), number=1, repeat=3))
        learning = WITH_SAMPLING * pair / 2 * cycle.n_batches / cycle.steps
    step = problem.play.step_seconds
    return min(range(count), key=lambda n: max(count * learning + n * step, (count - n) * step))


def _n_batches(problem: Problem) -> int:
    """Where an object seldom moves, the few steps in which it does are worth more updates."""
    given = problem.settings.n_batches
    if given != "auto":
        return given
    return 2 * N_BATCHES if goal_is_an_object(problem) else N_BATCHES


def _batch_size(problem: Problem) -> int:
    size = problem.settings.batch_size
    return math.ceil(BATCH_SIZE / problem.parallel.size) if size == "auto" else size


def _pursuit(problem: Problem, agent: Agent, buffer: EpisodeBuffer) -> Pursuit:
    choice, spec = problem.settings.curriculum, problem.spec
    if not problem.task.has_goals or spec.g_width != spec.ag_width:
        raise HerError(f"curriculum={choice.name} needs an environment with goals, and task=goal.")
    value = functools.partial(values, agent)

    def make(buffer: EpisodeBuffer, rng: np.random.Generator) -> Pursuit:
        curriculum = registry.build(
            "curriculum", choice, CurriculumContext(spec, rng, value, buffer)
        )
        return Pursuit(curriculum, buffer, problem.num_envs, spec.g_width)

    with trial(f"{choice.name}.goals(first)"):
        first = Observation(*(x[:1] for x in problem.play.before))
        make(_trial_buffer(problem), np.random.default_rng(0))(
            first, np.array([0]), np.array([True])
        )
    return make(buffer, problem.rng("exploration"))


def _recorded(problem: Problem, name: str, sampler: Sampler, rows: int) -> Source:
    """A dataset under the run's task. Every rank holds all of it."""
    task, episodes = problem.task, recorded_episodes(problem, name)
    buffer = EpisodeBuffer(row_type(problem.spec), sum(len(episode) + 1 for episode in episodes))
    task.observe(episodes)
    store(episodes, task, buffer)
    return Source(buffer, sampler, rows)


def _cycle(problem: Problem) -> Cycle:
    given, ranks = problem.settings, problem.parallel.size
    steps, n_batches = given.cycle_steps, _n_batches(problem)
    if steps == "auto":
        steps = max(1, problem.parallel.share(STEPS_PER_CYCLE))
        n_batches = math.ceil(n_batches * max(1, ranks / STEPS_PER_CYCLE))
    elif steps and given.max_steps_per_update and ranks > 1:
        # Many ranks collect so much per cycle that a fixed budget would allow too few updates.
        per_update = max(given.max_steps_per_update, steps / n_batches)
        n_batches = max(n_batches, math.ceil(steps * ranks / per_update))
    whole = problem.num_envs * problem.spec.episode_length
    if given.discard_incomplete and min(problem.parallel.gather(steps or whole)) < whole:
        raise HerError(
            f"With discard_incomplete, a cycle must be able to finish its episodes. Set "
            f"cycle_steps={whole} or more."
        )
    # With overlap, ranks wait for each other after every step, and so for the slowest step.
    overlap = ranks == 1 if given.overlap == "auto" else given.overlap
    return Cycle(steps, n_batches, given.sample_rows, overlap, given.discard_incomplete)


def _strategy(problem: Problem) -> GoalStrategy:
    choice = problem.settings.replay_strategy
    if choice.name not in registry.KINDS["goal_strategy"].built_in:
        buffer, rng = _trial_buffer(problem), np.random.default_rng(0)
        positions = np.arange(len(buffer))
        steps = SampledSteps(buffer, positions, positions, len(buffer) - positions)
        with trial(f"{choice.name}.choose(steps, rng)"):
            registry.build("goal_strategy", choice).positions(steps, rng)
    return registry.build("goal_strategy", choice)


def _trial_buffer(problem: Problem) -> EpisodeBuffer:
    """Holds one episode of the probe's, for trying a user's plug-in before anything is written."""
    play = problem.play
    first = np.flatnonzero(play.episode == play.episode[0])
    rows = np.zeros(len(first) + 1, row_type(problem.spec))
    rows["t"], rows["left"] = np.arange(len(rows)), np.arange(len(rows))[::-1]
    rows["ag"] = np.vstack([play.before.ag[:1], play.steps.ag[first]])
    rows["g"][:, : play.before.g.shape[1]] = play.before.g[0]
    buffer = EpisodeBuffer(rows.dtype, len(rows))
    buffer.add(rows)
    return buffer


def _sampler(problem: Problem, strategy: GoalStrategy, search: Search | None = None) -> Sampler:
    given = problem.settings
    hindsight = Hindsight(
        strategy,
        given.replay_k,
        given.real_goal_share,
        given.goal_noise,
        ignored_goal_entries(given, problem.spec),
    )
    relabel = None if isinstance(strategy, NoHindsight) else problem.task.relabeller(hindsight)
    declared = augmentations(
        [*make_symmetries(given, problem.spec), *make_translations(given, problem.spec)]
    )
    found = [search.augment] if search else []
    return Sampler(
        relabel=relabel or Hindsight(NoHindsight()),
        score=problem.task.score,
        gamma=problem.gamma,
        n_step=given.n_step,
        priority_share=given.priority_share,
        symmetries=[*declared, *found],
    )
