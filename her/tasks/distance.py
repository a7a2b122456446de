"""Bringing chosen entries of the observation to a point."""

from dataclasses import replace

import numpy as np

from her.core import Array, Batch, Episode, Observation, Step
from her.errors import HerError
from her.spec import EnvSpec
from her.tasks.base import Task, TaskContext, check_entries


class DistanceTask(Task):
    """The reward is -|o[entries] - point|. Coming within `threshold` succeeds and ends.

    If the environment terminates first, the last distance counts for ever, so that falling over is
    no way out.
    """

    reward_range = (-np.inf, 0.0)
    sees_goals = False

    def __init__(
        self,
        entries: list[int],
        point: list[float],
        threshold: float,
        time_limit: int | None = None,
    ) -> None:
        if not len(entries) == len(point) > 0:
            raise HerError(
                "The distance task needs task.entries and task.point, equally long, as in "
                "task.entries=[0,1] task.point=[0.5,0.5]."
            )
        self._entries, self._point, self._threshold = entries, np.array(point), threshold
        self.time_limit = time_limit

    def setup(self, spec: EnvSpec, context: TaskContext) -> EnvSpec:
        check_entries(self._entries, spec)
        self._gamma = context.gamma
        return spec

    def distance(self, o: Array) -> Array:
        return np.linalg.norm(o[:, self._entries] - self._point, axis=1)

    def rewrite(self, before: Observation, step: Step, t: Array) -> Step:
        distance = self.distance(step.o)
        arrived = distance < self._threshold
        return step._replace(
            task_r=-distance, success=arrived.astype(float), terminated=step.terminated | arrived
        )

    def score(self, batch: Batch) -> Batch:
        failed = batch.terminated & (batch.success != 1)
        return replace(batch, r=np.where(failed, batch.r / (1 - self._gamma), batch.r))

    def strip(self, episode: Episode) -> Episode:
        """The environment itself neither judged nor ended the episode."""
        ended_by_env = episode.terminated and episode.success[-1] != 1
        return replace(episode, success=np.full(len(episode), np.nan), terminated=ended_by_env)
