"""From a preset's knowledge of its task to objects, checked against the environment."""

from collections.abc import Iterable

from her.config.schema import MirrorSettings, Settings
from her.errors import HerError
from her.replay.symmetry import Mirror, Symmetry, Translation
from her.rollout.exploration import Guide
from her.spec import EnvSpec


def make_symmetries(settings: Settings, spec: EnvSpec) -> list[Symmetry]:
    def mirror(given: MirrorSettings, part: str, width: int) -> Mirror:
        entries = [*given.reflect, *given.negate, *(i for pair in given.swap for i in pair)]
        _check(f"symmetry's {part}", entries, width, spec)
        return Mirror(given.reflect, given.negate, given.swap)

    return [
        Symmetry(
            mirror(given.observation, "observation", spec.o_width),
            mirror(given.goal, "goal", spec.ag_width),
            mirror(given.action, "action", spec.actions.width),
        )
        for given in settings.symmetry
    ]


def make_translations(settings: Settings, spec: EnvSpec) -> list[Translation]:
    for given in settings.translations:
        _check("translation's observation", given.observation, spec.o_width, spec)
        _check("translation's goal", given.goal, spec.ag_width, spec)
    return [Translation(**given.model_dump()) for given in settings.translations]


def make_guide(settings: Settings, spec: EnvSpec) -> Guide | None:
    given = settings.guide
    if given is None:
        return None
    if not len(given.effector) == len(given.target) == len(given.action) > 0:
        raise HerError("guide.effector, guide.target and guide.action must be equally long.")
    _check("guide", given.effector + given.target, spec.o_width, spec)
    _check("guide.action", given.action, spec.actions.width, spec)
    return Guide(**given.model_dump())


def _check(what: str, entries: Iterable[int], width: int, spec: EnvSpec) -> None:
    fix = "Correct it, or use recipe=general."
    if spec.actions.classes:
        raise HerError(f"The {what} needs continuous actions. {fix}")
    for entry in entries:
        if entry >= width:
            raise HerError(f"The {what} names entry {entry}, but there are only {width}. {fix}")
