"""From Gymnasium spaces to a spec's description of observations and actions."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from her.core.actions import Actions
from her.core.errors import HerError, nearest
from her.core.observations import Entry, Observations

Space = spaces.Space[Any]
MAX_OBSERVATION_WIDTH = 5000
MAX_IMAGE_SIDE, MAX_CHANNELS = 512, 64
MIN_SIDE, MIN_SIDE_OF_FLOATS = 16, 32  # of an array that is taken for an image
MAX_COMBINATIONS = 256  # of discrete actions, each of which is an output of the network


@dataclass(frozen=True)
class Keys:
    """Where an environment keeps things."""

    observation: tuple[str, ...] | None = None  # by default, every key but the two goals
    goal: str = "desired_goal"
    achieved: str = "achieved_goal"
    success: str | None = None  # by default, `is_success` or `success`
    images: tuple[str, ...] | None = None  # by default, the arrays that have the shape of one
    frame_stack: int = 1
    privileged: tuple[str, ...] = ()  # for the critic alone


def describe_observations(space: Space, keys: Keys) -> Observations:
    layout = _as_numbers(space, keys)
    names = [entry.name for entry in layout.o + layout.g + layout.ag]
    for name in keys.images or ():
        if name not in names:
            raise HerError(f"env.image_keys names '{name}', and the observation has {names}.")
    o = [_image_or_numbers(entry, keys.images, keys.frame_stack) for entry in layout.o]
    g, ag = (tuple(_image_or_numbers(e, keys.images) for e in x) for x in (layout.g, layout.ag))
    if any(entry.is_image and len(entry.path) > 1 for entry in g + ag):
        raise HerError("A nested goal cannot hold images. Make the goal one image, or numbers.")
    if g and g[0].is_image != ag[0].is_image:
        raise HerError(
            f"Only one of '{g[0].name}' and '{ag[0].name}' is read as an image. Give both the same "
            "type, and name both or neither in env.image_keys."
        )
    if g and g[0].is_image:  # so that equal pictures get equal indices
        ag = (replace(ag[0], dtype=g[0].dtype),)
    return _checked(Observations(tuple(sorted(o, key=lambda e: (e.is_image, e.privileged))), g, ag))


def _as_numbers(space: Space, keys: Keys) -> Observations:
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
    others = [key for key in present if key not in goal_keys]
    for key in keys.privileged:
        if key not in others:
            raise HerError(
                f"env.privileged_keys names '{key}', and besides any goals the observation has "
                f"{others or 'no keys'}.{nearest(key, others)} Name only such keys."
            )
    if not isinstance(space, spaces.Dict):
        return Observations(_entries(space, ()))
    names = keys.observation or others
    names = [name for name in names if name not in keys.privileged] or [keys.achieved]
    if keys.privileged and names[0] not in present:
        raise HerError("env.privileged_keys leaves the policy nothing to see. Name fewer keys.")
    o = tuple(
        replace(entry, privileged=name in keys.privileged)
        for name in [*names, *keys.privileged]
        for entry in _entries(space[name], (name,))
    )
    if not has_goals:
        return Observations(o)
    g, ag = (_goal_entries(space[key], (key,)) for key in goal_keys)
    if [(e.path[1:], e.shape) for e in g] != [(e.path[1:], e.shape) for e in ag]:
        # One cannot stand in for the other, so both are plain observations.
        return Observations(o + tuple(entry for entry in ag + g if entry.path[0] not in names))
    return Observations(o, g, ag)


def _goal_entries(space: Space, path: tuple[str, ...]) -> tuple[Entry, ...]:
    """A goal is an array, or a dictionary of such."""
    if isinstance(space, spaces.Tuple):
        raise HerError(
            f"This environment cannot be relabelled: '{'.'.join(path)}' is a Tuple. Make it one "
            "array, or a Dict with an array for each object."
        )
    if isinstance(space, spaces.Dict):
        return tuple(
            e for key in sorted(space.keys()) for e in _goal_entries(space[key], (*path, key))
        )
    return _entries(space, path, one_hot=False)


def numeric_entries(space: Space, chosen: list[str] | None) -> tuple[Entry, ...]:
    """All arrays of an observation whose goals are to be mapped, or those under the chosen keys."""
    if chosen:
        parts = dict(space.spaces) if isinstance(space, spaces.Dict) else {}
        for key in (key for key in chosen if key not in parts):
            raise HerError(
                f"The observation has no key '{key}'; it has {list(parts) or 'no keys'}."
                f"{nearest(key, parts)} Name the right ones with env.observation_keys."
            )
        entries = tuple(entry for key in chosen for entry in _entries(parts[key], (key,)))
    else:
        entries = _entries(space, ())
    for entry in (entry for entry in entries if _image_or_numbers(entry, None).is_image):
        raise HerError(
            f"env.goal cannot be used with the image '{entry.name}'. Leave that out with "
            "env.observation_keys, or give the environment a goal dictionary in a wrapper."
        )
    return entries


def text_keys(space: Space) -> list[str]:
    parts = space.spaces if isinstance(space, spaces.Dict) else {}
    return [key for key, part in parts.items() if part.dtype and part.dtype.kind == "U"]


def describe_actions(space: Space) -> Actions:
    if isinstance(space, spaces.Discrete):
        _check_choices(space, int(space.n))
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
            f"that the observation is one dictionary, with '{keys.goal}' and '{keys.achieved}' at "
            "its top, and give it a compute_reward for those."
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
    _check_choices(space, count)
    return Actions(low.shape, lows, highs, str(space.dtype), classes=count)


def _check_choices(space: Space, count: int) -> None:
    if count > MAX_COMBINATIONS:
        raise HerError(
            f"The action space {space} has {count:,} combinations, and the limit is "
            f"{MAX_COMBINATIONS}. Offer fewer, or a Box of floats, through a "
            "gymnasium.ActionWrapper."
        )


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


def _image_or_numbers(entry: Entry, named: tuple[str, ...] | None, stack: int = 1) -> Entry:
    """An image's height and width are the two neighbouring axes with the most pixels."""
    shape, is_named = entry.shape, entry.name in (named or ())
    if len(shape) < 2 and is_named:
        raise HerError(
            f"'{entry.name}' has the shape {shape}, and is no image. Correct env.image_keys."
        )
    if len(shape) < 2 or not (is_named or named is None):
        return entry
    axis = max(reversed(range(len(shape) - 1)), key=lambda i: shape[i] * shape[i + 1])
    image = replace(entry, height_axis=axis, stack=1 if len(shape) > 3 else stack)
    channels, *sides = image.frame_shape
    least = MIN_SIDE_OF_FLOATS if np.dtype(entry.dtype).kind == "f" else MIN_SIDE
    return image if is_named or (min(sides) >= least and channels <= MAX_CHANNELS) else entry


def _checked(observations: Observations) -> Observations:
    for entry in observations.images:
        if max(entry.frame_shape[1:]) > MAX_IMAGE_SIDE:
            raise HerError(
                f"The image '{entry.name}' has the shape {entry.shape}, and the limit is "
                f"{MAX_IMAGE_SIDE} pixels on a side. Shrink it in a wrapper; 48 to 96 are usual."
            )
        if entry.frame_shape[0] > MAX_CHANNELS:
            raise HerError(
                f"The image '{entry.name}' has the shape {entry.shape}, and the limit is "
                f"{MAX_CHANNELS} channels. Drop some in a wrapper."
            )
    width = sum(math.prod(entry.shape) for entry in observations.o if not entry.is_image)
    if width > MAX_OBSERVATION_WIDTH:
        raise HerError(
            f"The observation has {width:,} numbers, and the limit is {MAX_OBSERVATION_WIDTH:,}. "
            "Leave some out with env.observation_keys. Images do not count if they have a height "
            "and a width, and the agent has a replay buffer."
        )
    return observations
