"""The data that every layer shares.

The field's names are used throughout: `o` observation, `u` action, `g` goal, `ag` achieved goal,
`r` reward. Every environment is a goal environment: without goals, `g` and `ag` have width zero.
Continuous actions lie in [-1, 1]; a discrete action is one column that holds its index.
An image is a column that holds its key, as `her/frames.py` describes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from her.frames import Frames

Array = NDArray[Any]
Metrics = dict[str, float]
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
    task_r: Array  # `r` until a task rewrites it; once stored, what the task needs for scoring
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
    frames: Frames = field(default_factory=Frames)  # the images whose keys are in `o`, `g` and `ag`

    def __len__(self) -> int:
        return len(self.u)


STATE_FIELDS = ("o", "ag")
STEP_FIELDS = ("g", "u", "r", "task_r", "success", "info")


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
    frames: Frames = field(default_factory=Frames)

    def __len__(self) -> int:
        return len(self.length)

    def __getitem__(self, i: int) -> Episode:
        """A copy of episode `i` without its padding."""
        length = self.length[i]
        return Episode(
            **{name: getattr(self, name)[i, : length + 1].copy() for name in STATE_FIELDS},
            **{name: getattr(self, name)[i, :length].copy() for name in STEP_FIELDS},
            terminated=bool(self.terminated[i]),
            frames=self.frames,
        )

    def __iter__(self) -> Iterator[Episode]:
        return (self[i] for i in range(len(self)))

    @classmethod
    def stack(cls, episodes: list[Episode]) -> "Episodes":
        """Join episodes, padding the shorter ones with zeros."""

        def padded(name: str) -> Array:
            arrays = [getattr(episode, name) for episode in episodes]
            longest = max(arrays, key=len)
            joined = np.zeros((len(arrays), *longest.shape), longest.dtype)
            for row, array in zip(joined, arrays, strict=True):
                row[: len(array)] = array
            return joined

        return cls(
            **{name: padded(name) for name in STATE_FIELDS + STEP_FIELDS},
            terminated=np.array([episode.terminated for episode in episodes]),
            length=np.array([len(episode) for episode in episodes]),
            frames=Frames().hold(np.concatenate([episode.frames.keys() for episode in episodes])),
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
