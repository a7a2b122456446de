"""Data on which a user's plug-in is tried before a run writes anything."""

import numpy as np

from her.app.problem import Problem
from her.replay.buffer import EpisodeBuffer, row_type


def made_up_buffer(problem: Problem) -> EpisodeBuffer:
    """Holds one episode of the probe's."""
    play = problem.play
    first = np.flatnonzero(play.episode == play.episode[0])
    rows = np.zeros(len(first) + 1, row_type(problem.spec))
    rows["t"], rows["left"] = np.arange(len(rows)), np.arange(len(rows))[::-1]
    rows["ag"] = np.vstack([play.before.ag[:1], play.steps.ag[first]])
    rows["g"][:, : play.before.g.shape[1]] = play.before.g[0]
    buffer = EpisodeBuffer(rows.dtype, len(rows))
    buffer.add(rows)
    return buffer
