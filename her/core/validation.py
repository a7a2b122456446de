"""Checking settings against their schema, and saying what is wrong in one sentence."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from her.core.errors import HerError, nearest
from her.core.nested import Nested, dotted, is_under

M = TypeVar("M")
S = TypeVar("S", bound=BaseModel)


def defaults_of(model: type[BaseModel]) -> Nested:
    return {
        field.alias or name: to_jsonable_python(field.get_default(call_default_factory=True))
        for name, field in model.model_fields.items()
        if not field.is_required()
    }


def marks(model: type[BaseModel], kind: type[M], prefix: str = "") -> Iterator[tuple[str, M]]:
    """The marks of one kind in the annotations of a model's settings, each with its dotted key."""
    for name, field in model.model_fields.items():
        yield from ((prefix + name, mark) for mark in field.metadata if isinstance(mark, kind))
        if isinstance(field.default, BaseModel):
            yield from marks(type(field.default), kind, f"{prefix}{name}.")


def validate(model: type[S], values: Nested, prefix: str = "", known: Sequence[str] = ()) -> S:
    """`prefix` is what the keys of `values` start with when a user types them.

    A misspelt key may have meant one of the model's, or one of the `known` others.
    """
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = error.errors()
        first = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
        key = _key(first["loc"], values, first["type"] == "missing")
        if first["type"] == "extra_forbidden":
            own = [prefix + k for k in [*dotted(defaults_of(model)), *model.model_fields]]
            others = [k for k in [*own, *known] if not is_under(k, prefix + key)]
            others = [k for k in others if not is_under(prefix + key, k)]
            raise unknown_key(prefix + key, others) from None
        if first["type"] == "missing":
            raise HerError(f"The setting {prefix}{key} is missing. Add it.") from None
        same = [p["msg"] for p in problems if _key(p["loc"], values) == key]
        same = [message.partition(" or instance of")[0] for message in same]
        rule = ", or ".join(message.rpartition("should ")[2] for message in same)
        raise HerError(f"{prefix}{key} is {first['input']!r}, but it must {rule}.") from None


def unknown_key(key: str, known: list[str]) -> HerError:
    leaf = key.rpartition(".")[2]
    moved = [other for other in known if other.rpartition(".")[2] == leaf]
    fix = nearest(key, moved) or (f" Did you mean {moved[0]}?" if moved else nearest(key, known))
    if key == f"env.{leaf}" and not moved:
        fix += f" An argument of the environment is written env.kwargs.{leaf}."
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
