"""The experience that a search looks at."""

import numpy as np

from her.core.data import Array
from her.discovery import movement
from her.discovery.movement import TaskScale
from her.replay.buffer import EpisodeBuffer

WINDOW = 51  # consecutive rows. Different windows count as independent.
SCANNED = 20  # times as many windows as are needed, in search of rare events


def windows(buffer: EpisodeBuffer, max_rows: int, rng: np.random.Generator) -> list[Array]:
    """Runs of consecutive rows from all over the buffer.

    Up to a quarter are chosen for a crash or a large extra reward. A policy learns to avoid those,
    and the evidence against a symmetry must not fade as the buffer grows.
    """
    count = max(1, max_rows // WINDOW)
    starts = np.arange(buffer.rows_added - buffer.rows_held, buffer.rows_added, WINDOW)
    scanned = rng.permutation(starts)[: SCANNED * count]

    def window(start: int) -> Array:
        return buffer.between(start, min(start + WINDOW, buffer.rows_added))

    sizes = np.array([np.abs(_outcomes(window(at))[:, :2]).max(axis=0) for at in scanned])
    largest = [i for column in sizes.T for i in np.argsort(-column)[: count // 8] if column[i]]
    chosen = list(dict.fromkeys([*largest, *range(len(scanned))]))[:count]
    return [window(scanned[i]) for i in sorted(chosen)]


class Steps:
    """Transitions, without those that have wild readings.

    A state's entries are the observation's, followed by the achieved goal's.
    """

    def __init__(self, windows: list[Array], scale: TaskScale) -> None:
        rows = np.concatenate(windows)
        window = np.repeat(np.arange(len(windows)), [len(part) for part in windows])
        states = np.hstack([rows["o"], rows["ag"]], dtype=float)
        self.o_width, self.width = rows["o"].shape[1], states.shape[1]
        self.goal_entries = np.arange(self.o_width, self.width)

        at = np.flatnonzero((rows["left"][:-1] > 0) & (window[:-1] == window[1:]))
        wild = movement.wild_steps(states[at], states[at + 1], scale)
        wild_goal = movement.wild_steps(rows["g"][at], rows["g"][at], scale)
        at = at[~(wild | wild_goal)]
        first = at[rows["t"][at] == 0]
        self.starts, self.start_to_goal = states[first], rows["g"][first] - rows["ag"][first]
        self._places = np.vstack([rows["ag"][first], rows["g"][at]]).astype(float)

        at = at[~_strays(rows["ag"][at], self._places)]
        self.rows, self.following, self.window = rows[at], rows[at + 1], window[at]
        self.before, self.after = states[at], states[at + 1]
        self.change, self.u = self.after - self.before, self.rows["u"].astype(float)
        self.least_move = movement.least_move(self.before, self.after)
        self.least_move[self.goal_entries] = movement.least_goal_move(
            self.rows["ag"], self.following["ag"], scale
        )
        self.moves = np.abs(self.change) > self.least_move
        self.goal_moves = self.moves[:, self.goal_entries].any(axis=1)

    def __len__(self) -> int:
        return len(self.u)

    @property
    def weight(self) -> Array:
        """Sums to 1. Steps that move the achieved goal may be rare, and together get over half."""
        weight = np.where(self.goal_moves, 1 + 1 / max(self.goal_moves.mean(), 0.02), 1)
        return weight / weight.sum()

    @property
    def change_at_rest(self) -> Array:
        """Each entry's mean change while the achieved goal rests, as a share of that while it
        moves. NaN if it does only one of the two.
        """
        sizes, moves = np.abs(self.change), self.goal_moves
        if moves.all() or not moves.any():
            return np.full(self.width, np.nan)
        return sizes[~moves].mean(axis=0) / sizes[moves].mean(axis=0).clip(min=1e-30)

    @property
    def outcomes(self) -> Array:
        return _outcomes(self.rows)

    def places_of(self, goal_entry: int) -> Array:
        """Its values at the starts of episodes, and in their goals."""
        return self._places[:, goal_entry - self.o_width]


def _outcomes(rows: Array) -> Array:
    """What each step brings besides a new state: the part of the reward that holds for any goal,
    whether it is a crash, and the entries of `info` that the reward reads.
    """
    extra_reward = rows["task_r"] - rows["goal_r"]
    return np.column_stack([extra_reward, rows["crashed"], rows["info"]]).astype(float)


def _strays(ag: Array, places: Array) -> Array:
    """Rare rows far from all starts and goals, as when an object has fallen off the table."""
    low, high = places.min(axis=0), places.max(axis=0)
    outside = np.abs(ag - (low + high) / 2) > high - low
    return outside[:, outside.mean(axis=0) < 0.05].any(axis=1)
