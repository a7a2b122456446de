"""Drawing from a replay buffer in native code. The structures are those of draw.c."""

import ctypes
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from her.core.data import Array
from her.kernels.library import Library


class Queue(Protocol):
    items: Array
    first: int
    size: int


class _Random(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_void_p) for name in ("next_double", "next_uint32", "state"))


class _Queue(ctypes.Structure):
    _fields_ = (("items", ctypes.c_void_p), ("first", ctypes.c_int64), ("size", ctypes.c_int64))


class _Buffer(ctypes.Structure):
    _fields_ = (
        ("rows", ctypes.c_void_p),
        *((name, ctypes.c_int64) for name in ("capacity", "row", "ag", "g", "left", "goal")),
        *((name, _Queue) for name in ("steps", "priority_steps")),
    )


class NativeBuffer:
    """A buffer that is not empty, as it is now. It must not change while this is in use."""

    def __init__(self, library: Library, rows: Array, queues: Sequence[Queue]) -> None:
        self._library, self._goal = library, rows.dtype["g"]
        fields = dict(rows.dtype.fields or {})
        offsets = (fields[name][1] for name in ("ag", "g", "left"))
        layout = len(rows), rows.itemsize, *offsets, self._goal.itemsize
        native = (_Queue(queue.items.ctypes.data, queue.first, queue.size) for queue in queues)
        self._buffer = ctypes.byref(_Buffer(rows.ctypes.data, *layout, *native))

    def positions(self, rng: np.random.Generator, n: int, priority_share: float) -> Array:
        draws, positions = np.empty(n), np.empty(n, np.int64)
        self._library.draw_positions(
            self._buffer, _random(rng), n, priority_share, draws.ctypes.data, positions.ctypes.data
        )
        return positions

    def future_goals(
        self,
        rng: np.random.Generator,
        positions: Array,
        achieved_share: float,
        real_share: float,
        window: int,
    ) -> Array:
        """`positions` must be ones that were drawn from this buffer."""
        positions = np.ascontiguousarray(positions, np.int64)
        draws, goals = np.empty(len(positions)), np.empty(len(positions), self._goal)
        self._library.future_goals(
            *(self._buffer, _random(rng), len(positions), positions.ctypes.data),
            *(achieved_share, real_share, window, draws.ctypes.data, goals.ctypes.data),
        )
        return goals


def _random(rng: np.random.Generator) -> object:
    interface = rng.bit_generator.ctypes
    functions = interface.next_double, interface.next_uint32
    addresses = (ctypes.cast(function, ctypes.c_void_p) for function in functions)
    return ctypes.byref(_Random(*addresses, interface.state))
