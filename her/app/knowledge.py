"""From a preset's knowledge of its task to objects, checked against the environment."""

import math
from collections.abc import Iterable

import numpy as np

from her.core.errors import HerError
from her.core.spec import EnvSpec
from her.probe.play import Play
from her.replay.symmetry import Symmetry, Transform, Translation
from her.rollout.crashes import Crash
from her.rollout.exploration import Guide
from her.settings.schema import MirrorSettings, Settings

KNOWLEDGE = ("symmetry", "translations", "guide", "crashes", "coasting", "dense_scale", "sparse_at")


def declared(settings: Settings) -> list[str]:
    values = vars(settings) | settings.task.given
    return [name for name in KNOWLEDGE if values.get(name) not in (None, [], "auto")]


def in_use(settings: Settings, spec: EnvSpec) -> list[str]:
    """The declared knowledge that the run's agent and task can use."""
    if settings.agent.name in ("es", "reinforce"):
        return []
    usable = set() if settings.dataset else {"guide"}
    if settings.task.name in ("goal", "language"):  # other tasks' rewards need not be symmetric
        usable |= {"symmetry", "translations"}
    if spec.ag_width:
        usable |= {"coasting", "dense_scale", "sparse_at"}
        # Other tasks may reward an early end, and the servo learns from no rewards or endings.
        if settings.task.name == "goal" and not settings.dataset and settings.agent.name != "servo":
            usable |= {"crashes"}
    return [name for name in declared(settings) if name in usable]


def make_symmetries(settings: Settings, spec: EnvSpec) -> list[Symmetry]:
    def mirror(given: MirrorSettings, part: str, width: int) -> Transform:
        entries = [*given.reflect, *given.negate, *(i for pair in given.swap for i in pair[:2])]
        _check(f"symmetry's {part}", entries, width, spec)
        if any(pair[2:3] == (0,) for pair in given.swap):
            raise HerError("A swap's third number is a ratio of units, and cannot be 0.")
        return Transform.from_setting(width, given.reflect, given.negate, given.swap)

    if settings.symmetry == "auto" or "symmetry" not in in_use(settings, spec):
        return []
    return [
        Symmetry(
            mirror(given.observation, "observation", spec.o_width),
            mirror(given.goal, "goal", spec.ag_width),
            mirror(given.action, "action", spec.actions.width),
        )
        for given in settings.symmetry
    ]


def make_translations(settings: Settings, spec: EnvSpec) -> list[Translation]:
    if "translations" not in in_use(settings, spec):
        return []
    for given in settings.translations:
        if not given.observation and not given.goal:
            raise HerError("A translation names no entries. Give those that it shifts.")
        _check("translation's observation", given.observation, spec.o_width, spec)
        _check("translation's goal", given.goal, spec.ag_width, spec)
    return [Translation(**given.model_dump()) for given in settings.translations]


def make_guide(settings: Settings, spec: EnvSpec) -> Guide | None:
    given = settings.guide
    if given is None or given == "auto":
        return None
    if not len(given.effector) == len(given.target) == len(given.action) > 0:
        raise HerError("guide.effector, guide.target and guide.action must be equally long.")
    _check("guide", given.effector + given.target, spec.o_numbers, spec)
    _check("guide.action", given.action, spec.actions.width, spec)
    return Guide.from_setting(**given.model_dump())


def make_crashes(settings: Settings, spec: EnvSpec, play: Play) -> list[Crash]:
    if "crashes" not in in_use(settings, spec):
        return []
    crashes, starts = [], play.before.o[np.unique(play.episode, return_index=True)[1]]
    for given in settings.crashes:
        below = -math.inf if given.below is None else given.below
        above = math.inf if given.above is None else given.above
        if given.entry >= spec.o_numbers:
            raise HerError(
                f"crashes names entry {given.entry}, but the observation has only "
                f"{spec.o_numbers}. Count from 0."
            )
        if given.below is None and given.above is None:
            raise HerError(f"The crash on entry {given.entry} needs a value for below or above.")
        if below >= above:
            raise HerError(
                f"With below={below:g} and above={above:g}, every value of entry {given.entry} is "
                "a crash. Make below the smaller one."
            )
        crashes.append(Crash(given.entry, below, above))
        if crashes[-1].seen_in(starts).all():
            raise HerError(
                f"Entry {given.entry} starts at {starts[0, given.entry]:g}, which already counts "
                "as a crash. Check the entry's number, and whether you meant below or above."
            )
    return crashes


def ignored_goal_entries(settings: Settings, spec: EnvSpec) -> list[int]:
    if spec.ag_width and max(settings.ignored_goal_entries, default=0) >= spec.ag_width:
        raise HerError(
            f"ignored_goal_entries names entry {max(settings.ignored_goal_entries)}, but goals "
            f"have only {spec.ag_width}. Count from 0."
        )
    return settings.ignored_goal_entries


def _check(what: str, entries: Iterable[int], width: int, spec: EnvSpec) -> None:
    fix = "Correct it, or use recipe=general."
    if spec.actions.classes:
        raise HerError(f"The {what} needs continuous actions. {fix}")
    if spec.observations.images and "guide" not in what:
        raise HerError(f"The {what} cannot be applied to images. {fix}")
    for entry in entries:
        if entry >= width:
            raise HerError(f"The {what} names entry {entry}, but there are only {width}. {fix}")
