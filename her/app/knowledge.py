"""From a preset's knowledge of its task to objects, checked against the environment."""

import math
from collections.abc import Iterable

import numpy as np

from her.core.errors import HerError
from her.core.spec import EnvSpec
from her.probe.play import ProbeData
from her.probe.situation import Situation
from her.replay.symmetry import Symmetry, Transform, Translation
from her.rollout.crashes import Crash
from her.rollout.exploration import Guide
from her.settings.schema import MirrorSettings, Settings


def make_symmetries(run: Situation, spec: EnvSpec) -> list[Symmetry]:
    def mirror(given: MirrorSettings, part: str, width: int) -> Transform:
        entries = [*given.reflect, *given.negate, *(i for pair in given.swap for i in pair[:2])]
        _check(f"symmetry's {part}", entries, width)
        if any(pair[2:3] == (0,) for pair in given.swap):
            raise HerError("A swap's third number is a ratio of units, and cannot be 0.")
        return Transform.from_setting(width, given.reflect, given.negate, given.swap)

    if run.settings.symmetry == "auto" or not run.uses("symmetry"):
        return []
    return [
        Symmetry(
            mirror(given.observation, "observation", spec.o_width),
            mirror(given.goal, "goal", spec.ag_width),
            mirror(given.action, "action", spec.actions.width),
        )
        for given in run.settings.symmetry
    ]


def make_translations(run: Situation, spec: EnvSpec) -> list[Translation]:
    if not run.uses("translations"):
        return []
    for given in run.settings.translations:
        if not given.observation and not given.goal:
            raise HerError("A translation names no entries. Give those that it shifts.")
        _check("translation's observation", given.observation, spec.o_width)
        _check("translation's goal", given.goal, spec.ag_width)
    return [Translation(**given.model_dump()) for given in run.settings.translations]


def make_guide(settings: Settings, spec: EnvSpec) -> Guide | None:
    given = settings.guide
    if given is None or given == "auto":
        return None
    if not len(given.effector) == len(given.target) == len(given.action) > 0:
        raise HerError("guide.effector, guide.target and guide.action must be equally long.")
    _check("guide", given.effector + given.target, spec.o_numbers)
    _check("guide.action", given.action, spec.actions.width)
    return Guide.from_setting(**given.model_dump())


def make_crashes(run: Situation, spec: EnvSpec, play: ProbeData) -> list[Crash]:
    if not run.uses("crashes"):
        return []
    crashes, starts = [], play.before.o[np.unique(play.episode, return_index=True)[1]]
    for given in run.settings.crashes:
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


def _check(what: str, entries: Iterable[int], width: int) -> None:
    fix = "Correct it, or use recipe=general."
    for entry in entries:
        if entry >= width:
            raise HerError(f"The {what} names entry {entry}, but there are only {width}. {fix}")
