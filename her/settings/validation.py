"""Checking settings against their schema, and saying what is wrong in one sentence."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from her.core import State, dotted
from her.errors import HerError, nearest

S = TypeVar("S", bound=BaseModel)


def validate(model: type[S], values: State) -> S:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = error.errors()
        first = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
        key = _key(first["loc"], values, first["type"] == "missing")
        if first["type"] == "extra_forbidden":
            raise unknown_key(key, [other for other in dotted(values) if other != key]) from None
        if first["type"] == "missing":
            raise HerError(f"The setting {key} is missing. Add it.") from None
        same = [p["msg"] for p in problems if _key(p["loc"], values) == key]
        rule = ", or ".join(message.rpartition("should ")[2] for message in same)
        raise HerError(f"{key} is {first['input']!r}, but it must {rule}.") from None


def unknown_key(key: str, known: list[str]) -> HerError:
    leaf = key.rpartition(".")[2]
    moved = [other for other in known if other.rpartition(".")[2] == leaf]
    fix = nearest(key, moved) or (f" Did you mean {moved[0]}?" if moved else nearest(key, known))
    return HerError(f"There is no setting {key}.{fix or ' docs/configuration.md lists them all.'}")


def _key(location: tuple[Any, ...], values: Any, missing: bool = False) -> str:
    """The dotted key in a location of pydantic's, which also names the branches of unions."""
    parts = []
    for part in location:
        if part in (values if isinstance(values, dict) else ()) or (
            isinstance(values, list) and isinstance(part, int)
        ):
            parts.append(str(part))
            values = values[part]
    return ".".join([*parts, str(location[-1])] if missing else parts)
