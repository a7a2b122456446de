"""Whether a run relabels goals, and whether that can help."""

from dataclasses import replace

import numpy as np

from her.app import goal_mapping
from her.app.problem import Problem
from her.core.data import Array, Observation
from her.core.needs import HINDSIGHT, Need
from her.discovery import movement
from her.envs.spaces import Keys
from her.probe.goal_wrappers import wrapper_that_hides_goals

SEARCH_EPISODES, SEARCH_STEPS = 200, 20_000  # the most to play in search of a moving goal
MAPPED_STEPS = 1000  # fewer, since mapping the goals took play with held actions already


def why_off(problem: Problem) -> str | None:
    """The reason that nothing is relabelled, or None if hindsight is on."""
    run = problem.situation
    has_no_goals = run.has(Need.GOAL_REWARD) and run.why_not(Need.GOALS)
    return has_no_goals or run.why_not(*HINDSIGHT) or problem.task.without_hindsight


def unused_goals(problem: Problem) -> str | None:
    """If an environment seems to have goals that are not in the form needed, what to do."""
    env = problem.env
    if not problem.situation.has(Need.GOAL_REWARD_ALONE) or problem.spec.ag_width:
        return None
    if problem.settings.is_chosen("env.goal"):  # the user has turned it off
        return None
    add_keys = "Say where they lie, as in 'env.goal={achieved:[0,1],desired:[2,3],radius:0.1}'."
    if wrapper := wrapper_that_hides_goals(env, Keys()):
        return f"the wrapper {wrapper} removes the goals from the observation. Leave it out."
    shapes = {entry.name: entry.shape for entry in problem.spec.observations.o}
    goal, achieved = problem.settings.env.goal_key, problem.settings.env.achieved_key
    if goal in shapes and achieved in shapes:
        return (
            f"'{goal}' has shape {shapes[goal]} and '{achieved}' has {shapes[achieved]}, so one "
            "cannot stand in for the other. The policy sees both, and learns the reward of step."
        )
    for entry in problem.spec.observations.o:
        if "goal" in entry.name.lower():
            return (
                f"the observation has '{entry.name}', but no 'desired_goal' and 'achieved_goal'. "
                "Name the two with env.goal_key and env.achieved_key, or map them with env.goal."
            )
    for key in (*problem.play.reset_keys, *map(str, problem.play.infos[0])):
        if key.lower().endswith("goal"):
            mapping = f"'env.goal={{achieved:[0,1],desired:info.{key},radius:1}}'"
            fix = f"Name the achieved goal and the radius of success, as in {mapping}."
            fix = fix if key in problem.play.reset_keys else f"Give it in reset's info too. {fix}"
            return f"the goal is in info['{key}'], where the policy cannot see it. {fix}"
    if env.has_wrapper_attr("compute_reward"):
        return f"the environment has a compute_reward, but its observation has no goals. {add_keys}"
    return None


def suggested_goals(problem: Problem) -> str | None:
    """A mapping for `env.goal` that the run does not take by itself. The search takes some time."""
    env, spec, given = problem.env, problem.spec, problem.settings
    if spec.ag_width or given.is_chosen("env.goal"):
        return None
    if goal_mapping.why_no_search(env, spec, given, problem.task):
        return None
    return goal_mapping.suggestion(env, spec, given.env)


def goals_differ_in_form(problem: Problem) -> bool:
    """Whether desired goals break a linear relation that holds among the achieved goals' entries.

    Entries that random play left constant say nothing: a better policy may move them.
    """
    if not (goals := problem.situation.facts.goals):
        return False
    achieved = np.unique(problem.play.steps.ag, axis=0)
    varying = achieved.std(axis=0) > goals.least_move
    achieved, real = achieved[:, varying], problem.play.goals[:, varying]
    episodes = len(np.unique(problem.play.episode))
    if not varying.any() or len(achieved) < max(2 * achieved.shape[1], 2 * episodes):
        return False
    centre = achieved.mean(axis=0)
    _, sizes, directions = np.linalg.svd(achieved - centre, full_matrices=False)
    outside = (real - centre) @ directions[sizes < 1e-9 * sizes[0]].T
    return bool((np.linalg.norm(outside, axis=1) > 0.1 * problem.spec.goal_spread).mean() > 0.9)


def moved(problem: Problem, before: Array, after: Array) -> Array:
    """Which achieved goals have moved. Any change of an image counts."""
    goals = problem.situation.facts.goals
    return movement.moved(before, after, np.array(goals.least_move if goals else 0))


def moving_episodes(problem: Problem) -> tuple[int, int]:
    """In how many random episodes the achieved goal moved, and how many were played.

    If the probe saw no movement, whole episodes follow, with actions held as in training's warm-up.
    """
    play, spec = problem.play, problem.spec
    moving = len(set(play.episode[moved(problem, play.before.ag, play.steps.ag)]))
    played, steps = len(set(play.episode)), 0
    if moving:
        return moving, played
    rng = np.random.default_rng(0)
    held = spec.actions.random(rng, 1)

    def act(seen: Observation, slots: Array) -> Array:
        if rng.random() < 1 / problem.settings.random_hold:
            held[:] = spec.actions.random(rng, 1)
        return held

    max_steps = MAPPED_STEPS if spec.goal_map else SEARCH_STEPS
    problem = replace(problem, spec=problem.training_spec)
    collector, played = problem.collector(problem.pool(1, workers=0), rng), 0
    while played < SEARCH_EPISODES and steps < max_steps and moving < 10:
        (episode,) = collector.collect_episodes(act, 1)
        moving += bool(moved(problem, episode.ag[:-1], episode.ag[1:]).any())
        played, steps = played + 1, steps + len(episode)
    return moving, played
