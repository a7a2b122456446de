"""Settings that the user gave, and that have no effect on this run."""

from her.core import registry
from her.core.nested import dotted
from her.probe.situation import Situation
from her.settings.schema import Settings


def unused_settings(run: Situation) -> list[str]:
    """One sentence for each reason."""
    by_reason: dict[str, list[str]] = {}
    for key in run.settings.typed:
        if reason := _why_unused(run, key):
            by_reason.setdefault(reason, []).append(key)
    return [
        f"{', '.join(keys)} {'has' if len(keys) == 1 else 'have'} no effect: {reason}."
        for reason, keys in by_reason.items()
    ]


def _why_unused(run: Situation, key: str) -> str | None:
    given, (group, *inside) = run.settings, key.split(".")
    if group in ("agent", "task") and inside and not hasattr(run.value(group), inside[0]):
        return f"{group}={run.value(group).name} has no such setting"
    if group == "budget" and (given.resume or "steps" in given.typed):
        return "steps is set"
    if key == "env.num_envs" and run.facts.vector_size and given.env.id is None:
        return "the factory's VectorEnv has a size of its own"
    is_knowledge = any(key.startswith(known) for known in run.declared_knowledge())
    return None if is_knowledge else run.why_unused(key)  # knowledge has a note of its own


def overridden_defaults(given: Settings) -> list[str]:
    """Defaults of a plug-in that a preset or a recipe has replaced."""
    held, notes = dotted(given.model_dump(mode="json")), []
    for kind, name in (("agent", given.agent.name), ("task", given.task.name)):
        if registry.is_built_in(found := registry.find(kind, name)) or given.resume:
            continue
        for key, value in dotted(found.defaults).items():
            if key not in given.typed and held.get(key, value) != value:
                notes.append(
                    f"{name} has the default {key}={value}, but this run has {held[key]}, since "
                    f"presets and recipes come first. To keep the default, give {key}={value}."
                )
    return notes
