"""The settings that a run has stored, and what may change when it is resumed."""

import functools
import re
from typing import Any

from pydantic import BaseModel

from her.core import registry
from her.core.errors import HerError
from her.core.needs import Earlier, Operational
from her.core.nested import Nested, dotted, is_under, merged, nest
from her.core.validation import marks, validate
from her.settings.compose import Request, checked, resolve, stack
from her.settings.schema import Settings


def from_stored(stored: Nested) -> Settings:
    """Nothing is interpolated, and no plug-in is imported."""
    return validate(Settings, merged(_earlier(Settings), stored))


def _earlier(model: type[BaseModel]) -> Nested:
    """For a run that lacks settings which were added since, the values that keep it as it was."""
    return merged(*(nest(key, mark.value) for key, mark in marks(model, Earlier)))


def with_components(stored: Settings) -> Settings:
    """With each component's own settings checked and complete. This imports the plug-ins."""
    values = stored.model_dump(mode="json")
    for kind, entry in registry.KINDS.items():
        if choice := getattr(stored, entry.key, None):
            registry.check_stored(kind, choice)
            earlier = _earlier(registry.find(kind, choice.name).Settings)
            values[entry.key] = earlier | {"name": choice.name} | choice.given
    return checked(values)


def is_operational(key: str) -> bool:
    """Whether a setting leaves what a run learns as it is."""
    group = key.partition(".")[0]
    return any(is_under(key, other) for other in _operational_keys(group))


@functools.cache
def _operational_keys(group: str) -> list[str]:
    if group not in ("agent", "task"):
        return [key for key, _ in marks(Settings, Operational)]
    models = (registry.find(group, name).Settings for name in registry.KINDS[group].built_in)
    return [key for model in models for key, _ in marks(model, Operational, f"{group}.")]


def resumed(stored: Settings, request: Request) -> Settings:
    """`stored`, with the request's changes. They must not change what is learned."""
    old = with_components(stored).model_dump(mode="json")
    given = {key: value for key, value in request.given.items() if not key.startswith("budget.")}
    if request.removed:
        raise HerError(f"A resumed run keeps its settings. Leave ~{request.removed[0]} out.")
    for group, name in request.choices.items():
        key = {"env": "env.preset", "recipe": "recipe"}.get(group, f"{group}.name")
        chosen = dotted(stack(request.read(group, name).layers))
        if key in chosen and not (group == "env" and "env.id" in given):
            given.setdefault(key, chosen[key])

    changes = Request()
    for key, value in given.items():
        if key in ("agent.name", "task.name", "recipe"):
            if value != "auto":
                _check_kept(key, dotted(old)[key], value)
        elif value != "auto" or is_operational(key):
            changes.add(key, value)
    asked = stack([escaped(old), *changes.values])
    settings = checked(resolve(asked))
    before, after = dotted(old), dotted(settings.model_dump(mode="json"))
    for key in after | before:
        if not is_operational(key):
            _check_kept(key, before.get(key), after.get(key))
    settings.typed.extend(key for key in request.given if is_operational(key) or key not in given)
    return settings


def _check_kept(key: str, stored: object, asked: object) -> None:
    if stored != asked:
        raise HerError(
            f"A resumed run keeps its settings, and its {key} is {stored!r}, not {asked!r}. "
            f"Leave {key} out, or start a new run from its policy with init_from."
        )


def escaped(value: Any) -> Any:
    """Stored text stays as it is, even where it looks like an interpolation."""
    if isinstance(value, dict):
        return {key: escaped(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [escaped(entry) for entry in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
