"""From Gymnasium spaces to a spec's description of observations and actions."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from her.errors import HerError, nearest
from her.spec import Actions, Entry, Observations

Space = spaces.Space[Any]
MAX_OBSERVATION_WIDTH = 5000


@dataclass(frozen=True)
class Keys:
    """Where an environment keeps things."""

    observation: tuple[str, ...] | None = None  # by default, every key but the two goals
    goal: str = "desired_goal"
    achieved: str = "achieved_goal"
    success: str | None = None  # by default, `is_success` or `success`


def describe_observations(space: Space, keys: Keys) -> Observations:
    present = list(space.keys()) if isinstance(space, spaces.Dict) else []
    goal_keys = [keys.goal, keys.achieved]
    has_goals = bool(set(goal_keys) & set(present)) or goal_keys != [Keys.goal, Keys.achieved]
    for key in [*(keys.observation or ()), *(goal_keys if has_goals else ())]:
        if key not in present:
            raise HerError(
                f"The observation has no key '{key}'; it has {present or 'no keys'}."
                f"{nearest(key, present)} Name the right ones with env.observation_keys, "
                "env.goal_key and env.achieved_key."
            )
    if not isinstance(space, spaces.Dict):
        return _checked(Observations(_entries(space, ())))
    names = keys.observation or [key for key in present if key not in goal_keys] or [keys.achieved]
    o = tuple(entry for name in names for entry in _entries(space[name], (name,)))
    if not has_goals:
        return _checked(Observations(o))
    for key in goal_keys:
        if isinstance(space[key], spaces.Dict | spaces.Tuple):
            raise HerError(
                f"This environment cannot be relabelled: '{key}' is nested, and hindsight needs "
                "goals that are single arrays. Wrap it so that both goals are flat, with a "
                "compute_reward that depends on its arguments alone."
            )
    (g,), (ag,) = (_entries(space[key], (key,), one_hot=False) for key in goal_keys)
    if g.shape != ag.shape:
        raise HerError(
            f"This environment cannot be relabelled: '{g.name}' has shape {g.shape} and "
            f"'{ag.name}' has {ag.shape}. Give both the same shape."
        )
    return _checked(Observations(o, (g,), (ag,)))


def describe_actions(space: Space) -> Actions:
    if isinstance(space, spaces.Discrete):
        return Actions(classes=int(space.n), first_class=int(space.start), dtype="int64")
    if not isinstance(space, spaces.Box) or not np.issubdtype(space.dtype, np.floating):
        raise HerError(
            f"Actions of the kind {space} are not supported. Use a Box of floats or a Discrete "
            "space, for example through a gymnasium.ActionWrapper."
        )
    if not space.is_bounded():
        raise HerError(f"The action space {space} has no bounds. Give it finite ones.")
    low, high = (tuple(bound.ravel().tolist()) for bound in (space.low, space.high))
    return Actions(space.shape, low, high, str(space.dtype))


def _entries(space: Space, path: tuple[str | int, ...], one_hot: bool = True) -> tuple[Entry, ...]:
    if isinstance(space, spaces.Dict):
        return tuple(e for key, part in space.items() for e in _entries(part, (*path, key)))
    if isinstance(space, spaces.Tuple):
        return tuple(e for i, part in enumerate(space.spaces) for e in _entries(part, (*path, i)))
    if isinstance(space, spaces.Discrete) and one_hot:
        return (Entry(path, (), "int64", int(space.n), int(space.start)),)
    if space.shape is None:
        raise HerError(
            f"The observation holds {space}, which is not an array of numbers. For instructions, "
            "use task=language; otherwise leave it out with env.observation_keys."
        )
    return (Entry(path, tuple(map(int, space.shape)), str(space.dtype)),)


def _checked(observations: Observations) -> Observations:
    width = sum(math.prod(entry.shape) for entry in observations.o)
    if width > MAX_OBSERVATION_WIDTH:
        raise HerError(
            f"The observation has {width:,} numbers, and the limit is {MAX_OBSERVATION_WIDTH:,}: "
            "images are not supported. Encode them in a wrapper, or leave them out with "
            "env.observation_keys."
        )
    return observations
