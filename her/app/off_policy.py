"""From settings to an algorithm with a replay buffer."""

import math

from her.agents.cloning import FilteredCloning, OfflineCloning
from her.app.agents import make_agent
from her.app.knowledge import make_guide, make_symmetries, make_translations
from her.app.memory import make_buffer
from her.app.problem import Problem
from her.errors import HerError
from her.formats.datasets import read_dataset
from her.replay.buffer import EpisodeBuffer, row_type
from her.replay.goals import Hindsight
from her.replay.sampler import Sampler
from her.rollout.exploration import Exploration
from her.rollout.learner import EpisodeLearner
from her.tasks.recorded import under_task
from her.training.experience import Source, store
from her.training.off_policy import Cycle, Offline, OffPolicy


def make_offline(problem: Problem, dataset: str) -> Offline:
    given = problem.settings
    if given.demos or problem.spec.actions.classes:
        raise HerError("Offline training takes one dataset of continuous actions, and no demos.")
    source = _recorded(problem, dataset, given.batch_size)
    agent = make_agent(problem, OfflineCloning(given.bc_alpha))
    return Offline(agent, problem.task, [source], given.n_batches)


def make_off_policy(problem: Problem) -> OffPolicy:
    given, parallel = problem.settings, problem.parallel
    shown = math.ceil(given.demo_share * given.batch_size) if given.demos else 0
    sources = [Source(make_buffer(problem), _sampler(problem), given.batch_size - shown)]
    sources += [_recorded(problem, given.demos, shown)] if given.demos else []
    guide = make_guide(given, problem.spec)
    collector = problem.training_collector()
    agent = make_agent(problem, FilteredCloning(shown, given.demo_weight) if shown else None)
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
    learner = EpisodeLearner(collector, exploration, agent.actor.greedy, agent.behave)
    return OffPolicy(agent, problem.task, sources, learner, _cycle(problem))


def _recorded(problem: Problem, name: str, rows: int) -> Source:
    """A dataset under the run's task. Every rank holds all of it."""
    task, recorded = problem.task, read_dataset(name, problem.spec, problem.env)
    episodes = [part for i, whole in enumerate(recorded) for part in under_task(whole, task, i)]
    buffer = EpisodeBuffer(row_type(problem.spec), sum(len(episode) + 1 for episode in episodes))
    task.observe(episodes)
    store(episodes, task, buffer)
    return Source(buffer, _sampler(problem), rows)


def _cycle(problem: Problem) -> Cycle:
    """Many ranks collect so much per cycle that a fixed budget would allow too few updates."""
    given, n_batches = problem.settings, problem.settings.n_batches
    whole = problem.num_envs * problem.spec.horizon
    if given.discard_incomplete and (given.cycle_steps or whole) < whole:
        raise HerError(
            f"With discard_incomplete, a cycle must be able to finish its episodes. Set "
            f"cycle_steps={whole} or more."
        )
    if given.cycle_steps and given.max_steps_per_update and problem.parallel.size > 1:
        per_update = max(given.max_steps_per_update, given.cycle_steps / n_batches)
        needed = math.ceil(given.cycle_steps * problem.parallel.size / per_update)
        n_batches = max(n_batches, needed)
    return Cycle(given.cycle_steps, n_batches, given.overlap, given.discard_incomplete)


def _sampler(problem: Problem) -> Sampler:
    given = problem.settings
    hindsight = Hindsight(
        given.replay_strategy, given.replay_k, given.real_goal_share, given.goal_noise
    )
    relabel = None if given.replay_strategy == "none" else problem.task.relabeller(hindsight)
    return Sampler(
        relabel=relabel or Hindsight("none"),
        score=problem.task.score,
        gamma=problem.gamma,
        n_step=given.n_step,
        priority_share=given.priority_share,
        symmetries=[*make_symmetries(given, problem.spec), *make_translations(given, problem.spec)],
    )
