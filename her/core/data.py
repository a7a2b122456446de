"""The data that every layer shares.

The field's names are used throughout: `o` observation, `u` action, `g` goal, `ag` achieved goal,
`r` reward. Every environment is a goal environment: without goals, `g` and `ag` have width zero.
Continuous actions lie in [-1, 1]; a discrete action is one column that holds its index.
An image is a column that holds its index, as `her/core/frames.py` describes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from her.core.frames import Frames

Array = NDArray[Any]
Metrics = dict[str, float]
Columns = dict[str, Array]  # a number for each environment, or NaN, by name
State = dict[str, Any]
"""Arrays and JSON values, nested in dictionaries and lists: what a checkpoint can hold."""


class Observation(NamedTuple):
    """What a policy sees, one row per environment."""

    o: Array
    g: Array
    ag: Array


class Step(NamedTuple):
    """What came of one action, one row per environment."""

    o: Array
    g: Array
    ag: Array
    r: Array  # the environment's reward
    task_r: Array  # the task's reward, which is `r` until the task rewrites it
    success: Array  # 1, 0, or NaN where nothing defines success
    terminated: Array
    truncated: Array
    info: Array  # the entries of `info` that the reward function reads


Act = Callable[[Observation, Array], Array]
"""Maps observations, and the indices of the environments that they come from, to actions."""


@dataclass(frozen=True)
class Episode:
    """One episode of T steps: T+1 rows of `o` and `ag`, and T of the other arrays."""

    o: Array
    ag: Array
    g: Array
    u: Array
    r: Array
    task_r: Array
    success: Array
    info: Array
    terminated: bool  # the last state is terminal, as opposed to cut off by a limit
    frames: Frames = field(default_factory=Frames)  # the images that `o`, `g` and `ag` name
    goal_r: Array | float = 0.0  # the part of `task_r` that is for the step's own goal alone
    crashed: bool = False  # it terminated in a failure, which is one under every goal
    numbers: Metrics = field(default_factory=dict)  # of a test episode: figures of its `info`

    def __post_init__(self) -> None:
        if np.shape(self.goal_r) != np.shape(self.r):
            object.__setattr__(self, "goal_r", np.zeros(len(self.r)))

    def __len__(self) -> int:
        return len(self.u)

    def part(self, start: int, end: int) -> "Episode":
        """The steps from `start` up to `end`."""
        return Episode(
            **{name: getattr(self, name)[start : end + 1] for name in STATE_FIELDS},
            **{name: getattr(self, name)[start:end] for name in STEP_FIELDS},
            terminated=self.terminated and end == len(self),
            crashed=self.crashed and end == len(self),
            frames=self.frames,
        )


STATE_FIELDS = ("o", "ag")
STEP_FIELDS = ("g", "u", "r", "task_r", "success", "info", "goal_r")
END_FIELDS = ("terminated", "crashed")


@dataclass(frozen=True)
class Episodes:
    """N episodes, padded: `o` and `ag` are [N, T+1, ...] and the other arrays [N, T, ...]."""

    o: Array
    ag: Array
    g: Array
    u: Array
    r: Array
    task_r: Array
    success: Array
    info: Array
    terminated: Array  # [N]
    length: Array  # [N]
    goal_r: Array
    crashed: Array  # [N]
    frames: Frames = field(default_factory=Frames)

    def __len__(self) -> int:
        return len(self.length)

    def __getitem__(self, i: int) -> Episode:
        """A copy of episode `i` without its padding."""
        length = self.length[i]
        return Episode(
            **{name: getattr(self, name)[i, : length + 1].copy() for name in STATE_FIELDS},
            **{name: getattr(self, name)[i, :length].copy() for name in STEP_FIELDS},
            **{name: getattr(self, name)[i].item() for name in END_FIELDS},
            frames=self.frames,
        )

    def __iter__(self) -> Iterator[Episode]:
        return (self[i] for i in range(len(self)))

    @property
    def steps(self) -> Array:
        """[N, T]: which entries are steps, and not padding."""
        return np.arange(self.u.shape[1]) < self.length[:, None]

    def last(self, values: Array) -> Array:
        """Of `values` [N, T, ...], those at each episode's last step."""
        return values[np.arange(len(self)), self.length - 1]

    def take(self, chosen: Array) -> "Episodes":
        """Copies of some, with no more padding than the longest needs."""
        longest = self.length[chosen].max(initial=1)
        return Episodes(
            **{name: getattr(self, name)[chosen, : longest + 1] for name in STATE_FIELDS},
            **{name: getattr(self, name)[chosen, :longest] for name in STEP_FIELDS},
            **{name: getattr(self, name)[chosen] for name in END_FIELDS},
            length=self.length[chosen],
            frames=self.frames,
        )

    @classmethod
    def stack(cls, episodes: Sequence["Episode | Episodes"]) -> "Episodes":
        """Join episodes or batches of them, padding the shorter ones with zeros."""
        parts = [part if isinstance(part, Episodes) else _batch_of(part) for part in episodes]
        if len(parts) == 1:
            return parts[0]
        length = np.concatenate([part.length for part in parts])

        def padded(name: str) -> Array:
            arrays = [getattr(part, name) for part in parts]
            longest = max(arrays, key=lambda array: array.shape[1])
            joined, start = np.zeros((len(length), *longest.shape[1:]), longest.dtype), 0
            for array in arrays:
                joined[start : start + len(array), : array.shape[1]] = array
                start += len(array)
            return joined

        return cls(
            **{name: padded(name) for name in STATE_FIELDS + STEP_FIELDS},
            **{name: np.concatenate([getattr(p, name) for p in parts]) for name in END_FIELDS},
            length=length,
            frames=Frames().hold(np.concatenate([part.frames.keys() for part in parts])),
        )


def _batch_of(episode: Episode) -> Episodes:
    return Episodes(
        **{name: getattr(episode, name)[None] for name in STATE_FIELDS + STEP_FIELDS},
        **{name: np.array([getattr(episode, name)], bool) for name in END_FIELDS},
        length=np.array([len(episode)]),
        frames=episode.frames,
    )


@dataclass(frozen=True)
class Batch:
    """Transitions, one per row. `o2` and `ag2` belong to the state after the action."""

    o: Array
    ag: Array
    g: Array
    u: Array
    r: Array
    o2: Array
    ag2: Array
    terminated: Array
    success: Array  # for the goal that was pursued, also where `g` has been relabelled
    relabelled: Array
    info: Array
    goal_r: Array  # as in `Episode`
    crashed: Array
    # With a history, [N, 2, *spec.past_shape]: the decisions before `o`, and those before `o2`.
    past: Array = field(default_factory=lambda: np.zeros((0, 2, 0, 0)))

    def __post_init__(self) -> None:
        if not self.past.size:
            object.__setattr__(self, "past", np.zeros((len(self.u), 2, 0, 0)))

    def __len__(self) -> int:
        return len(self.u)

    def __getitem__(self, rows: slice | Array) -> "Batch":
        return Batch(**{each.name: getattr(self, each.name)[rows] for each in fields(self)})


def visited(episodes: list[Episode]) -> Observation:
    """What the policy saw at every step of `episodes`."""
    return Observation(
        np.concatenate([episode.o[:-1] for episode in episodes]),
        np.concatenate([episode.g for episode in episodes]),
        np.concatenate([episode.ag[:-1] for episode in episodes]),
    )


class Hooks(Protocol):
    """What a task may do to episodes while they are collected."""

    may_set_goals: bool

    def start(self, first: Observation, seeds: Array) -> Observation: ...

    def rewrite(self, before: Observation, step: Step, t: Array) -> Step: ...
