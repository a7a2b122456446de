"""What a run that ended badly saw of its goals, and which of its decisions to doubt first."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from her.app.goal_checks import moved
from her.app.problem import Problem
from her.core.data import Array, Episode, Metrics
from her.core.needs import Need
from her.core.success import counted_success
from her.discovery.names import Names
from her.discovery.reach import likely_effector
from her.discovery.steps import Steps, windows
from her.probe.decision import Basis
from her.probe.facts import GoalFacts
from her.probe.tolerance import distances_to_go
from her.rollout.test_worker import successes
from her.training.algorithm import Algorithm

LEARNED = 0.5  # a run that ends below this success rate is examined
ROWS = 5000  # of the buffer, in which to look for the effector and for the places reached
RISE = 0.1  # in success, from the tests before to the latest
SELDOM, HALF, MOSTLY = 0.2, 0.5, 0.7  # of the failures
SHORT = 0.1  # of the distance at the start. A failure that ends nearer only lacks precision


def what_it_saw(
    problem: Problem, algorithm: Algorithm, tested: list[Episode], history: list[Metrics]
) -> str | None:
    """`tested` are greedy episodes, from the last test. None if enough of them succeeded."""
    goals, won = problem.situation.facts.goals, successes(tested) if tested else None
    wanted = max(LEARNED, problem.settings.stop_at_success or 0)
    has_met_it = counted_success(history[-1], "test/") >= wanted > LEARNED
    if not (goals and tested) or has_met_it or (won is not None and won.mean() >= wanted):
        return None
    failures = [episode for i, episode in enumerate(tested) if won is None or not won[i]]
    settled = problem.spec.objects.settling if problem.spec.objects else 0
    paths = (episode.ag[settled:] for episode in failures)
    moving = float(np.mean([moved(problem, ag[:-1], ag[1:]).any() for ag in paths]))
    thing = "an object" if problem.spec.objects else "the object"
    thing = thing if goals.is_object else "the achieved goal"
    which = "" if won is None else f"the {len(failures)} failures of "
    lines = [f"What the run saw in {which}{len(tested)} test episodes, in medians:"]
    lines += [_approach(problem, algorithm, goals, failures, thing)] if goals.is_object else []
    lines += [f"{thing.capitalize()} moved in {moving:.0%} of them."]
    lines += [_nearness(problem, goals, failures)]
    doubts = _doubts(problem, algorithm, history, goals, failures, moving)
    lines += [f"Doubt first: {next(doubts)}"]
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
        return spec.objects.effector_entries
    if spec.goal_map and len(spec.goal_map.effector) == spec.ag_width:
        return list(spec.goal_map.effector)
    if not algorithm.buffer or spec.observations.images or spec.actions.classes:
        return []
    sample = windows(algorithm.buffer, ROWS, np.random.default_rng(0))
    return likely_effector(Steps(sample, goals.scale))


def _nearness(problem: Problem, goals: GoalFacts, episodes: list[Episode]) -> str:
    each = (distances_to_go(e, problem.settings.ignored_goal_entries) for e in episodes)
    first, least, last = np.median([(d[0], d.min(), d[-1]) for d in each], axis=0)
    text = f"The goal was {first:.3g} away at first, {least:.3g} at best, {last:.3g} at the end."
    if problem.spec.objects:
        placed = problem.task.assess(episodes).get("objects_placed")
        return text if placed is None else f"{text} {placed:.0%} of the objects were placed."
    return f"{text} Success is within {goals.largest_radius:.3g}." if goals.largest_radius else text


def _doubts(
    problem: Problem,
    algorithm: Algorithm,
    history: list[Metrics],
    goals: GoalFacts,
    failures: list[Episode],
    moving: float,
) -> Iterator[str]:
    """Those with the most telling evidence come first."""
    given, search = problem.settings, algorithm.search
    ways = [distances_to_go(episode, given.ignored_goal_entries) for episode in failures]
    if not given.dataset and algorithm.env_steps <= 2 * given.warmup_steps:
        yield f"steps={given.steps}, which is little beyond the random warm-up. Resume with more."
    if np.mean([(np.diff(way[len(way) // 2 :]) < 0).all() for way in ways]) >= MOSTLY:
        yield "the time limit and the size of actions, since episodes end still on their way."
    if goals.is_object and moving < SELDOM and not given.dataset:
        if search and search.guide:
            yield f"the guide, which {search.findings()['a guide']}. Declare one, or add demos."
        yield "exploration, which has no way to the object. Declare a guide, or add demos."
    if beyond := _beyond_reach(problem, algorithm, goals, failures):
        has_curriculum = problem.situation.has(Need.OWN_GOALS)
        fix = "resume with more steps" if has_curriculum else "try curriculum=omega"
        yield f"that these goals can be reached. {beyond} If they can, {fix}."
    rates = np.nan_to_num([counted_success(row, "test/") for row in history])
    earlier, latest = np.array_split(rates, [len(rates) * 2 // 3])
    if len(earlier) and latest.mean() > earlier.mean() + RISE:
        yield f"steps={given.steps}, since success was still rising. Resume with more."
    if np.mean([way[-1] < SHORT * way[0] for way in ways]) >= MOSTLY:
        is_sparse = given.task.given.get("dense_scale", 0) is None and not problem.spec.objects
        finer = ", or try task.dense_scale=auto" if is_sparse else ""
        yield f"its precision, since it stops just short. Resume with more steps{finer}."
    if moving < HALF and not given.dataset:
        yield (
            "exploration, since most failures never move the achieved goal. Resume with more "
            "steps, declare a guide, or add demos."
        )
    for guess in problem.decisions:
        if guess.basis is Basis.GUESS and (key := guess.on_trial):
            undo = f"{key}=none" if key in ("objects", "env.goal") else "fit_defaults=false"
            typed = replace(guess, values={key: guess.values[key]}).as_typed
            yield f"the guess {typed}, though nothing has refuted it. Try {undo}."
    for key in problem.situation.declared_knowledge():
        yield f"the {key} that is declared, though nothing has refuted it. Try recipe=general."
    yield (
        f"steps={given.steps}, since no other cause shows. If more do not help, make sure that the "
        "observation holds all that the next state depends on."
    )


def _beyond_reach(
    problem: Problem, algorithm: Algorithm, goals: GoalFacts, failures: list[Episode]
) -> str | None:
    """Whether most failures' goals lie past all that training achieved, along one entry."""
    if not (buffer := algorithm.buffer) or problem.spec.objects:
        return None
    achieved = buffer.column("ag", buffer.draw(np.random.default_rng(0), ROWS) + 1)
    wanted = np.array([episode.g[-1, : achieved.shape[1]] for episode in failures])
    for side, sign in {"above": 1, "below": -1}.items():
        bound = (sign * achieved).max(axis=0)
        shares = (sign * wanted > bound + np.array(goals.scale.radii) / 2).mean(axis=0)
        shares[problem.settings.ignored_goal_entries] = 0
        if shares[i := shares.argmax()] >= MOSTLY:
            return (
                f"In {shares[i]:.0%} of them, entry {i} is {side} {sign * bound[i]:.3g}, and "
                "training never got there."
            )
    return None
