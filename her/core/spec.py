"""How an environment's observations and actions map to flat arrays.

A spec is plain data, saved with every policy, so that a policy runs without its environment.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from her.core.data import Array, Observation, State
from her.core.errors import HerError
from her.core.frames import BLANK, Frames, find
from her.core.objects import Objects


@dataclass(frozen=True)
class Entry:
    """One array inside an observation."""

    path: tuple[str | int, ...]  # the keys that lead to it; none if it is the whole observation
    shape: tuple[int, ...]
    dtype: str = "float64"
    classes: int = 0  # above zero, a discrete value that becomes a one-hot vector
    first_class: int = 0
    newest: tuple[int, ...] = ()  # of stacked frames, the flat indices of the one that is read
    height_axis: int | None = None  # of an image, whose width comes next. Other axes are channels
    stack: int = 1  # how many of an image's latest frames make up an observation, oldest first
    privileged: bool = False  # whether it is for the critic alone

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path)) or "observation"

    @property
    def is_image(self) -> bool:
        return self.height_axis is not None

    @cached_property
    def width(self) -> int:
        if self.is_image:
            return self.stack
        return self.classes or len(self.newest) or math.prod(self.shape)

    @cached_property
    def frame_shape(self) -> tuple[int, int, int]:
        """An image's channels, height and width."""
        height, width = (self.shape[axis] for axis in self.sides)
        return math.prod(self.shape) // (height * width), height, width

    @property
    def sides(self) -> tuple[int, int]:
        """An image's two axes, counted from the end so that they hold for a batch too."""
        assert self.height_axis is not None
        return self.height_axis - len(self.shape), self.height_axis + 1 - len(self.shape)

    def frames(self, indices: Array) -> Array:
        """[*indices.shape, channels, height, width]"""
        return find(indices, self.frame_shape, self.dtype)

    def find(self, observation: Any) -> Array:
        """A copy of the entry, since environments may reuse their arrays."""
        value = observation
        try:
            for key in self.path:
                value = value[key]
            return np.array(value, None if self.is_image else np.float64)
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise HerError(
                f"The observation has no numbers under '{self.name}': it is {_form(observation)}. "
                "It must have the form of the environment's observation space."
            ) from error

    def read(self, observation: Any, batch: tuple[int, ...], held: Frames | None = None) -> Array:
        """An image goes into `held`, and its index fills the whole stack."""
        value = self.find(observation)
        if value.shape != batch + self.shape:
            raise HerError(
                f"'{self.name}' has shape {value.shape}, but the observation space calls for "
                f"{batch + self.shape}. Make the two agree."
            )
        if self.is_image:
            frames = np.moveaxis(self._pixels(value), self.sides, (-2, -1))
            indices = map(
                (Frames() if held is None else held).add, frames.reshape(-1, *self.frame_shape)
            )
            return np.fromiter(indices, np.float64).reshape(*batch, 1).repeat(self.stack, axis=-1)
        if self.classes:
            return (value[..., None] == self.first_class + np.arange(self.classes)).astype(float)
        flat = value.reshape(*batch, math.prod(self.shape))
        return flat[..., list(self.newest)] if self.newest else flat

    def _pixels(self, value: Array) -> Array:
        """In the space's type."""
        if value.dtype.kind not in "biuf" or not np.isfinite(value).all():
            raise HerError(
                f"The image '{self.name}' holds NaN, infinity or no numbers. Clip a depth image to "
                "the camera's range."
            )
        pixels = value.astype(self.dtype, copy=False)
        if pixels is not value and pixels.dtype.kind != "f" and not np.array_equal(pixels, value):
            raise HerError(
                f"The image '{self.name}' holds {value.dtype} values that do not fit {self.dtype}, "
                "which the observation space calls for. Make the two agree."
            )
        return pixels

    def unflatten(self, rows: Array) -> Array:
        """The inverse of `read` for a batch. Every frame of a stack is a copy of the newest."""
        if self.is_image:
            channels = np.delete(self.shape, self.sides)
            frames = self.frames(rows[:, -1]).reshape(len(rows), *channels, *self.frame_shape[1:])
            return np.moveaxis(frames, (-2, -1), self.sides)
        if self.classes:
            rows = rows.argmax(axis=1) + self.first_class
        elif self.newest:
            copies = math.prod(self.shape) // self.width
            interleaved = self.newest[-1] - self.newest[0] >= self.width
            rows = rows.repeat(copies, axis=1) if interleaved else np.tile(rows, copies)
        return rows.reshape(-1, *self.shape).astype(self.dtype)


def _form(value: Any) -> str:
    if isinstance(value, Mapping):
        parts = ", ".join(f"{key!r}: {_form(part)}" for key, part in value.items())
        return f"a dictionary {{{parts}}}"
    if hasattr(value, "shape"):
        return f"an array of shape {tuple(value.shape)}"
    length = f" of {len(value)}" if isinstance(value, list | tuple) else ""
    return "None" if value is None else f"a {type(value).__name__}{length}"


def first_not_finite(entries: tuple[Entry, ...], observation: Any, batch: tuple[int, ...]) -> str:
    """As in "NaN in observation[1]". Empty if all are finite."""
    for entry in entries:
        values = entry.find(observation).reshape(*batch, -1)
        for index in map(tuple, np.argwhere(~np.isfinite(values))):
            return f"{str(values[index]).replace('nan', 'NaN')} in {entry.name}[{index[-1]}]"
    return ""


@dataclass(frozen=True)
class Observations:
    """Which entries make up `o`, `g` and `ag`. In `o`, privileged ones or images come last."""

    o: tuple[Entry, ...]
    g: tuple[Entry, ...] = ()
    ag: tuple[Entry, ...] = ()

    def batch_shape(self, observation: Any) -> tuple[int, ...]:
        """() for a single observation, (N,) for a batch of N."""
        shape = self.o[0].find(observation).shape
        return shape[:1] if len(shape) > len(self.o[0].shape) else ()

    def read(
        self, observation: Any, batch: tuple[int, ...] = (), held: Frames | None = None
    ) -> Observation:
        def join(entries: tuple[Entry, ...]) -> Array:
            parts = [e.read(observation, batch, held) for e in entries] or [np.zeros((*batch, 0))]
            return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

        return Observation(join(self.o), join(self.g), join(self.ag))

    @cached_property
    def images(self) -> tuple[Entry, ...]:
        return tuple(entry for entry in self.o + self.g + self.ag if entry.is_image)

    @property
    def goals_are_nested(self) -> bool:
        return any(len(entry.path) > 1 for entry in self.g)

    @property
    def goals_are_images(self) -> bool:
        return any(entry.is_image for entry in self.g)

    @property
    def frame_bytes(self) -> int:
        """The most that the new images of a step take. A goal's stays the same."""
        changing = {entry.path: entry for entry in self.o + self.ag if entry.is_image}
        return sum(math.prod(e.shape) * np.dtype(e.dtype).itemsize for e in changing.values())

    def image_columns(self, part: str) -> list[tuple[Entry, slice]]:
        """The images in "o", "g" or "ag", each with the columns of its indices."""
        entries = getattr(self, part)
        ends = itertools.accumulate(entry.width for entry in entries)
        pairs = zip(entries, ends, strict=True)
        return [(entry, slice(end - entry.width, end)) for entry, end in pairs if entry.is_image]

    def frames_in(self, o: Array, g: Array, ag: Array) -> Frames:
        """Holds every frame that these rows name."""
        frames = Frames()
        for indices in self._index_columns(o, g, ag):
            frames.hold(indices)
        return frames

    def renumber(self, arrived: Frames, o: Array, g: Array, ag: Array) -> None:
        """Give rows that came from elsewhere, with the frames `arrived`, this process's indices."""
        for indices in self._index_columns(o, g, ag):
            new = [arrived.new_indices.get(i, BLANK) for i in indices.ravel().tolist()]
            indices[...] = np.reshape(new, indices.shape)

    def _index_columns(self, o: Array, g: Array, ag: Array) -> list[Array]:
        parts = {"o": o, "g": g, "ag": ag} if self.images else {}
        return [x[..., c] for part, x in parts.items() for _, c in self.image_columns(part)]


@dataclass(frozen=True)
class GoalMap:
    """Where the goals lie in an observation that does not name them.

    The indices are columns of `flat`. Without `desired`, the `achieved` columns are the offset
    between the two goals, and the desired goal is zero.
    """

    observation: tuple[Entry, ...]
    info: tuple[Entry, ...] = ()
    achieved: tuple[int, ...] = ()
    desired: tuple[int, ...] = ()
    radius: float = 0.0  # of success, when the run began
    aim: float = 1.0  # the share of that radius within which the learned reward pays
    shift: tuple[float, ...] = ()  # added to the achieved goal
    hidden: tuple[int, ...] = ()  # these depend on the goal
    previous: tuple[tuple[int, int], ...] = ()  # each entry with the one that holds its last value
    effector: tuple[int, ...] = ()

    @property
    def is_offset(self) -> bool:
        return not self.desired

    @cached_property
    def observation_width(self) -> int:
        return sum(entry.width for entry in self.observation)

    @property
    def width(self) -> int:
        return self.observation_width + sum(entry.width for entry in self.info)

    @cached_property
    def unseen(self) -> frozenset[int]:
        """The columns that tell the episode's own goal, and so would belie a relabelled one."""
        return frozenset([*self.hidden, *(self.desired or self.achieved)])

    def flat(self, observation: Any, info: Any, batch: tuple[int, ...] = ()) -> Array:
        """All numbers side by side, and then a zero."""
        parts = [entry.read(observation, batch) for entry in self.observation]
        for entry in self.info:
            if entry.path[0] not in info:
                raise HerError(
                    f"The goal is in info['{entry.path[0]}'], which is missing. A policy needs it "
                    "as each episode begins: call policy(observation, info=info)."
                )
            parts.append(entry.read(info, batch))
        return np.concatenate([*parts, np.zeros((*batch, 1))], axis=-1)

    def split(self, flat: Any, shift: Any = None) -> dict[str, Any]:
        """A goal dictionary, of arrays; or of tensors, if `shift` is given as one.

        Its observation keeps the indices of the environment's. Unseen entries are zero, a previous
        value becomes the change since, and the effector's offset from the object comes last.
        """
        plus, minus = self._differences
        shift = np.array(self.shift or 0.0) if shift is None else shift
        return {
            "observation": flat[..., plus] - flat[..., minus],
            "achieved_goal": flat[..., list(self.achieved)] + shift,
            "desired_goal": flat[..., list(self.desired or [self.width] * len(self.achieved))],
        }

    def joined(self, o: Array, g: Array, ag: Array) -> Array:
        """The inverse of `split`, for the observation's columns. Hidden ones stay zero."""
        flat = np.zeros((len(o), self.width))
        flat[:, : self.observation_width] = o[:, : self.observation_width]
        flat[:, list(self.achieved)] = ag - np.array(self.shift or 0.0)
        flat[:, list(self.desired)] = g[:, : len(self.desired)]
        for _ in self.previous:  # an entry may be the newer one of another pair
            newer, older = np.transpose(self.previous)
            flat[:, older] = flat[:, newer] - o[:, older]
        return flat[:, : self.observation_width]

    @cached_property
    def _differences(self) -> tuple[list[int], list[int]]:
        zero = self.width
        pairs = [(i, zero) for i in range(self.observation_width)]
        for newer, older in self.previous:
            pairs[older] = newer, older
        pairs += zip(self.effector, self.achieved, strict=False)
        pairs = [(zero, zero) if self.unseen.intersection(pair) else pair for pair in pairs]
        return [plus for plus, _ in pairs], [minus for _, minus in pairs]


@dataclass(frozen=True)
class Actions:
    """Continuous actions between `low` and `high`, or a choice among `classes`.

    A choice that has a `shape` is one of all the integer arrays from `low` to `high`.
    """

    shape: tuple[int, ...] = ()
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    dtype: str = "float32"
    classes: int = 0
    first_class: int = 0
    max_change: tuple[float, ...] = ()  # of each entry, from one action to the next

    @property
    def width(self) -> int:
        """Columns of `u`."""
        return 1 if self.classes else math.prod(self.shape)

    @cached_property
    def choices(self) -> Array:
        """The environment's action for each of the `classes`."""
        if not self.shape:
            return self.first_class + np.arange(self.classes, dtype=np.int64)
        ranges = (range(int(a), int(b) + 1) for a, b in zip(self.low, self.high, strict=True))
        combinations = np.array(list(itertools.product(*ranges)), self.dtype)
        return combinations.reshape(self.classes, *self.shape)

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        return np.array(self.low), np.array(self.high)

    @property
    def input_width(self) -> int:
        """Of an action as a network's input, where a discrete one is one-hot."""
        return self.classes or self.width

    @cached_property
    def idle(self) -> Array:
        """Zero, or the middle of bounds that exclude it, or the choice nearest to zero."""
        if self.classes:
            return self.choices[np.abs(self.choices).reshape(self.classes, -1).sum(axis=1).argmin()]
        low, high = self.bounds
        return np.where((low <= 0) & (high >= 0), 0, (low + high) / 2)

    @cached_property
    def idle_u(self) -> Array:
        return self.from_env(np.array([self.idle]))[0]

    @cached_property
    def max_u_change(self) -> Array:
        """`max_change` in the units of `u`, less what rounding to float32 could add."""
        low, high = self.bounds
        change = 2 * np.array(self.max_change) / np.where(high > low, high - low, 1)
        return np.maximum(change - 1e-6, change / 2)

    def limited(self, u: Array, before: Array) -> Array:
        """The action nearest to `u` that may follow the action `before`."""
        if not self.max_change:
            return u
        nearest = np.clip(u, before - self.max_u_change, before + self.max_u_change)
        return nearest.clip(-1, 1).astype(np.float32)  # a person's action may have lain outside

    def scaled(self, scale: float) -> "Actions":
        """With bounds that are nearer to their middle."""
        if scale == 1 or self.classes:
            return self
        low, high = self.bounds
        margin = (1 - scale) * (high - low) / 2
        return replace(
            self, low=tuple((low + margin).tolist()), high=tuple((high - margin).tolist())
        )

    def to_env(self, u: Array) -> Array:
        """`u` in the environment's own units."""
        if self.classes:
            return self.choices.take(u[..., 0].astype(np.int64), axis=0)
        low, high = self.bounds
        action = np.minimum(np.maximum((high + low) / 2 + (high - low) / 2 * u, low), high)
        return action.astype(self.dtype).reshape(u.shape[:-1] + self.shape)

    def from_env(self, actions: Array, limit: float = 1.0) -> Array:
        """The inverse of `to_env`, for a batch. Each entry is clipped to [-limit, limit]."""
        flat = np.reshape(actions, (len(actions), -1))
        low, high = self.bounds
        if self.classes and self.shape:
            index = np.ravel_multi_index((flat - low).astype(int).T, (high - low + 1).astype(int))
            return np.array(index, np.float32)[:, None]
        if self.classes:
            return (flat - self.first_class).astype(np.float32)
        u = (2 * flat - high - low) / np.where(high > low, high - low, 1)
        return u.clip(-limit, limit).astype(np.float32)

    def random(self, rng: np.random.Generator, n: int) -> Array:
        if self.classes:
            return rng.integers(self.classes, size=(n, 1)).astype(np.float32)
        return rng.uniform(-1, 1, (n, self.width)).astype(np.float32)


@dataclass(frozen=True)
class EnvSpec:
    observations: Observations
    actions: Actions
    horizon: int  # episodes are cut after this many steps
    success_key: str | None = None
    info: tuple[Entry, ...] = ()  # what the reward function reads from `info`
    o_dtype: str = "float32"  # goals are always float64, so that their rewards stay exact
    ag_in_o: bool = True  # whether `o` contains the achieved goal
    goal_spread: float = 1.0  # a typical distance between goals, per coordinate
    task_goal_width: int = 0  # columns of `g` that a task adds after the environment's
    has_skills: bool = False  # whether those columns are the number of a skill, one-hot
    vocabulary: tuple[str, ...] = ()  # if given, goals are sentences of indices into it
    seen_length: int | None = None  # without a declared limit, the longest random episode
    own_process: bool = False  # whether each instance of the environment needs a process to itself
    nonpositive_values: bool | None = None  # whether a goal task keeps values at or below zero
    action_repeat: int = 1  # steps for which each action is held
    probe_stream: int = 1  # a resumed run probes with the actions that it began with
    history: int = 1  # how many of its latest observations the policy sees
    goal_map: GoalMap | None = None  # makes what `observations` reads, of the environment's own
    holds_actions: bool = False  # whether a loaded policy does, since its run chose to repeat them
    objects: Objects | None = None  # if the networks see one of several objects at a time

    @property
    def for_networks(self) -> "EnvSpec":
        """The spec of what the networks see, and the buffer holds: with objects, of one's view."""
        if not (objects := self.objects):
            return self
        o = tuple(Entry((name,), (width,)) for name, width in objects.view_widths.items() if width)
        g, ag = ((Entry((f"{k}_goal",), (objects.goal_width,)),) for k in ("desired", "achieved"))
        return replace(
            self,
            observations=Observations(o, g, ag),
            info=(Entry(("others_moved",), ()),),
            ag_in_o=self.ag_in_o and bool(objects.own[0]),
            objects=None,
        )

    @property
    def views_per_step(self) -> int:
        """How many rows of a buffer a step takes."""
        return len(self.objects) if self.objects else 1

    def probe_rng(self, seed: int) -> np.random.Generator:
        """For random actions. `default_rng(seed)` would repeat what `reset(seed=seed)` draws."""
        return np.random.default_rng([seed, self.probe_stream])

    @property
    def episode_length(self) -> int:
        """How long episodes are expected to be. It sets defaults, and cuts nothing."""
        return min(self.seen_length or self.horizon, self.horizon)

    @property
    def o_width(self) -> int:
        return sum(entry.width for entry in self.observations.o)

    @property
    def o_numbers(self) -> int:
        """The columns of `o` that come before the indices of its images."""
        return sum(entry.width for entry in self.observations.o if not entry.is_image)

    @property
    def g_width(self) -> int:
        return sum(entry.width for entry in self.observations.g) + self.task_goal_width

    @property
    def ag_width(self) -> int:
        return sum(entry.width for entry in self.observations.ag)

    @property
    def privileged_width(self) -> int:
        return sum(entry.width for entry in self.observations.o if entry.privileged)

    @property
    def past_shape(self) -> tuple[int, int]:
        """The earlier decisions that a policy sees, and the width of each. See `core/past.py`."""
        return self.history - 1, self.o_width + self.ag_width + self.actions.input_width

    @property
    def has_memory(self) -> bool:
        """Whether an action depends on earlier steps, other than through stacked images."""
        return self.history > 1 or bool(self.actions.max_change)

    @property
    def goals_are_offsets(self) -> bool:
        """Whether only the difference between `g` and `ag` means anything."""
        return bool(self.goal_map and self.goal_map.is_offset)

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
        if mapping := state.get("goal_map"):
            inner: State = {name: entries(mapping[name]) for name in ("observation", "info")}
            inner["previous"] = tuple(map(tuple, mapping["previous"]))
            nested["goal_map"] = GoalMap(**frozen(mapping) | inner)
        if objects := state.get("objects"):
            tables: State = {
                name: tuple(map(tuple, objects[name])) for name in ("goals", "own", "gain")
            }
            nested["objects"] = Objects(**frozen(objects) | tables)
        return cls(**frozen(state) | nested)
