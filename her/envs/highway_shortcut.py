"""Quicker steps for highway-env, which builds eight pandas tables in a step to read six numbers."""

import functools
from typing import Any

import numpy as np

from her.core.data import Array

OBSERVER = "highway_env.envs.common.observation.KinematicsGoalObservation"


def skip_tables(env: Any) -> bool:
    """False unless the unwrapped `env` has such observers, and `_observe` gives the same bits."""
    if not _observers(env) or not all(map(_gives_the_same, _observers(env))):
        return False
    define_spaces = env.define_spaces  # every reset calls it, and it makes new observers

    def define_quicker_spaces() -> None:
        define_spaces()
        for observer in _observers(env):
            if observer.observer_vehicle:
                observer.observe = functools.partial(_observe, observer)

    env.define_spaces = define_quicker_spaces
    return True


def _observers(env: Any) -> list[Any]:
    kinds = ((value, type(value)) for value in vars(env).values())
    return [value for value, kind in kinds if f"{kind.__module__}.{kind.__name__}" == OBSERVER]


def _observe(observer: Any) -> dict[str, Array]:
    vehicle = observer.observer_vehicle
    achieved, desired = (
        np.array([record[name] for name in observer.features], float) / observer.scales
        for record in (vehicle.to_dict(), vehicle.goal.to_dict())
    )
    return {"observation": achieved, "achieved_goal": achieved.copy(), "desired_goal": desired}


def _gives_the_same(observer: Any) -> bool:
    if not observer.observer_vehicle:
        return False
    usual, quick = observer.observe(), _observe(observer)
    return usual.keys() == quick.keys() and all(np.array_equal(usual[k], quick[k]) for k in usual)
