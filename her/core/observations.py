"""Where an observation keeps its numbers and images, and how they become flat rows."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from her.core.data import Array, Observation
from her.core.errors import HerError
from her.core.frames import BLANK, Frames, find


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
