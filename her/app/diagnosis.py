"""What the figures of a finished run suggest."""

import math

import numpy as np

from her.app.goal_checks import moved, unused_goals
from her.app.problem import Problem
from her.app.what_it_saw import LEARNED, what_it_saw
from her.core.data import Array, Episode, Metrics
from her.core.success import GOALS_REACHED
from her.probe.estimates import DISAGREEMENT
from her.probe.radius import RadiusCheck
from her.replay.buffer import EpisodeBuffer
from her.training.algorithm import Algorithm

SAMPLE = 1000  # steps from the buffer
FEW_EPISODES = 10  # fewer show nothing


def diagnose(
    problem: Problem, algorithm: Algorithm, history: list[Metrics], tested: list[Episode]
) -> list[str]:
    """Notes for the user, on rank 0, from the rows of progress.csv and the last test's episodes."""
    if not algorithm.updates:
        return ["Nothing was learned, as updates wait for whole episodes. Raise steps."]
    if not history:
        return []
    last, task, buffer = history[-1], problem.task.goal_task, algorithm.buffer
    notes = [_which_success(last), _cut_episodes(problem, last)]
    if task and task.inferred.estimates.drifted:
        notes.append(DISAGREEMENT)
    if task and (check := task.radius_check):
        notes.append(_misfit_of_mapping(check))
    if not last.get("test/any_step_success_rate", math.nan) >= LEARNED:
        notes.append(_diverged(problem, buffer, history))
        if task and buffer and not problem.spec.objects:
            notes.append(_unhelpful_goals(problem, buffer))
        if reason := unused_goals(problem):
            notes.append(f"Hindsight was off: {reason}")
    notes.append(what_it_saw(problem, algorithm, tested, history))
    return [note for note in notes if note]


def _which_success(last: Metrics) -> str | None:
    at_end = last.get("test/success_rate", math.nan)
    ever = last.get("test/any_step_success_rate", math.nan)
    figures = f"{ever:.0%} of test episodes succeeded at some step, and {at_end:.0%} at their last."
    if f"test/{GOALS_REACHED}" in last:
        return f"{figures} A goal that is reached is replaced here, so the first figure counts."
    if ever >= LEARNED and ever - at_end > 0.25:
        return (
            f"{figures} Read test/success_rate if the task is to stay at the goal, and "
            "test/any_step_success_rate if reaching it is enough."
        )
    return None


def _misfit_of_mapping(check: RadiusCheck) -> str | None:
    if check.objection:
        return f"{check.objection} Correct env.goal."
    if 0.8 < check.fitting_radius / check.radius < 1.25:
        return None
    return (
        f"env.goal.radius is {check.radius:.2g}, and the environment's successes suggest "
        f"{check.fitting_radius:.2g}. Give that instead."
    )


def _cut_episodes(problem: Problem, last: Metrics) -> str | None:
    spec = problem.spec
    longest = max(last.get("train/length_max", 0), last.get("test/length", 0))
    if not spec.seen_length or longest < spec.horizon:
        return None
    return (
        f"Episodes reached {spec.horizon:,} steps, where they are cut when no time limit is "
        "declared. Choose a limit with env.max_path_length."
    )


def _diverged(problem: Problem, buffer: EpisodeBuffer | None, history: list[Metrics]) -> str | None:
    """Values, or their errors, far beyond what the rewards can add up to."""
    largest = max(map(abs, problem.task.reward_range))
    if math.isinf(largest):  # judge by the rewards seen, with a wide margin
        if not buffer:
            return None
        rows = buffer.rows(buffer.draw(np.random.default_rng(0), SAMPLE))
        stored = rows["task_r"] - rows["goal_r"]
        scale = problem.task.goal_task.inferred.estimates.scale if problem.task.goal_task else 1.0
        largest = 10 * max(1.0, float(np.abs(stored).max()) / scale)
    limit = largest / (1 - problem.gamma)
    value = max((row.get("train/mean_q", 0.0) for row in history), key=abs)
    error = math.sqrt(max(row.get("train/critic_loss", 0.0) for row in history))
    if max(abs(value), error) <= 2 * limit:
        return None
    return (
        f"Values diverged: train/mean_q reached {value:.3g} and the critic's error {error:.3g}, "
        f"though returns should stay within {limit:.3g}. Lower agent.lr, or raise polyak."
    )


def _unhelpful_goals(problem: Problem, buffer: EpisodeBuffer) -> str | None:
    """Whether the goals that hindsight replays could teach anything about the desired ones."""
    positions = buffer.draw(np.random.default_rng(0), SAMPLE)
    rows = buffer.rows(positions)
    starts = (positions - rows["t"]) % buffer.capacity
    if len(np.unique(starts)) < FEW_EPISODES:
        return None
    achieved = buffer.rows(positions + 1)["ag"]
    moving = len(np.unique(starts[moved(problem, buffer.rows(starts)["ag"], achieved)]))
    if moving <= 0.02 * len(np.unique(starts)):
        return (
            f"The achieved goal {'almost never' if moving else 'never'} moved in a sample of "
            f"{len(np.unique(starts))} training episodes, and hindsight learns nothing until it "
            "does. Raise random_hold, start some episodes near the object, or declare a guide."
        )
    if len(buffer) < SAMPLE or problem.spec.observations.goals_are_images:  # no distances to judge
        return None
    real = rows["g"][:, : achieved.shape[1]]
    to_real = _nearest(real, achieved, starts)
    among_achieved = _nearest(achieved, achieved, starts)
    if to_real < max(3 * among_achieved, 0.25 * problem.spec.goal_spread):
        return None
    return (
        f"Desired goals are far from the achieved goals that hindsight learns from: typically "
        f"{to_real:.3g} from the nearest, while those lie {among_achieved:.3g} from each other. "
        "Make sure that both have the same form and units. If they do, exploration falls short: "
        "raise random_hold, or add nearer goals or demos."
    )


def _nearest(goals: Array, achieved: Array, episodes: Array) -> float:
    """The median distance from a goal to the nearest that another episode achieved."""
    distances = [
        np.linalg.norm(achieved[episodes != episode] - goal, axis=1).min()
        for goal, episode in zip(goals[:200], episodes, strict=False)
    ]
    return float(np.median(distances))
