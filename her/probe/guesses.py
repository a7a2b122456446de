"""Rules that change defaults to suit what random play showed. `fit_defaults=false` skips them."""

import math
from collections.abc import Callable

import numpy as np

from her.core import registry
from her.core.components import is_auto
from her.core.needs import Need
from her.core.nested import Nested
from her.probe.autos import N_BATCHES
from her.probe.decision import Basis, Decision
from her.probe.facts import GoalFacts
from her.probe.situation import Situation
from her.settings.schema import FOR_A_MODEL

RELATED_PIXELS = 0.1  # the least correlation between the changes of neighbours in a picture
SELDOM_STAYS = 0.05  # the success radius is too small if fewer of the random steps stay inside it
FAR = 10  # the least distance to a far goal, in long random steps
WINDOW, SHORT_EPISODE = 50, 150  # decisions
MAX_REPEAT = 4
DETOURS = 3  # a training episode lasts this many times the steps of a straight way to its goal
CRITIC_SETTINGS = ("agent", "gamma", "lookahead", "n_step", "polyak", "relative_goals", "encoder")
FINER_REWARD: Nested = {
    "task.dense_scale": "auto",
    "replay_k": 1,
    "real_goal_share": 0.3,
    "priority_share": 0.0,
}
SMALL_PENALTY = {"agent.action_penalty": 0.01}  # the default outweighs the last bit of distance
FOR_GOALS = Need.GOAL_REWARD_ALONE, Need.REPLAY, Need.NEW_GOALS, Need.REPLAY_K, Need.ONE_OBJECT


def _guess(
    reason: str, values: Nested, on_trial: str | None = None, fallback: Nested | None = None
) -> Decision:
    """`her/training/trials.py` has the evidence that refutes each key that is `on_trial`."""
    return Decision(values, reason, Basis.GUESS, on_trial, fallback or {})


def costly_images(run: Situation) -> Decision | None:
    reason = "An image encoder makes each row of a batch costly."
    return _guess(reason, {"batch_size": 64, "agent.lr": 1e-3}) if run.has(Need.IMAGES) else None


def unrelated_pixels(run: Situation) -> Decision | None:
    if run.facts.pixel_correlation >= RELATED_PIXELS:
        return None
    reason = "Neighbouring pixels change independently, as in a table of numbers."
    return _guess(reason, {"image_encoder": "linear", "image_shift": 0})


def fine_control(run: Situation) -> Decision | None:
    """Short steps make a long way, and differ too little for a critic to rank their actions."""
    given, mapped, goals = run.settings, run.facts.mapped, _mapped_goals(run)
    if not (mapped and goals and mapped.stride and is_auto(given.env.action_repeat)):
        return None
    steps = goals.largest_radius / mapped.stride
    repeat = min(round(steps), MAX_REPEAT, run.facts.episode_length // WINDOW)
    if repeat < 2 or given.env.max_action_change or not run.has(Need.NO_RECORDINGS):
        return None
    reason = f"It takes {steps:.0f} long steps to move by the radius of success."
    values: Nested = {"env.action_repeat": repeat, "n_batches": N_BATCHES}
    return _guess(reason, values, "env.action_repeat")


def long_episodes(run: Situation) -> Decision | None:
    """Shorter episodes give more starts and goals. Tests play whole ones, so they get rarer."""
    mapped, goals, length = run.facts.mapped, _mapped_goals(run), run.facts.episode_length
    if not (mapped and goals and mapped.stride):
        return None
    steps = goals.distance / mapped.stride
    cut = max(SHORT_EPISODE, WINDOW * math.ceil(DETOURS * steps / WINDOW))
    if cut > length / 2:
        return None
    reason = f"A goal is about {steps:.0f} steps away, and an episode has {length:,}."
    values = {"env.train_path_length": cut, "n_cycles": min(length // 5, 100)}
    return _guess(reason, values, "env.train_path_length")


def goals_off_the_floor(run: Situation) -> Decision | None:
    """Hindsight then replays only goals on the floor, and desired goals teach nothing."""
    mapped, goals = run.facts.mapped, _mapped_goals(run)
    if not (mapped and goals and goals.is_object and mapped.leave_the_floor):
        return None
    reason = "Goals lie where the object has never been, as in the air."
    return _guess(reason, {"curriculum": "clipped"}, "curriculum")


def _mapped_goals(run: Situation) -> GoalFacts | None:
    return _goals_with_plain_reward(run) if run.facts.mapped else None


def far_goals(run: Situation) -> Decision | None:
    """Where the goal is a place for the robot itself to go to, and that takes many steps."""
    given, goals = run.settings, run.facts.goals
    if not (goals and run.has(*FOR_GOALS, Need.SEES_ACHIEVED) and run.facts.goal_width in (2, 3)):
        return None
    if (
        goals.is_object
        or goals.actions_are_targets
        or not (goals.reward_peaks and run.has(Need.PLACES))
    ):
        return None
    held = given.env.repeat if "env.action_repeat" in given.fitted and run.facts.mapped else 1
    if (steps := goals.distance / goals.stride / held) < FAR:
        return None
    if goals.layout_changes and steps < WINDOW:  # one map would mislead, and hindsight gets there
        return None
    reason = f"A goal is about {steps:.0f} steps away, in a straight line."
    values: Nested = {"planner": "graph"}
    if given.dataset:
        return _guess(reason, values, "planner")
    values |= {"curriculum": "omega", "random_hold": int(np.clip(steps / 10, 3, 15))}
    if given.planner == "none":  # the policy must then learn the whole way
        return _guess(reason, values)
    if "window" in given.replay_strategy.given:
        values["replay_strategy.window"] = WINDOW
    short = SHORT_EPISODE * given.env.repeat
    if goals.starts_anywhere and run.facts.episode_length > short:
        values["env.train_path_length"] = short
    return _guess(reason, values, "planner")


def ignored_entries(run: Situation) -> Decision | None:
    if not ((goals := _goals_with_plain_reward(run)) and goals.ignored_entries):
        return None
    reason = "compute_reward ignores some entries of the goal."
    return _guess(reason, {"ignored_goal_entries": goals.ignored_entries}, "ignored_goal_entries")


def small_radius(run: Situation) -> Decision | None:
    """A hindsight goal is then reached only by the step that made it, which teaches little."""
    given, goals = run.settings, _goals_with_plain_reward(run)
    if not goals or goals.ignored_entries or goals.success_radius is None:
        return None
    is_replaced = any(run.value(f"task.{key}") is not None for key in ("sparse_at", "dense_scale"))
    if is_replaced or goals.stays_in_radius >= SELDOM_STAYS:
        return None
    reason = "Nearly every random step is longer than the radius of success"
    values = FINER_REWARD | (SMALL_PENALTY if run.has(Need.CRITIC) else {})
    if goals.actions_act_at_once and _may_use_servo(run, goals):
        servo = {"agent": "servo", **registry.find("agent", "servo").defaults}
        return _guess(f"{reason}, and actions act at once.", servo, "agent", fallback=values)
    if not (goals.actions_are_targets and goals.actions_act_at_once):
        return _guess(f"{reason}.", values)
    reason += ", and actions are targets that the robot soon reaches."
    short_sighted = {} if given.is_chosen("lookahead") else {"gamma": 0.5}
    return _guess(reason, values | short_sighted, "gamma", fallback=values)


def slow_steps(run: Situation) -> Decision | None:
    """The model has been seen to save steps where an object is to be moved."""
    needs = *FOR_A_MODEL, Need.OBJECT, Need.SINGLE_ENVIRONMENTS
    if not (run.machine.steps_are_slow and run.has(*needs)):
        return None
    if not (run.facts.goals and run.facts.goals.reward_is_only_distance):
        return None
    reason = "A step takes long enough that imagined ones are worth their time."
    return _guess(reason, {"model": True}, "model")


def lifted_objects(run: Situation) -> Decision | None:
    if run.has(Need.ONE_OBJECT) or not run.facts.lifts_objects:
        return None
    reason = "Objects are to be lifted, and a fast gripper flings them."
    return _guess(reason, {"agent.action_penalty": 1.0})


def _goals_with_plain_reward(run: Situation) -> GoalFacts | None:
    """The facts of goals whose reward peaks at the goal and depends on nothing else."""
    goals = run.facts.goals
    if not (goals and run.has(*FOR_GOALS, Need.ONLINE, Need.CONTINUOUS)):
        return None
    return goals if goals.reward_peaks and not goals.reward_reads_info else None


def _may_use_servo(run: Situation, goals: GoalFacts) -> bool:
    """A servo reads no rewards, so they must hold nothing but the distance."""
    given, servo = run.settings, registry.find("agent", "servo")
    return (
        is_auto(given.agent)
        and not run.source_had_critic  # a servo would overwrite what that has taught
        and run.has(*servo.needs, Need.NO_ENCODER, Need.UNCHANGED_REWARD)
        and goals.reward_is_only_distance
        and not given.crashes
        and given.planner != "graph"
        and not any(map(given.is_chosen, CRITIC_SETTINGS))
    )


FOR_GOAL_TASKS: list[Callable[[Situation], Decision | None]] = [
    fine_control,
    long_episodes,
    goals_off_the_floor,
    far_goals,
    ignored_entries,
    small_radius,
    slow_steps,
    lifted_objects,
]
RULES = [costly_images, unrelated_pixels, *FOR_GOAL_TASKS]
