"""From a saved policy to the figures of a test."""

import contextlib
import logging
import math
from collections import defaultdict
from pathlib import Path

import numpy as np

from her.app.filming import film, show
from her.app.problem import FromPython, Problem
from her.app.saved import reopen
from her.core import sentences
from her.core.data import Act, Array, Episode, Observation, State
from her.core.errors import HerError
from her.core.imports import import_named_by_user
from her.core.success import GOALS_REACHED, wilson_interval
from her.envs import rendering
from her.envs.robot_pool import RobotPool
from her.nn.actor import Actor
from her.nn.privileged import without_privileged
from her.policy import guarding_imports, load_actor, pretrained_path, read_policy
from her.rollout.control import Record
from her.rollout.seeds import evaluation_seeds
from her.rollout.test_worker import summarise
from her.settings.schema import EvaluateSettings
from her.system.devices import for_small_networks

log = logging.getLogger(__name__)

ENVS = 10


def evaluate(
    given: EvaluateSettings,
    from_python: FromPython = FromPython(),  # noqa: B008
) -> State:
    if (given.run is None) == (given.pretrained is None):
        raise HerError("Say which policy to evaluate, with either run=DIR or pretrained=NAME.")
    if given.video:
        rendering.check_video_path(Path(given.video))
    path = given.run or pretrained_path(str(given.pretrained))
    saved = read_policy(path, given.checkpoint)
    with contextlib.ExitStack() as resources:
        resources.enter_context(for_small_networks(threads=1))
        import_named_by_user(given.env.id)
        resources.enter_context(guarding_imports(saved, path, given.trust))
        actor = load_actor(saved, given.member)
        if given.env.id or given.env.kwargs:  # that environment may lack the privileged entries
            actor = without_privileged(actor)
        if given.planner == "none":
            actor.waypoints = None
        elif actor.waypoints and (given.env.id or given.env.kwargs):
            log.warning(
                "The policy's waypoints are for the layout that it was trained in. If this one "
                "differs, add planner=none."
            )
        problem = reopen(saved, actor, resources, given.env, from_python, for_tests=True)
        seeds = _seeds(problem, given)
        if given.video:
            frames, fps = film(problem, actor.greedy, seeds[: given.video_episodes])
            rendering.write_video(Path(given.video).expanduser(), frames, fps)
        if given.render:
            episodes = show(problem, actor.greedy, seeds)
        else:
            pool = problem.shared_pool(min(ENVS, len(seeds)))
            act = _misinformed(problem, actor, seeds) if given.shuffle_instructions else None
            collector = problem.test_collector(pool)
            episodes = collector.collect_episodes(
                act or (lambda seen, _: actor.greedy(seen)), seeds
            )
            if isinstance(pool, RobotPool):
                episodes = _without_help(episodes, pool)
        return _figures(problem, episodes, seeds) | ({"video": given.video} if given.video else {})


def _without_help(episodes: list[Episode], robot: RobotPool) -> list[Episode]:
    if count := sum(map(any, robot.helped)):
        log.warning("A person helped in %d episodes, which count as failures.", count)
    pairs = zip(episodes, robot.helped, strict=True)
    return [Record(episode, np.array(helped)).as_tested for episode, helped in pairs]


def _seeds(problem: Problem, given: EvaluateSettings) -> Array:
    """A seed's remainder chooses the skill, so consecutive seeds show them all in turn."""
    skills = problem.spec.task_goal_width if problem.spec.has_skills else 0
    if given.skill != "all" and given.skill >= skills:
        fix = f"Choose 0 to {skills - 1}, or all." if skills else "Leave skill out."
        raise HerError(f"The policy has no skill {given.skill}. {fix}")
    seeds = evaluation_seeds(given.seed, given.episodes)
    if not skills:
        return seeds
    first, count = seeds[0] - seeds[0] % skills, np.arange(given.episodes)
    return first + (count if given.skill == "all" else count * skills + given.skill)


def _misinformed(problem: Problem, actor: Actor, seeds: Array) -> Act:
    """A control: the policy is told another episode's instruction, and judged by its own."""
    if not problem.spec.vocabulary:
        raise HerError("Only a policy of task=language has instructions. Leave the shuffling out.")
    pool, slot = problem.pool(1, workers=0), np.array([0])
    others = np.vstack([pool.reset(slot, seed[None] + len(seeds)).g for seed in seeds[:ENVS]])

    def act(seen: Observation, slots: Array) -> Array:
        return actor.greedy(seen._replace(g=others[slots]))

    return act


def _figures(problem: Problem, episodes: list[Episode], seeds: Array) -> State:
    means = summarise(episodes)
    rate = None if math.isnan(means["success_rate"]) else means["success_rate"]
    figures: State = {
        "success_rate": rate,
        "success_interval": None if rate is None else wilson_interval(rate, len(episodes)),
        "any_step_success_rate": None if rate is None else means["any_step_success_rate"],
        "mean_return": means["return"],
        "mean_env_return": means["env_return"],
        "mean_length": means["length"],
        "episodes": len(episodes),
        **problem.task.assess(episodes),
    }
    if GOALS_REACHED in means:
        figures[GOALS_REACHED] = means[GOALS_REACHED]
    if words := problem.spec.vocabulary:
        told = [sentences.decode(episode.g[0], words) for episode in episodes]
        figures["instructions"] = _by_group(told, episodes)
    env = problem.env
    if tasks := env.has_wrapper_attr("goal_tasks") and env.get_wrapper_attr("goal_tasks"):
        figures["tasks"] = _by_group([f"task {seed % tasks + 1}" for seed in seeds], episodes)
    return figures


def _by_group(names: list[str], episodes: list[Episode]) -> State:
    groups = defaultdict(list)
    for name, episode in zip(names, episodes, strict=True):
        groups[name].append(episode)
    return {
        name: {key: summarise(group)[key] for key in ("success_rate", "episodes")}
        for name, group in sorted(groups.items())
    }
