"""Defaults that fit what random play showed. They are stored as a new run's settings."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from her.agents.servo import Servo
from her.app.goal_checks import goal_is_an_object, why_off
from her.app.images import pixels_are_unrelated, sees_achieved_goal
from her.app.problem import Problem, with_new_task
from her.core import registry
from her.core.nested import Nested, dotted, is_under, nest
from her.probe.play import Play
from her.probe.tolerance import ignored_entries, success_radius
from her.settings.compose import checked, stack
from her.settings.schema import Settings
from her.tasks.goal import GoalTask

log = logging.getLogger(__name__)

STAYS = 0.05  # the share of random steps within the success radius, below which that is too small
FAR = 10  # the least distance to a far goal, in long random steps
WINDOW, SHORT_EPISODE = 50, 150  # decisions
PULL = 0.1  # see `_actions_are_targets`
HOW_TO_KEEP = "fit_defaults=false keeps the defaults."
NEED_A_CRITIC = ("agent", "gamma", "lookahead", "n_step", "polyak", "relative_goals", "encoder")
FINER_REWARD: Nested = {
    "task.dense_scale": "auto",
    "replay_k": 1,
    "real_goal_share": 0.3,
    "priority_share": 0.0,
}


class Fit(NamedTuple):
    reason: str
    values: Nested  # by dotted key


def fitted(problem: Problem) -> Problem:
    """A value that the user, a preset or a plug-in chose is kept."""
    given, parallel = problem.settings, problem.parallel
    if not given.fit_defaults or given.resume:
        return problem
    values, notes, keys = given.model_dump(mode="json"), list[str](), list[str]()
    for fit in parallel.broadcast(list(_fits(problem)) if parallel.rank == 0 else []):
        now = dotted(values)
        new = {k: v for k, v in fit.values.items() if k == "agent" or not _is_chosen(given, k)}
        new = {key: value for key, value in new.items() if now.get(key) != value}
        if new:
            words = " ".join(f"{key}={value}".replace(" ", "") for key, value in new.items())
            notes.append(f"{fit.reason} So this run has {words}. {HOW_TO_KEEP}")
            if "agent" in new:  # the former agent's settings go with it
                del values["agent"]
            values = stack([values, *(nest(key, value) for key, value in new.items())])
            keys += new
    if not notes:
        return problem
    settings = checked(values | {"fitted": keys})
    settings.typed.extend(given.typed)
    problem = replace(problem, settings=settings, fits=notes)
    return with_new_task(problem) if _fits_goals(problem) else problem


def _fits_goals(problem: Problem) -> bool:
    if problem.settings.task.name != "goal" or problem.spec.observations.goals_are_images:
        return False
    return bool(problem.goal_task) and not why_off(problem)


def _fits(problem: Problem) -> Iterator[Fit]:
    if problem.spec.observations.images:
        yield from _image_fits(problem)
    if _fits_goals(problem):
        yield from _goal_fits(problem)
    elif _is_a_baseline(problem) and any(_goal_fits(problem)):
        log.warning(
            "With hindsight, a run would change some defaults to suit this environment, and this "
            "one does not. To compare hindsight alone, give both runs fit_defaults=false."
        )


def _is_a_baseline(problem: Problem) -> bool:
    """Whether the user has turned hindsight off."""
    given = problem.settings
    is_off = given.replay_strategy.name == "none" or given.replay_k == 0
    has_points = bool(problem.goal_task) and not problem.spec.observations.goals_are_images
    return is_off and has_points and given.task.name == "goal"


def _image_fits(problem: Problem) -> Iterator[Fit]:
    values: Nested = {"batch_size": 64}
    if problem.settings.agent.name in registry.KINDS["agent"].built_in:
        values["agent.lr"] = 1e-3
    yield Fit("An image encoder makes each row of a batch costly.", values)
    if pixels_are_unrelated(problem):
        reason = "Neighbouring pixels change independently, as in a table of numbers."
        yield Fit(reason, {"image_encoder": "linear", "image_shift": 0})


def _goal_fits(problem: Problem) -> Iterator[Fit]:
    given, play, task = problem.settings, problem.play, problem.goal_task
    assert task
    if far := _far_goals(problem, task):
        yield far
    if given.dataset:
        return
    if task.profile.peaks and not task.profile.info and not problem.spec.actions.classes:
        if entries := ignored_entries(task.reward, play):
            reason = "compute_reward ignores some entries of the goal."
            yield Fit(reason, {"ignored_goal_entries": entries})
        elif _radius_is_too_small(task, play):
            reason = "Nearly every random step is longer than the radius of success"
            if not _actions_are_targets(play):
                yield Fit(f"{reason}.", FINER_REWARD | _small_penalty(given))
                return
            reason += ", and actions are targets that the robot soon reaches."
            if _may_use_servo(given, task, play) and not problem.spec.observations.images:
                yield Fit(reason, {"agent": "servo", **Servo.defaults})
            else:
                horizon = {} if _is_chosen(given, "lookahead") else {"gamma": 0.5}
                yield Fit(reason, FINER_REWARD | _small_penalty(given) | horizon)


def _far_goals(problem: Problem, task: GoalTask) -> Fit | None:
    """Where the goal is a place for the robot itself to go to, and that takes many steps."""
    given, play, spec = problem.settings, problem.play, problem.spec
    if spec.ag_width not in (2, 3) or goal_is_an_object(problem) or _actions_are_targets(play):
        return None
    if not sees_achieved_goal(problem):  # waypoints would need it
        return None
    stride = np.quantile(np.linalg.norm(play.steps.ag - play.before.ag, axis=1), 0.95)
    distance = np.linalg.norm(play.goals[: len(play.starts)] - play.starts, axis=1).mean()
    if distance < FAR * stride or not task.profile.peaks:
        return None
    reason = f"A goal is about {distance / stride:.0f} steps away, in a straight line."
    values: Nested = {"planner": "graph"}
    if given.dataset:
        return Fit(reason, values)
    values |= {"curriculum": "omega", "random_hold": int(np.clip(distance / stride / 10, 3, 15))}
    if given.planner == "none":  # the policy must then learn the whole way
        return Fit(reason, values)
    if given.replay_strategy.name == "future":
        values["replay_strategy.window"] = WINDOW
    starts_anywhere = play.starts.std(axis=0).mean() > spec.goal_spread / 2
    if starts_anywhere and spec.episode_length > SHORT_EPISODE * spec.action_repeat:
        values["env.train_path_length"] = SHORT_EPISODE * spec.action_repeat
    return Fit(reason, values)


def _radius_is_too_small(task: GoalTask, play: Play) -> bool:
    """A hindsight goal is then reached only by the step that made it, which teaches little."""
    if task.settings.sparse_at is not None or task.settings.dense_scale is not None:
        return False
    stays = task.reached(play.steps.ag, play.before.ag).mean()
    return stays < STAYS and success_radius(task.reward, play) is not None


def _actions_are_targets(play: Play) -> bool:
    """Whether a random step undoes over `PULL` of the achieved goal's offset from its mean.

    Where actions are speeds or forces, it drifts instead.
    """
    offset, change = play.before.ag - play.before.ag.mean(axis=0), play.steps.ag - play.before.ag
    return bool(-np.sum(offset * change) > PULL * np.sum(offset**2))


def _may_use_servo(given: Settings, task: GoalTask, play: Play) -> bool:
    """It reads no rewards, so there must be nothing to them but the distance."""
    if (
        given.agent.name != "auto"
        or given.demos
        or given.crashes
        or any(_is_chosen(given, k) for k in NEED_A_CRITIC)
    ):
        return False
    failed = play.steps.terminated & (play.steps.success != 1)
    return task.profile.agreement == 1 and not failed.any()


def _small_penalty(given: Settings) -> Nested:
    """The default penalty would outweigh the reward for the last bit of distance."""
    return {"agent.action_penalty": 0.01} if given.agent.name in ("auto", "ddpg", "td3") else {}


def _is_chosen(given: Settings, key: str) -> bool:
    if key in ("planner", "curriculum"):
        return given.model_dump()[key] != "auto"
    return any(is_under(other, key) for other in given.chosen if other != "agent.name")
