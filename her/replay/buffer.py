"""A ring of episodes in one preallocated array."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from her.core.data import STATE_FIELDS, STEP_FIELDS, Array, Episode, Episodes
from her.core.fields import episode_fields
from her.core.frames import Frames
from her.core.observations import Observations
from her.core.spec import EnvSpec
from her.kernels import library
from her.kernels.draw import NativeBuffer


def row_type(spec: EnvSpec) -> np.dtype[np.void]:
    """A state and the step taken from it, side by side so that a sample is one memory access."""
    fields = episode_fields(spec)
    stored = [(field.name, field.buffer_dtype or field.dtype, field.shape) for field in fields]
    return np.dtype(
        [
            *stored[:-1],
            ("t", np.int32),  # steps since the episode's start
            ("left", np.int32),  # steps until its end
            stored[-1],  # the narrowest
            ("terminated", np.bool_),
            ("crashed", np.bool_),
            ("priority", np.bool_),
        ],
        align=True,
    )


def to_rows(
    episodes: Episode | Episodes, dtype: np.dtype[np.void], priority: Array | bool = False
) -> Array:
    """Each episode's T steps as T+1 rows. The last holds the final state and no step."""
    batch = Episodes.stack([episodes])
    t = np.arange(batch.o.shape[1])
    left = batch.length[:, None] - t
    rows = np.zeros(left.shape, dtype)
    for name in STEP_FIELDS:
        rows[name][:, :-1] = getattr(batch, name)
    rows["priority"][:, :-1] = priority
    rows[left == 0] = np.zeros((), dtype)  # a shorter episode has padding there
    for name in STATE_FIELDS:
        rows[name] = getattr(batch, name)
    rows["t"], rows["left"] = t, left
    rows["terminated"] = (left == 1) & batch.terminated[:, None]
    rows["crashed"] = rows["terminated"] & batch.crashed[:, None]
    return rows.ravel().take(np.flatnonzero(left >= 0))


def split_rows(rows: Array) -> Iterator[Array]:
    """The rows of each episode."""
    for start in np.flatnonzero(rows["t"] == 0):
        yield rows[start : start + rows["left"][start] + 1]


def to_episode(rows: Array, frames: Frames | None = None) -> Episode:
    return Episode(
        **{name: rows[name].copy() for name in STATE_FIELDS},
        **{name: rows[name][:-1].copy() for name in STEP_FIELDS},
        terminated=bool(rows["terminated"][-2]),
        crashed=bool(rows["crashed"][-2]),
        frames=frames or Frames(),
        numbers={},
    )


class _Queue:
    """Row positions, first in and first out, from which to draw uniformly."""

    def __init__(self, capacity: int) -> None:
        self.items = np.zeros(capacity, np.int32)
        self.first = self.size = 0

    def push(self, positions: Array) -> None:
        self.items.put(self.first + self.size + np.arange(len(positions)), positions, mode="wrap")
        self.size += len(positions)

    def pop(self, count: int) -> None:
        self.first = (self.first + count) % len(self.items)
        self.size -= count

    def draw(self, rng: np.random.Generator, n: int) -> Array:
        picks = self.first + rng.integers(self.size, size=n)
        return self.items.take(picks, mode="wrap").astype(np.int64)


class EpisodeBuffer:
    """Episodes of any length, back to back. When it is full, the oldest leave whole.

    An episode may wrap around the end of the array, so positions are taken modulo `capacity`.
    Draws depend on the order of the episodes alone, and not on where in the ring they lie.
    """

    MAX_ROWS = 2**31 - 1

    def __init__(
        self, dtype: np.dtype[np.void], capacity: int, layout: Observations | None = None
    ) -> None:
        """If `layout` has images, the buffer holds the frames that its rows name."""
        self.dtype, self._layout = dtype, layout if layout and layout.images else None
        self.clear(capacity)

    def clear(self, capacity: int) -> None:
        """Start again, empty, with room for `capacity` rows."""
        self._rows = np.zeros(0, self.dtype)  # frees the old array before the new one is made
        self._rows = np.zeros(capacity, self.dtype)
        self._steps, self._priority_steps = _Queue(capacity), _Queue(capacity)
        self._frames: deque[Frames] = deque()  # of each episode
        self.capacity = capacity
        self.rows_added = 0  # including those that have left
        self.rows_held = 0
        self._end = 0

    @staticmethod
    def bytes_per_row(dtype: np.dtype[np.void]) -> int:
        return dtype.itemsize + 2 * np.dtype(np.int32).itemsize

    def __len__(self) -> int:
        """The number of transitions."""
        return self._steps.size

    def add(self, rows: Array) -> None:
        """Append whole episodes, as made by `to_rows`."""
        if (longest := rows["left"].max() + 1) > self.capacity:
            raise ValueError(f"an episode of {longest} rows exceeds the capacity {self.capacity}")
        if len(rows) > self.capacity:
            starts = np.flatnonzero(rows["t"] == 0)
            for part in np.split(rows, [starts[len(starts) // 2]]):
                self.add(part)
            return
        if self._layout:
            self._frames.extend(map(self.frames_of, split_rows(rows)))
        if self.rows_held + len(rows) > self.capacity:
            self._drop_oldest(self.rows_held + len(rows) - self.capacity)
        positions = (self._end + np.arange(len(rows))) % self.capacity
        self._rows.put(positions, rows)
        self._steps.push(positions[rows["left"] > 0])
        self._priority_steps.push(positions[rows["priority"]])
        self._end = (self._end + len(rows)) % self.capacity
        self.rows_held += len(rows)
        self.rows_added += len(rows)

    def _drop_oldest(self, count: int) -> None:
        """That many rows, and the rest of the last one's episode."""
        start = self._end - self.rows_held
        count += int(self._rows["left"][(start + count - 1) % self.capacity])
        positions = start + np.arange(count)
        steps = int(self.column("left", positions).astype(bool).sum())
        self._steps.pop(steps)
        self._priority_steps.pop(int(self.column("priority", positions).sum()))
        self.rows_held -= count
        for _ in range(count - steps) if self._layout else ():
            self._frames.popleft()

    def frames_of(self, rows: Array) -> Frames:
        if not self._layout:
            return Frames()
        return self._layout.frames_in(rows["o"], rows["g"], rows["ag"])

    @property
    def frame_bytes(self) -> int:
        """The most that a row's new images take."""
        return self._layout.frame_bytes if self._layout else 0

    def draw(self, rng: np.random.Generator, n: int, priority_share: float = 0.0) -> Array:
        """Positions of `n` transitions: a share from those with priority, the rest from all."""
        if native := self.native():
            return native.positions(rng, n, priority_share)
        positions = self._steps.draw(rng, n)
        if priority_share and self._priority_steps.size:
            chosen = rng.random(n) < priority_share
            positions[chosen] = self._priority_steps.draw(rng, int(chosen.sum()))
        return positions

    def native(self) -> NativeBuffer | None:
        """For the kernels to draw from, if the run uses them."""
        if not (library.active and len(self)):
            return None
        return NativeBuffer(library.active, self._rows, [self._steps, self._priority_steps])

    def rows(self, positions: Array) -> Array:
        """Copies of the rows at `positions`."""
        return self._rows.take(positions, mode="wrap")

    def column(self, name: str, positions: Array) -> Array:
        return self._rows[name][positions % self.capacity]

    def newest(self, count: int) -> Array:
        """Copies of the last `count` rows, oldest first."""
        return self.rows(np.arange(self._end - min(count, self.rows_held), self._end))

    def held(self, name: str, entries: slice) -> Array:
        """Some entries of one field, for every row that is held."""
        return self._rows[name][:, entries][np.arange(self._end - self.rows_held, self._end)]

    def between(self, start: int, end: int) -> Array:
        """Copies of held rows, numbered as `rows_added` counts them, from `start` up to `end`."""
        return self.rows(np.arange(start, end) + self._end - self.rows_added)
