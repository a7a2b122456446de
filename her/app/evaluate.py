"""From a saved policy to the figures of a test."""

import contextlib
import itertools
import logging
import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from her.app import outcomes
from her.app.filming import film, show
from her.app.problem import FromPython, Problem
from her.app.saved import reopen
from her.core import sentences
from her.core.data import Act, Array, Episode, Observation, State
from her.core.errors import HerError
from her.core.imports import import_named_by_user
from her.core.needs import Need
from her.core.success import GOALS_REACHED, wilson_interval
from her.envs import rendering
from her.envs.robot_pool import RobotPool
from her.nn.actor import Actor
from her.nn.privileged import without_privileged
from her.policy import guarding_imports, load_actor, pretrained_path, read_policy
from her.probe.goal_wrappers import find_goal_change
from her.rollout.control import Record
from her.rollout.seeds import evaluation_seeds
from her.rollout.test_worker import successes, summarise
from her.settings.schema import EvaluateSettings
from her.system.devices import for_small_networks
from her.system.files import PICTURES, check_output
from her.tasks.chosen_goal import ChosenGoal

log = logging.getLogger(__name__)

ENVS = 10
TRIES = 10  # episodes that are filmed for each that is wanted, at most


def evaluate(
    given: EvaluateSettings,
    from_python: FromPython = FromPython(),  # noqa: B008
) -> State:
    if (given.run is None) == (given.pretrained is None):
        raise HerError("Say which policy to evaluate, with either run=DIR or pretrained=NAME.")
    if given.video_of != "first" and not given.video:
        raise HerError(f"video_of={given.video_of} needs a file. Add video={given.video_of}.mp4.")
    if given.figure:
        raise HerError("figure compares the jobs of a --multirun. For one, give map=FILE.png.")
    check_output("video", given.video, rendering.VIDEO_SUFFIXES)
    check_output("table", given.table, outcomes.TABLES)
    check_output("map", given.map, PICTURES)
    path = given.run or pretrained_path(str(given.pretrained))
    saved = read_policy(path, given.checkpoint)
    with contextlib.ExitStack() as resources:
        resources.enter_context(for_small_networks(threads=1))
        for name in (given.env.id, *(wrapper.name for wrapper in given.env.wrappers)):
            import_named_by_user(name)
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
        if given.map:
            problem.situation.require("map", [Need.GOALS, Need.POINT_GOALS])
        seeds, played = _seeds(problem, given), _with_goal(problem, given.goal)
        _check_readings(problem, given)
        if given.goal and (given.video or given.render):
            log.warning("The environment is not told of your goal, so it shows its own.")
        if given.video:  # an environment that cannot render is refused before it is played
            film(played, actor.greedy, seeds[:0])
        episodes = _play(played, actor, seeds, given)
        if given.goal:
            episodes, seeds = _undisturbed(episodes, seeds)
        _note_a_shorter_limit(episodes, given.env.max_path_length)
        figures = _figures(problem, episodes, seeds)
        figures["rows"] = outcomes.rows(problem, episodes, seeds)
        if given.table:
            outcomes.write_table(given.table, figures["rows"])
        if given.map:
            outcomes.write_map(given.map, problem, episodes)
        if given.video and _write_video(given.video, played, actor, episodes, seeds, given):
            figures["video"] = given.video
        return figures | given.model_dump(include={"table", "map"}, exclude_none=True)


def _play(problem: Problem, actor: Actor, seeds: Array, given: EvaluateSettings) -> list[Episode]:
    if given.render:
        return show(problem, actor.greedy, seeds)
    pool = problem.shared_pool(min(ENVS, len(seeds)))
    act = _misinformed(problem, actor, seeds) if given.shuffle_instructions else None
    collector = problem.test_collector(pool)
    episodes = collector.collect_episodes(act or (lambda seen, _: actor.greedy(seen)), seeds)
    return _without_help(episodes, pool) if isinstance(pool, RobotPool) else episodes


def _with_goal(problem: Problem, goal: list[float] | None) -> Problem:
    if goal is None:
        return problem
    needs = Need.GOALS, Need.POINT_GOALS, Need.PLACES, Need.GOAL_REWARD_ALONE, Need.ANY_GOAL
    problem.situation.require("goal", [*needs, Need.SINGLE_ENVIRONMENTS])
    task, width = problem.task.goal_task, problem.spec.ag_width
    assert task
    if len(goal) != width:
        raise HerError(
            f"goal has {len(goal)} numbers, and the environment's {width}. Give {width}."
        )
    if not (task.profile.sparse or task.inferred.estimates.arrivals or problem.placing):
        raise HerError(
            "goal cannot be judged: the reward is dense, and training saw no success from which to "
            "tell how near is enough. Give the goal to the environment, with env.reset_options."
        )
    return replace(problem, task=ChosenGoal(task, np.array(goal)))


def _check_readings(problem: Problem, given: EvaluateSettings) -> None:
    """Under a wrapper that changes the achieved goal, only the environment knows the true one."""
    is_read = (
        given.env.wrappers and problem.spec.ag_width and (given.goal or given.table or given.map)
    )
    if (
        is_read
        and not problem.play.is_real
        and (change := find_goal_change(problem.env, problem.spec))
    ):
        cause = f"{change.wrapper} changes the achieved goal"
        if given.goal:
            fix = "Give the goal to the environment, with env.reset_options."
            raise HerError(f"goal cannot be judged, since {cause}. {fix}")
        log.warning("%s, so places and distances are as the policy saw them.", cause)


def _undisturbed(episodes: list[Episode], seeds: Array) -> tuple[list[Episode], Array]:
    """Without those that ended at the environment's goal, on their way to the user's."""
    kept = np.array([not np.isnan(episode.success[-1]) for episode in episodes])
    cause = "met the environment's own goal, which ended them"
    if not kept.any():
        raise HerError(f"All episodes {cause}. Give your goal to it, with env.reset_options.")
    if not kept.all():
        log.warning("%d episodes %s. They are left out.", (~kept).sum(), cause)
    return list(itertools.compress(episodes, kept)), seeds[kept]


def _note_a_shorter_limit(episodes: list[Episode], limit: int | None) -> None:
    cut = [len(episode) for episode in episodes if not episode.terminated]
    if limit and cut and max(map(len, episodes)) < limit:
        log.warning("The environment itself ends episodes after %d steps, not %d.", max(cut), limit)


def _write_video(
    name: str,
    problem: Problem,
    actor: Actor,
    episodes: list[Episode],
    seeds: Array,
    given: EvaluateSettings,
) -> bool:
    """Episodes are played again. One that then ends otherwise is passed over."""

    def is_wanted(episode: Episode) -> bool:
        won = successes([episode])
        return bool(won is not None and won[0] == (given.video_of == "successes"))

    if given.video_of == "first":
        frames, fps = film(problem, actor.greedy, seeds[: given.video_episodes])
    else:
        chosen = np.array([is_wanted(episode) for episode in episodes])
        # Where seeds do not repeat, any other may end in the wanted way just as well.
        others = seeds[~chosen] if chosen.any() and not problem.play.is_seeded else seeds[:0]
        tried = np.append(seeds[chosen], others)[: TRIES * given.video_episodes]
        frames, fps = film(problem, actor.greedy, tried, 0, is_wanted, given.video_episodes)
        if not frames:
            why = "did not repeat" if chosen.any() else "did not occur"
            log.warning("%s %s, so %s is not written.", given.video_of.capitalize(), why, name)
            return False
    rendering.write_video(Path(name).expanduser(), frames, fps)
    return True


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
        **{name: value for name, value in means.items() if name.startswith("info")},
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
