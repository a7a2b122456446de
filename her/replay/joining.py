"""Several steps as one transition: those of a held action, and those in which an object coasts."""

from collections.abc import Sequence

import numpy as np

from her.core.data import Array
from her.replay.coasting import Coasting

SUMMED = ("r", "task_r", "goal_r")
FROM_THE_LAST_STEP = ("success", "info", "terminated", "crashed")


def decisions(rows: Array, action_repeat: int, coasting: Sequence[Coasting]) -> Array:
    """The indices of the rows that begin a transition, and of each episode's final state."""
    kept = rows["t"] % action_repeat == 0
    for rule in coasting:
        kept &= rule.decisions(rows)
    return np.flatnonzero(kept | (rows["t"] == 0) | (rows["left"] == 0))


def join(rows: Array, starts: Array) -> Array:
    """Each of the rows `starts` takes in the steps up to the next one, and leads to its state."""
    joined, ends = rows[starts], np.append(starts[1:], len(rows))
    for name in SUMMED:
        joined[name] = np.add.reduceat(rows[name], starts)
    for name in FROM_THE_LAST_STEP:
        joined[name] = rows[name][ends - 1]
    index, first, last = np.arange(len(joined)), joined["t"] == 0, joined["left"] == 0
    episode = np.cumsum(first) - 1
    joined["t"], joined["left"] = index - index[first][episode], index[last][episode] - index
    return joined
