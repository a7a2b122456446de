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
MAX_COMBINATIONS = 256  # of discrete actions, each of which is an output of the network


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
        return _combinations(space)
    if not space.is_bounded():
        raise HerError(f"The action space {space} has no bounds. Give it finite ones.")
    low, high = (tuple(bound.ravel().tolist()) for bound in (space.low, space.high))
    return Actions(space.shape, low, high, str(space.dtype))


def find_goals(space: Space, keys: Keys, path: str = "observation") -> str | None:
    """Where in `space` the first dictionary with both goals lies, if there is one."""
    parts: dict[Any, Space] = {}
    if isinstance(space, spaces.Dict):
        parts = dict(space.spaces)
    elif isinstance(space, spaces.Tuple):
        parts = dict(enumerate(space.spaces))
    if keys.goal in parts and keys.achieved in parts:
        return path
    inside = (find_goals(part, keys, f"{path}[{key!r}]") for key, part in parts.items())
    return next(filter(None, inside), None)


def refuse_nested_goals(space: Space, keys: Keys) -> None:
    if (path := find_goals(space, keys)) not in (None, "observation"):
        raise HerError(
            f"This environment cannot be relabelled: its goals are nested, in {path}. Wrap it so "
            f"that the observation is one dictionary, with '{keys.goal}' and '{keys.achieved}' as "
            "single arrays, and give it a compute_reward for those."
        )


def _combinations(space: Space) -> Actions:
    """Several discrete actions as one choice among all their combinations."""
    parts: Any = space.spaces if isinstance(space, spaces.Tuple) else ()
    if parts and all(isinstance(part, spaces.Discrete) for part in parts):
        space = spaces.MultiDiscrete([p.n for p in parts], start=[p.start for p in parts])
    if isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        low, high = np.zeros(space.shape, int), np.ones(space.shape, int)
    elif isinstance(space, spaces.Box) and space.shape:
        low, high = space.low, space.high
    else:
        raise HerError(
            f"Actions of the kind {space} are not supported. Use a Box, Discrete, MultiDiscrete "
            "or MultiBinary space, for example through a gymnasium.ActionWrapper."
        )
    lows, highs = (tuple(map(int, bound.ravel())) for bound in (low, high))
    count = math.prod(b - a + 1 for a, b in zip(lows, highs, strict=True))
    if count > MAX_COMBINATIONS:
        raise HerError(
            f"The action space {space} has {count:,} combinations, and the limit is "
            f"{MAX_COMBINATIONS}. Offer fewer, or a Box of floats, through a "
            "gymnasium.ActionWrapper."
        )
    return Actions(low.shape, lows, highs, str(space.dtype), classes=count)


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
