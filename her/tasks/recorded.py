"""Recorded episodes, as if they had been collected under a task."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from her.core.data import Episode, Observation, Step
from her.tasks.base import Task


def under_task(episode: Episode, task: Task, seed: int) -> Iterator[Episode]:
    """Apply the task's collection hooks. Where it would have ended the episode, another begins."""
    start = 0
    while start < len(episode):
        end = min(len(episode), start + (task.time_limit or len(episode)))
        part = _until_the_task_ends(episode.part(start, end), task, seed)
        yield part
        start += len(part)


def _until_the_task_ends(episode: Episode, task: Task, seed: int) -> Episode:
    first = Observation(episode.o[:1], episode.g[:1], episode.ag[:1])
    added = task.start(first, np.array([seed])).g[:, episode.g.shape[1] :]
    g = np.hstack([episode.g, added.repeat(len(episode), axis=0)])
    t = np.arange(1, len(episode) + 1)
    last = t == len(episode)
    step = task.rewrite(
        Observation(episode.o[:-1], g, episode.ag[:-1]),
        Step(
            o=episode.o[1:],
            g=np.vstack([episode.g[1:], episode.g[-1:]]),
            ag=episode.ag[1:],
            r=episode.r,
            task_r=episode.r,
            success=episode.success,
            terminated=last & episode.terminated,
            truncated=last & (not episode.terminated),
            info=episode.info,
        ),
        t,
    )
    end = t[step.terminated | step.truncated | last][0]
    rewritten = replace(episode, g=g, task_r=step.task_r, success=step.success)
    return replace(rewritten.part(0, end), terminated=bool(step.terminated[end - 1]))
