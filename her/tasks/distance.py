"""Bringing chosen entries of the observation to a point."""

from dataclasses import replace

import numpy as np

from her.core.components import Count, Natural, NonNegative, Section
from her.core.data import Array, Batch, Episode, Observation, Step
from her.core.errors import HerError
from her.core.spec import EnvSpec
from her.tasks.base import Task, TaskContext, check_entries


class DistanceTask(Task):
    """The reward is -|o[entries] - point|. Coming within `threshold` succeeds and ends.

    If the environment terminates first, the last distance counts for ever, so that falling over is
    no way out.
    """

    class Settings(Section):
        entries: list[Natural] = []
        point: list[float] = []
        threshold: NonNegative = 0.05
        time_limit: Count | None = None

    # Distances are small next to the default action penalty, which is made for rewards of -1.
    defaults = {"agent": {"action_penalty": 0.01}}
    reward_range = (-np.inf, 0.0)
    sees_goals = False

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if not len(settings.entries) == len(settings.point) > 0:
            raise HerError(
                "The distance task needs task.entries and task.point, equally long, as in "
                "task.entries=[0,1] task.point=[0.5,0.5]."
            )
        self._entries, self._point = settings.entries, np.array(settings.point)
        self._threshold, self.time_limit = settings.threshold, settings.time_limit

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

    def absorbing_reward(self, episode: Episode) -> float:
        return 0.0 if episode.success[-1] == 1 else float(episode.task_r[-1])

    def strip(self, episode: Episode) -> Episode:
        """The environment itself neither judged nor ended the episode."""
        ended_by_env = episode.terminated and episode.success[-1] != 1
        return replace(episode, success=np.full(len(episode), np.nan), terminated=ended_by_env)
