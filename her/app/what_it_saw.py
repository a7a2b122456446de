"""What a run that ended badly saw of its goals, and which of its decisions to doubt first."""

from dataclasses import replace

import numpy as np

from her.app.goal_checks import moved
from her.app.outcomes import distances_to_go
from her.app.problem import Problem
from her.core.data import Array, Episode, Metrics
from her.core.success import counted_success
from her.discovery.names import Names
from her.discovery.reach import likely_effector
from her.discovery.steps import Steps, windows
from her.probe.decision import Basis
from her.probe.facts import GoalFacts
from her.training.algorithm import Algorithm

ROWS = 5000  # of the buffer, in which to look for the effector
RISE = 0.1  # in success, from the tests before to the latest
SELDOM = 0.2  # of the episodes


def what_it_saw(
    problem: Problem, algorithm: Algorithm, episodes: list[Episode], history: list[Metrics]
) -> str | None:
    """`episodes` are greedy ones, from the last test."""
    goals = problem.situation.facts.goals
    if not (goals and episodes):
        return None
    settled = problem.spec.objects.settling if problem.spec.objects else 0
    paths = (episode.ag[settled:] for episode in episodes)
    moving = float(np.mean([moved(problem, ag[:-1], ag[1:]).any() for ag in paths]))
    thing = "an object" if problem.spec.objects else "the object"
    thing = thing if goals.is_object else "the achieved goal"
    lines = [f"What the run saw in {len(episodes)} test episodes, in medians:"]
    lines += [_approach(problem, algorithm, goals, episodes, thing)] if goals.is_object else []
    lines += [f"{thing.capitalize()} moved in {moving:.0%} of them."]
    lines += [_nearness(problem, goals, episodes)]
    lines += [f"Doubt first: {_doubt(problem, algorithm, history, goals.is_object, moving)}"]
    return "\n  ".join([*lines, "To see where it fails, give `her evaluate` map=map.png."])


def _approach(
    problem: Problem, algorithm: Algorithm, goals: GoalFacts, episodes: list[Episode], thing: str
) -> str:
    objects = problem.spec.objects
    if not (effector := _effector(problem, algorithm, goals)):
        return "No entries look like an effector's place in the goal's units."

    def gaps(episode: Episode) -> Array:
        places = objects.split(episode.ag) if objects else episode.ag[:, None]
        return np.linalg.norm(places - episode.o[:, None, effector], axis=2).min(axis=1)

    first, least = np.median([(gap[0], gap.min()) for gap in map(gaps, episodes)], axis=0)
    return (
        f"The effector, taken to be {Names(problem.spec)(effector)}, started {first:.3g} from "
        f"{thing}, and came within {least:.3g}."
    )


def _effector(problem: Problem, algorithm: Algorithm, goals: GoalFacts) -> list[int]:
    spec = problem.spec
    if spec.objects:
        return [spec.objects.shared[i] for i in spec.objects.effector]
    if spec.goal_map and len(spec.goal_map.effector) == spec.ag_width:
        return list(spec.goal_map.effector)
    if not algorithm.buffer or spec.observations.images or spec.actions.classes:
        return []
    sample = windows(algorithm.buffer, ROWS, np.random.default_rng(0))
    return likely_effector(Steps(sample, goals.scale))


def _nearness(problem: Problem, goals: GoalFacts, episodes: list[Episode]) -> str:
    each = (distances_to_go(e, problem.settings.ignored_goal_entries) for e in episodes)
    first, least, last = np.median([(d[0], d.min(), d[-1]) for d in each], axis=0)
    text = (
        f"The goal was {first:.3g} away at the start, {least:.3g} at best, {last:.3g} at the end."
    )
    if problem.spec.objects:
        return (
            f"{text} {problem.task.assess(episodes)['objects_placed']:.0%} of objects were placed."
        )
    return text + f" Success is within {goals.largest_radius:.3g}." * bool(goals.largest_radius)


def _doubt(
    problem: Problem, algorithm: Algorithm, history: list[Metrics], is_object: bool, moving: float
) -> str:
    given, search = problem.settings, algorithm.search
    budget = f"steps={given.steps:,}"
    rates = np.nan_to_num([counted_success(row, "test/") for row in history])
    earlier, latest = np.array_split(rates, [len(rates) * 2 // 3])
    if len(earlier) and latest.mean() > earlier.mean() + RISE:
        return f"{budget}, since success was still rising. Resume with more."
    if not given.dataset and algorithm.env_steps <= 2 * given.warmup_steps:
        return f"{budget}, which is little beyond the random warm-up. Resume with more."
    if is_object and moving < SELDOM and not given.dataset:
        if search and search.guide:
            return f"the guide, which {search.findings()['a guide']}. Declare one, or add demos."
        return "exploration, which has no way to the object. Declare a guide, or add demos."
    guesses = [made for made in problem.decisions if made.basis is Basis.GUESS]
    for guess in (guess for guess in guesses if guess.on_trial):
        key = str(guess.on_trial)
        return f"the guess {replace(guess, values={key: guess.values[key]}).as_typed}. {_undo(key)}"
    if search and search.symmetries:
        return f"the symmetries that it found: {', '.join(search.symmetries)}. Try symmetry=[]."
    if knowledge := problem.situation.declared_knowledge():
        return f"the {knowledge[0]} that is declared. Try recipe=general."
    return f"{budget}, since no guess is in force. Resume with more, or try larger networks."


def _undo(key: str) -> str:
    return f"Try {key}=none." if key in ("objects", "env.goal") else "Try fit_defaults=false."
