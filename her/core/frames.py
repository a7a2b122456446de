"""Images, each kept once and known by a key.

Rows of `o`, `g` and `ag` hold a frame's key in place of its pixels, so a stack of frames or a
relabelled goal costs a few numbers. The key is a hash of the content, as a float from 0 to 1. Equal
frames therefore have the same key, in every process and after every resume.
"""

import hashlib
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from her.core.errors import HerError

BLANK = 0.0  # the key in padding and in made-up rows

_alive: weakref.WeakValueDictionary[float, NDArray[Any]] = weakref.WeakValueDictionary()


class Frames:
    """Frames [channels, height, width] by key. `find` knows a frame while any of these holds it."""

    def __init__(self, frames: Iterable[NDArray[Any]] = ()) -> None:
        self._held: dict[float, NDArray[Any]] = {}
        for frame in frames:
            self.add(frame)

    def add(self, frame: NDArray[Any]) -> float:
        """Keep a copy, unless there is one already, and return its key."""
        frame = frame.copy()
        frame.flags.writeable = False
        digest = hashlib.sha1(f"{frame.shape}{frame.dtype}".encode(), usedforsecurity=False)
        digest.update(frame.data)
        key = (int.from_bytes(digest.digest()[:7]) >> 3) / 2**53
        self._held[key] = _alive.setdefault(key, frame)
        return key

    def hold(self, keys: NDArray[Any]) -> "Frames":
        """Also keep these frames, which something else holds now."""
        self._held |= {key: _frame(key) for key in keys.ravel().tolist() if key != BLANK}
        return self

    def keys(self) -> NDArray[Any]:
        return np.fromiter(self._held, np.float64)

    def named_in(self, *arrays: NDArray[Any]) -> "Frames":
        """Those whose keys occur in any of `arrays`."""
        keys = self.keys()
        return Frames().hold(keys[np.isin(keys, np.concatenate([a.ravel() for a in arrays]))])

    def __getitem__(self, key: float) -> NDArray[Any]:
        return self._held[key]

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return iter(self._held.values())

    def __len__(self) -> int:
        return len(self._held)

    def __or__(self, other: "Frames") -> "Frames":
        both = Frames()
        both._held = self._held | other._held
        return both

    def __reduce__(self) -> tuple[Any, ...]:
        return Frames, (list(self),)

    @property
    def nbytes(self) -> int:
        return sum(frame.nbytes for frame in self)

    def to_state(self) -> list[NDArray[Any]]:
        """One array for each shape and type."""
        alike = defaultdict(list)
        for frame in self:
            alike[frame.shape, frame.dtype].append(frame)
        return [np.stack(frames) for frames in alike.values()]

    @classmethod
    def from_state(cls, state: Iterable[NDArray[Any]]) -> "Frames":
        return cls(frame for frames in state for frame in frames)


def find(keys: NDArray[Any], shape: tuple[int, ...], dtype: str) -> NDArray[Any]:
    """The frames of `keys`, as one array [*keys.shape, *shape]."""
    blank = np.zeros(shape, dtype)
    frames = [blank if key == BLANK else _frame(key) for key in keys.ravel().tolist()]
    return np.array(frames, dtype).reshape(*keys.shape, *shape)


def _frame(key: float) -> NDArray[Any]:
    try:
        return _alive[key]
    except KeyError:
        raise HerError(
            f"No image has the key {key!r}. A task or plug-in must pass on the columns of o, g and "
            "ag that stand for images as they are."
        ) from None
