"""The settings that a run has stored, and what may change when it is resumed."""

import re
from typing import Any

from her.core import registry
from her.core.errors import HerError
from her.core.nested import Nested, dotted, is_under, merged
from her.core.validation import validate
from her.settings.compose import Request, checked, resolve, stack
from her.settings.schema import RESUME_MAY_CHANGE, Settings
from her.store import migrate


def from_stored(stored: Nested) -> Settings:
    """Nothing is interpolated, and no plug-in is imported."""
    return validate(Settings, completed(stored))


def completed(stored: Nested) -> Nested:
    """With the settings that have been added since, at the values that keep the run as it was."""
    try:
        agent, task = stored["agent"]["name"], stored["task"]["name"]
        added = {
            "agent": migrate.AGENT_SETTINGS.get(agent, {}),
            "task": migrate.TASK_SETTINGS.get(task, {}),
        }
    except (KeyError, TypeError) as error:
        raise HerError("The stored settings name no agent or task. Restore config.yaml.") from error
    stored = stored | {"image_encoder": stored.get("image_encoder", migrate.IMAGE_ENCODER)}
    if stored.get("replay_strategy") == "future":
        stored = stored | {"replay_strategy": migrate.FUTURE_STRATEGY}
    return merged(stored, migrate.SETTINGS, added, stored)


def may_change(key: str) -> bool:
    return any(is_under(key, free) for free in ("run_dir", "resume", *RESUME_MAY_CHANGE))


def resumed(stored: Settings, request: Request) -> Settings:
    """`stored`, with the request's changes. They must not change what is learned."""
    for kind, entry in registry.KINDS.items():
        if choice := getattr(stored, entry.key, None):
            registry.check_stored(kind, choice)
    old = checked(stored.model_dump(mode="json")).model_dump(mode="json")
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
        elif value != "auto" or may_change(key):
            changes.add(key, value)
    asked = stack([escaped(old), *changes.values])
    settings = checked(resolve(asked))
    before, after = dotted(old), dotted(settings.model_dump(mode="json"))
    for key in after | before:
        if not may_change(key):
            _check_kept(key, before.get(key), after.get(key))
    settings.typed.extend(key for key in request.given if may_change(key) or key not in given)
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
