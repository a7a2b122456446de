"""An instance's age: those of its plain numbers that have changed, such as a count of steps.

An instance that is given another's age goes on as that one would, also where a tolerance shrinks.
"""

from collections import ChainMap
from collections.abc import Iterator
from inspect import ismodule
from typing import Any

import gymnasium as gym
import numpy as np

from her.envs.make import Env

Age = dict[str, float]  # by paths such as "env.task.radius"
DEPTH = 2  # objects and dictionaries inside each other, within the environment or a wrapper


def read_numbers(env: Env) -> Age:
    return {path: np.asarray(value).item() for path, _, _, value in _numbers(env, "", DEPTH)}


def set_numbers(env: Env, age: Age) -> None:
    """Only numbers that `env` has already are replaced, and only by numbers."""
    for path, holder, name, old in list(_numbers(env, "", DEPTH)):
        if isinstance(new := age.get(path), int | float) and new != old:
            (holder if isinstance(holder, dict) else vars(holder))[name] = new


def _numbers(holder: Any, prefix: str, depth: int) -> Iterator[tuple[str, Any, Any, Any]]:
    """Each number's path, what holds it, its name there, and its value."""
    values = holder
    if not isinstance(holder, dict):  # a number may begin as an attribute of the class
        values = ChainMap(vars(holder), *(dict(vars(kind)) for kind in type(holder).__mro__))
    for name, value in values.items():
        path = f"{prefix}{name}"
        if isinstance(value, int | float | np.integer | np.floating):
            if not isinstance(value, bool) and value == value:
                yield path, holder, name, value
        elif isinstance(holder, gym.Wrapper) and name == "env":
            yield from _numbers(value, f"{path}.", depth)
        elif depth and _may_hold_numbers(value) and not path.endswith("__"):
            yield from _numbers(value, f"{path}.", depth - 1)


def _may_hold_numbers(value: Any) -> bool:
    attributes = getattr(value, "__dict__", None)
    return isinstance(value, dict) or (isinstance(attributes, dict) and not ismodule(value))
