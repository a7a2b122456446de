"""How an environment's observations and actions map to flat arrays.

A spec is plain data, saved with every policy, so that a policy runs without its environment.
"""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from her.core import Array, Observation, State
from her.errors import HerError


@dataclass(frozen=True)
class Entry:
    """One array inside an observation."""

    path: tuple[str | int, ...]  # the keys that lead to it; none if it is the whole observation
    shape: tuple[int, ...]
    dtype: str = "float64"
    classes: int = 0  # above zero, a discrete value that becomes a one-hot vector
    first_class: int = 0

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path)) or "observation"

    @cached_property
    def width(self) -> int:
        return self.classes or math.prod(self.shape)

    def find(self, observation: Any) -> Array:
        """A copy of the entry, since environments may reuse their arrays."""
        try:
            for key in self.path:
                observation = observation[key]
            return np.array(observation, np.float64)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise HerError(
                f"The observation has no numbers under '{self.name}'. It must have the form of "
                "the environment's observation space."
            ) from error

    def read(self, observation: Any, batch: tuple[int, ...]) -> Array:
        value = self.find(observation)
        if value.shape != batch + self.shape:
            raise HerError(
                f"'{self.name}' has shape {value.shape}, but the observation space calls for "
                f"{batch + self.shape}. Make the two agree."
            )
        if self.classes:
            return (value[..., None] == self.first_class + np.arange(self.classes)).astype(float)
        return value.reshape(*batch, self.width)


@dataclass(frozen=True)
class Observations:
    """Which entries make up `o`, `g` and `ag`."""

    o: tuple[Entry, ...]
    g: tuple[Entry, ...] = ()
    ag: tuple[Entry, ...] = ()

    def batch_shape(self, observation: Any) -> tuple[int, ...]:
        """() for a single observation, (N,) for a batch of N."""
        shape = self.o[0].find(observation).shape
        return shape[:1] if len(shape) > len(self.o[0].shape) else ()

    def read(self, observation: Any, batch: tuple[int, ...] = ()) -> Observation:
        def join(entries: tuple[Entry, ...]) -> Array:
            parts = [entry.read(observation, batch) for entry in entries] or [np.zeros((*batch, 0))]
            return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

        return Observation(join(self.o), join(self.g), join(self.ag))


@dataclass(frozen=True)
class Actions:
    """Continuous actions between `low` and `high`, or a choice among `classes`."""

    shape: tuple[int, ...] = ()
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    dtype: str = "float32"
    classes: int = 0
    first_class: int = 0

    @property
    def width(self) -> int:
        """Columns of `u`."""
        return math.prod(self.shape)

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        return np.array(self.low), np.array(self.high)

    def to_env(self, u: Array) -> Array:
        """`u` in the environment's own units."""
        if self.classes:
            return u[..., 0].astype(np.int64) + self.first_class
        low, high = self.bounds
        action = np.minimum(np.maximum((high + low) / 2 + (high - low) / 2 * u, low), high)
        return action.astype(self.dtype).reshape(u.shape[:-1] + self.shape)

    def from_env(self, actions: Array) -> Array:
        """The inverse of `to_env`, for a batch."""
        flat = np.reshape(actions, (len(actions), -1))
        if self.classes:
            return (flat - self.first_class).astype(np.float32)
        low, high = self.bounds
        u = (2 * flat - high - low) / np.where(high > low, high - low, 1)
        return u.clip(-1, 1).astype(np.float32)

    def random(self, rng: np.random.Generator, n: int) -> Array:
        if self.classes:
            return rng.integers(self.classes, size=(n, 1)).astype(np.float32)
        return rng.uniform(-1, 1, (n, self.width)).astype(np.float32)


@dataclass(frozen=True)
class EnvSpec:
    observations: Observations
    actions: Actions
    horizon: int  # the most steps that an episode takes
    success_key: str | None = None
    info: tuple[Entry, ...] = ()  # what the reward function reads from `info`
    o_dtype: str = "float32"  # goals are always float64, so that their rewards stay exact
    ag_in_o: bool = True  # whether `o` contains the achieved goal
    goal_spread: float = 1.0  # a typical distance between goals, per coordinate
    task_goal_width: int = 0  # columns of `g` that a task adds after the environment's
    vocabulary: tuple[str, ...] = ()  # if given, goals are sentences of indices into it

    @property
    def o_width(self) -> int:
        return sum(entry.width for entry in self.observations.o)

    @property
    def g_width(self) -> int:
        return sum(entry.width for entry in self.observations.g) + self.task_goal_width

    @property
    def ag_width(self) -> int:
        return sum(entry.width for entry in self.observations.ag)

    @property
    def info_width(self) -> int:
        return sum(entry.width for entry in self.info)

    def to_state(self) -> State:
        return asdict(self)

    @classmethod
    def from_state(cls, state: State) -> "EnvSpec":
        def frozen(fields: Mapping[str, Any]) -> State:
            return {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}

        def entries(states: list[State]) -> tuple[Entry, ...]:
            return tuple(Entry(**frozen(entry)) for entry in states)

        parts = {name: entries(part) for name, part in state["observations"].items()}
        nested: State = {
            "observations": Observations(**parts),
            "actions": Actions(**frozen(state["actions"])),
            "info": entries(state["info"]),
        }
        return cls(**frozen(state) | nested)
