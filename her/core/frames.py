"""Images, each kept once and known by its index.

Rows of `o`, `g` and `ag` hold a frame's index in place of its pixels, so a stack of frames or a
relabelled goal costs a few numbers. Two frames have the same index if and only if their pixels are
equal. Each process counts for itself, so rows that come from another process or from a file are
renumbered on arrival, by `Observations.renumber`.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from her.core.errors import HerError

BLANK = 0.0  # the index in padding and in made-up rows


@dataclass(frozen=True)
class _Frame:
    index: float
    pixels: NDArray[Any]


_by_pixels: WeakValueDictionary[tuple[Any, ...], _Frame] = WeakValueDictionary()
_by_index: WeakValueDictionary[float, _Frame] = WeakValueDictionary()
_indices = itertools.count(1.0)


class Frames:
    """Frames [channels, height, width] by index. A frame lives as long as one of these holds it."""

    def __init__(self, state: Iterable[dict[str, NDArray[Any]]] = ()) -> None:
        """`state` is what `to_state` gave, possibly in another process."""
        self._held: dict[float, _Frame] = {}
        self.new_indices = {
            index: self.add(frame)
            for group in state
            for index, frame in zip(group["indices"].tolist(), group["pixels"], strict=True)
        }
        """For each index in `state`, the frame's index in this process."""

    def add(self, pixels: NDArray[Any]) -> float:
        """Keep a copy, unless there is one already, and return its index."""
        content = data, _, _ = pixels.tobytes(), pixels.shape, pixels.dtype
        if (frame := _by_pixels.get(content)) is None:
            frame = _Frame(next(_indices), np.frombuffer(data, pixels.dtype).reshape(pixels.shape))
            _by_pixels[content] = _by_index[frame.index] = frame
        self._held[frame.index] = frame
        return frame.index

    def hold(self, indices: NDArray[Any]) -> "Frames":
        """Also keep these frames, which something else holds now."""
        self._held |= {i: _frame(i) for i in indices.ravel().tolist() if i != BLANK}
        return self

    def keys(self) -> NDArray[Any]:
        return np.fromiter(self._held, np.float64)

    def __getitem__(self, index: float) -> NDArray[Any]:
        return self._held[index].pixels

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return (frame.pixels for frame in self._held.values())

    def __len__(self) -> int:
        return len(self._held)

    def __or__(self, other: "Frames") -> "Frames":
        both = Frames()
        both._held = self._held | other._held
        return both

    def __reduce__(self) -> tuple[Any, ...]:
        return Frames, (self.to_state(),)

    @property
    def nbytes(self) -> int:
        return sum(frame.nbytes for frame in self)

    def to_state(self) -> list[dict[str, NDArray[Any]]]:
        """The indices and the pixels, in one group for each shape and type."""
        groups = defaultdict(list)
        for frame in self._held.values():
            groups[frame.pixels.shape, frame.pixels.dtype].append(frame.index)
        return [
            {"indices": np.array(indices), "pixels": np.stack([self[i] for i in indices])}
            for indices in groups.values()
        ]


def find(indices: NDArray[Any], shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
    """The frames of `indices`, as one array [*indices.shape, *shape]."""
    blank = np.zeros(shape, dtype)
    frames = [blank if i == BLANK else _frame(i).pixels for i in indices.ravel().tolist()]
    return np.array(frames, dtype).reshape(*indices.shape, *shape)


def _frame(index: float) -> _Frame:
    try:
        return _by_index[index]
    except KeyError:
        raise HerError(
            f"No image has the index {index!r}. A task or plug-in must pass on the columns of o, g "
            "and ag that stand for images as they are."
        ) from None
