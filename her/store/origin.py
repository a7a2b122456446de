"""Which environment a dataset was recorded in. Nothing that a dataset names is ever imported."""

import functools
import inspect
import json
from dataclasses import dataclass
from enum import Enum
from pathlib import PurePath
from typing import Any

import numpy as np

from her.core.data import State
from her.envs.make import Env

# Arguments that change how an environment is drawn, or when episodes and goals start anew. These
# are the names that Gymnasium and Gymnasium-Robotics use. Recorded steps hold under any value.
HARMLESS = {"render_mode", "camera_id", "camera_name", "continuing_task", "reset_target"}


@dataclass(frozen=True)
class Origin:
    id: str | None
    entry_point: str  # module:Class
    kwargs: State | None  # as JSON values; unknown for an environment that is not registered

    @property
    def name(self) -> str:
        return self.id or self.entry_point


def origin_of(env: Env) -> Origin:
    if env.spec is None:
        return Origin(None, _class_path(env), None)
    made_by = env.spec.entry_point
    entry_point = made_by if isinstance(made_by, str) else _class_path(env)
    bound = made_by.keywords if isinstance(made_by, functools.partial) else {}
    return Origin(env.spec.id, entry_point, _as_json(bound | env.spec.kwargs))


def stated_origin(metadata: State) -> Origin | None:
    """From a dataset's metadata. Minari leaves `env_spec` out unless all of it is plain JSON."""
    stated = metadata.get("her_env") or json.loads(metadata.get("env_spec") or "null")
    if not stated or not stated.get("entry_point"):
        return None
    return Origin(stated.get("id"), stated["entry_point"], stated.get("kwargs"))


def difference(recorded: Origin, env: Env) -> str | None:
    """How `env` differs from the environment of a recording, in a sentence, if it does."""
    own = origin_of(env)
    if recorded.entry_point not in (own.entry_point, _class_path(env)):
        if recorded.name == own.name:
            return f"That was made by {recorded.entry_point}, and this run's by {own.entry_point}."
        return f"This run's environment is another, {own.name}."
    hides_arguments = env.spec and inspect.isfunction(env.spec.entry_point)
    if hides_arguments and recorded.id not in (None, own.id):
        return f"This run's environment is another, {own.name}."
    if recorded.kwargs is None or own.kwargs is None:
        return None
    defaults = _constructor_defaults(env)
    theirs, ours = defaults | recorded.kwargs, defaults | own.kwargs
    for key in sorted((theirs.keys() | ours.keys()) - HARMLESS):
        if theirs.get(key) != ours.get(key):
            return (
                f"Its {key} is {_shown(theirs, key)}, and that of this run's {own.name} is "
                f"{_shown(ours, key)}."
            )
    return None


def _class_path(env: Env) -> str:
    kind = type(env.unwrapped)
    return f"{kind.__module__}:{kind.__qualname__}"


def _constructor_defaults(env: Env) -> State:
    """Those of base classes too, to which constructors pass their other arguments on."""
    defaults: State = {}
    for kind in reversed(type(env.unwrapped).__mro__):
        if inspect.isfunction(constructor := vars(kind).get("__init__")):
            parameters = inspect.signature(constructor).parameters.values()
            defaults |= {p.name: p.default for p in parameters if p.default is not p.empty}
    return _as_json(defaults)


def _as_json(value: Any) -> Any:
    """Arrays and tuples become lists, and other objects their name or that of their class."""
    if isinstance(value, dict):
        return {str(key): _as_json(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(part) for part in value]
    if isinstance(value, np.ndarray | np.generic):
        return _as_json(value.tolist())
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, PurePath | Enum):
        return str(value)
    return getattr(value, "__name__", type(value).__name__)


def _shown(kwargs: State, key: str) -> str:
    return json.dumps(kwargs[key], separators=(",", ":")) if key in kwargs else "not given"
