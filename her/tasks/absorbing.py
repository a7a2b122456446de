"""An episode's rewards for the agents that learn from whole returns."""

import numpy as np

from her.core.data import Array, Episode
from her.tasks.base import Task


def rewards_to_horizon(task: Task, horizon: int, episode: Episode) -> Array:
    """The task's rewards, then that of the terminal state for each step up to the horizon.

    Where every step costs, failing early would otherwise give the best return.
    """
    if not episode.terminated:
        return episode.task_r
    missed = np.full(horizon - len(episode), task.absorbing_reward(episode))
    return np.concatenate([episode.task_r, missed])
