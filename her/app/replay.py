"""From settings to an algorithm with a replay buffer."""

import functools
import logging
import math
import timeit
from dataclasses import replace

import numpy as np

from her.agents.base import Agent, AgentContext
from her.agents.cloning import Cloning, FilteredCloning, OfflineCloning
from her.app.agents import make_context, values
from her.app.far_goals import make_curriculum_goals, make_planner
from her.app.knowledge import (
    ignored_goal_entries,
    make_guide,
    make_symmetries,
    make_translations,
)
from her.app.made_up import made_up_buffer
from her.app.memory import make_buffer
from her.app.problem import AlgorithmMaker, Problem
from her.app.recorded import recorded_episodes
from her.app.robot import make_on_the_clock
from her.app.search import make_search
from her.core import registry
from her.core.components import Choice, Component
from her.core.data import Episode, Episodes
from her.core.errors import HerError
from her.core.needs import Need
from her.discovery.search import FIRST, Search
from her.probe.autos import STEPS_PER_CYCLE
from her.replay.augmentation import Augmentation
from her.replay.buffer import EpisodeBuffer, row_type
from her.replay.goals import Hindsight
from her.replay.sampler import Sampler
from her.replay.strategies import GoalStrategy, NoHindsight, SampledSteps
from her.rollout.exploration import Exploration
from her.rollout.learner import EpisodeLearner
from her.rollout.lifting import Lifting
from her.system import torch_rng
from her.training.ageing import Ageing
from her.training.algorithm import Algorithm
from her.training.contract import dry_run, made_up_batch, spare, try_out
from her.training.experience import Source, store
from her.training.fine_tuning import FineTuning
from her.training.imagination import Imagination
from her.training.off_policy import Cycle, Offline, OffPolicy
from her.training.updater import Updater

log = logging.getLogger(__name__)

WITH_SAMPLING = 1.4  # an update with its sampling and acting takes this many times as long
STORED_AT_ONCE = 64  # episodes of a dataset


class ReplayMaker(AlgorithmMaker):
    def make(self, problem: Problem) -> Algorithm:
        _check_action_repeat(problem)
        dataset = problem.settings.dataset
        return make_offline(problem, dataset) if dataset else make_off_policy(problem)


def make_offline(problem: Problem, dataset: str) -> Offline:
    given, learned, search = problem.settings, problem.learned, make_search(problem)
    strategy, episodes = _strategy(learned), recorded_episodes(problem, dataset)
    updater = _updater(problem, OfflineCloning(given.bc_alpha))
    buffer = _filled(problem, episodes)
    sources = _sources(learned, updater.agent, buffer, strategy, int(given.batch_size), search)
    if planner := make_planner(problem, updater.policy):
        planner.plan_from(episodes)
    cycle = Cycle(None, int(given.n_batches), given.sample_rows)
    return Offline(updater, learned.task, sources, cycle, {"strategy": strategy}, planner, search)


def make_off_policy(problem: Problem) -> OffPolicy:
    given, parallel, learned = problem.settings, problem.parallel, problem.learned
    strategy = _strategy(learned)
    batch_size, buffer, search = int(given.batch_size), make_buffer(problem), make_search(problem)
    shown = math.ceil(given.demo_share * batch_size) if given.demos else 0
    updater = _updater(problem, FilteredCloning(shown, given.demo_weight) if shown else None)
    sources = _sources(learned, updater.agent, buffer, strategy, batch_size - shown, search)
    if given.demos:
        demos = _filled(problem, recorded_episodes(problem, given.demos))
        sources.append(Source(demos, sources[0].sampler, shown))
    guide = make_guide(given, problem.spec)
    cycle = _cycle(problem)
    exploration = Exploration(
        problem.spec.actions,
        problem.num_envs,
        problem.rng("exploration"),
        noise_eps=given.noise_eps,
        random_eps=given.random_eps,
        random_hold=given.random_hold,
        warmup_steps=parallel.share(given.warmup_steps) // problem.spec.action_repeat,
        guide=guide,
    )
    agent, plug_ins = updater.agent, dict[str, Component](strategy=strategy)
    if given.init_from:
        supports = FineTuning(agent.actor, functools.partial(values, agent))
        plug_ins["fine_tuning"] = updater.fine_tuning = supports
    goal_task, goal_facts = problem.task.goal_task, problem.situation.facts.goals
    if given.model is True and goal_task and goal_facts:
        if problem.stored.buffer_size != "auto" and buffer.capacity * parallel.size < FIRST:
            raise HerError(f"model=true needs a buffer of {FIRST:,} steps. Raise buffer_size.")
        plug_ins["imagination"] = Imagination(agent, goal_task, goal_facts.scale)
    if given.env.real:
        return make_on_the_clock(problem, updater, sources, exploration, cycle, plug_ins, search)
    collector = problem.training_collector(_local_envs(problem, agent.context, cycle))
    if goals := make_curriculum_goals(problem, agent, buffer):
        plug_ins["curriculum"] = goals.curriculum
    if planner := make_planner(problem, updater.policy):
        plug_ins["planner"] = planner
    steer = functools.partial(search.steer, rng=problem.rng("exploration")) if search else None
    learner = EpisodeLearner(
        collector,
        exploration,
        agent.behave,
        curriculum=goals,
        planner=planner,
        steer=steer,
        views=updater.policy.views,
        lifting=_lifting(problem),
    )
    task, ageing = problem.task, None
    if task.goal_task:
        inferred = task.goal_task.inferred
        ageing = Ageing(problem.age, collector.pool, problem.env, inferred, problem.play, parallel)
    return OffPolicy(
        updater, learned.task, sources, learner, cycle, plug_ins, planner, search, ageing
    )


def _lifting(problem: Problem) -> Lifting | None:
    """It is a kind of guide."""
    objects = problem.spec.objects
    if not (objects and objects.are_lifted and problem.settings.guide == "auto"):
        return None
    return Lifting(objects, problem.num_envs, problem.rng("exploration"))


def _check_action_repeat(problem: Problem) -> None:
    spec, task = problem.spec, problem.task.goal_task
    if spec.action_repeat == 1:
        return
    if spec.action_repeat > spec.horizon:
        raise HerError(f"env.action_repeat exceeds an episode's {spec.horizon} steps. Lower it.")
    if task and task.profile.info and problem.parallel.rank == 0:
        log.warning(
            "compute_reward reads info, and with env.action_repeat it gets only that of the last "
            "step for which an action is held."
        )


def _updater(problem: Problem, cloning: Cloning | None) -> Updater:
    choice, context = (
        problem.settings.agent,
        replace(make_context(problem.learned), cloning=cloning),
    )
    make = functools.partial(registry.build, "agent", choice)
    if not registry.is_built_in(registry.find("agent", choice.name)):
        try_out(make, context)
    given = problem.settings
    updater = Updater(make(context), given.polyak, given.policy_average, given.lr_halves_at)
    if problem.placing:  # the agent knows only views, and its policy takes whole observations
        updater.policy.spec, updater.policy.views = problem.spec, problem.placing.views
    return updater


def _local_envs(problem: Problem, context: AgentContext, cycle: Cycle) -> int:
    """How many environments to step between updates, so that no core waits long for another.

    It rests on timings, and no result depends on it. Workers that the user asked for get them all.
    """
    given, count = problem.settings, problem.num_envs
    if problem.stored.env.workers != "auto" or not problem.workers:
        return 0
    learning = 0.0  # seconds per environment step, while the worker steps
    if problem.spec.observations.images:  # updates take far longer than those timed below
        return 0
    if cycle.overlap and cycle.steps:
        with torch_rng.forked():
            updater = Updater(registry.build("agent", given.agent, spare(context)), given.polyak)
            batches = made_up_batch(context, 2 * int(given.batch_size))
            pair = min(timeit.repeat(lambda: updater.run(batches, 2), number=1, repeat=3))
        learning = WITH_SAMPLING * pair / 2 * cycle.n_batches / cycle.steps
    step = problem.play.step_seconds
    return min(range(count), key=lambda n: max(count * learning + n * step, (count - n) * step))


def _sources(
    problem: Problem,
    agent: Agent,
    buffer: EpisodeBuffer,
    strategy: GoalStrategy,
    rows: int,
    search: Search | None = None,
) -> list[Source]:
    """An agent may ask for other goals in the second half of each batch."""
    given, sampler = problem.settings, _sampler(problem, strategy, search)
    if not agent.actor_strategy:
        return [Source(buffer, sampler, rows)]
    if given.demos:
        raise HerError(f"agent={given.agent.name} takes no demos. Give them as dataset=.")
    other = registry.build("goal_strategy", Choice.model_validate(agent.actor_strategy))
    for_actor = (
        sampler if not problem.situation.has(Need.NEW_GOALS) else _sampler(problem, other, search)
    )
    return [Source(buffer, half, math.ceil(rows / 2)) for half in (sampler, for_actor)]


def _filled(problem: Problem, episodes: list[Episode]) -> EpisodeBuffer:
    """Every rank holds all of a dataset."""
    task, spec = problem.placing or problem.task, problem.spec.for_networks
    rows = problem.spec.views_per_step * sum(len(episode) + 1 for episode in episodes)
    buffer = EpisodeBuffer(row_type(spec), rows, spec.observations)
    task.observe_all(episodes)
    for start in range(0, len(episodes), STORED_AT_ONCE):
        batch = Episodes.stack(episodes[start : start + STORED_AT_ONCE])
        store(batch, task, buffer, problem.spec.action_repeat)
    return buffer


def _cycle(problem: Problem) -> Cycle:
    given, ranks = problem.settings, problem.parallel.size
    steps, n_batches = given.cycle_steps and int(given.cycle_steps), int(given.n_batches)
    if problem.stored.cycle_steps == "auto":  # each rank takes a step, however many there are
        n_batches = math.ceil(n_batches * max(1, ranks / STEPS_PER_CYCLE))
    whole = problem.num_envs * problem.training_spec.episode_length
    if given.discard_incomplete and min(problem.parallel.gather(steps or whole)) < whole:
        raise HerError(
            f"With discard_incomplete, a cycle must be able to finish its episodes. Set "
            f"cycle_steps={whole} or more."
        )
    return Cycle(steps, n_batches, given.sample_rows, bool(given.overlap), given.discard_incomplete)


def _strategy(problem: Problem) -> GoalStrategy:
    choice = problem.settings.replay_strategy
    if not registry.is_built_in(registry.find("goal_strategy", choice.name)):
        buffer, rng = made_up_buffer(problem), np.random.default_rng(0)
        positions = np.arange(len(buffer))
        steps = SampledSteps(buffer, positions, positions, len(buffer) - positions)
        with dry_run(f"{choice.name}.choose(steps, rng)"):
            registry.build("goal_strategy", choice).positions(steps, rng)
    return registry.build("goal_strategy", choice)


def _sampler(problem: Problem, strategy: GoalStrategy, search: Search | None = None) -> Sampler:
    given = problem.settings
    hindsight = Hindsight(
        strategy,
        given.replay_k,
        given.real_goal_share,
        given.goal_noise,
        ignored_goal_entries(given, problem.spec),
    )
    relabel = problem.task.relabeller(hindsight) if Need.NEW_GOALS in strategy.provides else None
    run, spec = problem.situation, problem.spec
    declared = Augmentation(
        [*make_symmetries(run, spec), *make_translations(run, spec)],
        (spec.o_width, spec.ag_width, spec.actions.width),
    )
    found = [search.augment] if search else []
    return Sampler(
        relabel=relabel or Hindsight(NoHindsight()),
        score=problem.task.score,
        gamma=problem.gamma,
        n_step=given.n_step,
        priority_share=given.priority_share,
        symmetries=[declared, *found],
        spec=problem.spec,
    )
