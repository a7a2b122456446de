"""The experience that a search looks at."""

import numpy as np

from her.core.data import Array
from her.replay.buffer import EpisodeBuffer

WINDOW = 51  # consecutive rows. Different windows count as independent.
JITTER = 0.1  # of an entry's root-mean-square change; less is no movement
SELDOM = 0.7  # an achieved goal that moves in a smaller share of random steps is an object


def windows(buffer: EpisodeBuffer, most_rows: int, rng: np.random.Generator) -> list[Array]:
    """Runs of consecutive rows from all over the buffer."""
    starts = np.arange(buffer.rows_added - buffer.rows_held, buffer.rows_added, WINDOW)
    chosen = rng.permutation(starts)[: max(1, most_rows // WINDOW)]
    return [buffer.between(start, min(start + WINDOW, buffer.rows_added)) for start in chosen]


class Steps:
    """Transitions. A state's entries are the observation's, followed by the achieved goal's."""

    def __init__(self, windows: list[Array]) -> None:
        rows = np.concatenate(windows)
        window = np.repeat(np.arange(len(windows)), [len(part) for part in windows])
        first = rows[rows["t"] == 0]
        self._places = np.vstack([first["ag"], rows["g"][rows["left"] > 0]]).astype(float)
        self.starts = first["ag"].astype(float)
        self.start_to_goal = (first["g"] - first["ag"]).astype(float)
        is_step = (rows["left"][:-1] > 0) & (window[:-1] == window[1:])
        at = np.flatnonzero(is_step & ~_strays(rows["ag"][:-1], self._places))
        self.rows, self.following, self.window = rows[at], rows[at + 1], window[at]
        self.before, self.after = (
            np.hstack([part["o"], part["ag"]], dtype=float) for part in (self.rows, self.following)
        )
        self.change, self.u = self.after - self.before, self.rows["u"].astype(float)
        self.o_width, self.width = rows["o"].shape[1], self.before.shape[1]
        self.goal_entries = np.arange(self.o_width, self.width)
        self.moves = moves(self.before, self.after)

    def __len__(self) -> int:
        return len(self.u)

    def places_of(self, goal_entry: int) -> Array:
        """Its values at the starts of episodes, and in their goals."""
        return self._places[:, goal_entry - self.o_width]


def moves(before: Array, after: Array) -> Array:
    """Whether each entry moves in each step, by more than jitter and float32's rounding."""
    typical = np.sqrt(np.mean((after - before) ** 2, axis=0))
    return np.abs(after - before) > np.maximum(JITTER * typical, 1e-6 * np.abs(before))


def seldom_moves(ag: Array, ag2: Array) -> bool:
    """Given random steps, true of an object that lies still until it is touched."""
    return bool(moves(ag, ag2).any(axis=1).mean() < SELDOM)


def _strays(ag: Array, places: Array) -> Array:
    """Rare rows far from all starts and goals, as when an object has fallen off the table."""
    low, high = places.min(axis=0), places.max(axis=0)
    outside = np.abs(ag - (low + high) / 2) > high - low
    return outside[:, outside.mean(axis=0) < 0.05].any(axis=1)
