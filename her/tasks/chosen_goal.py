"""A goal of the user's in place of the environment's, for an evaluation."""

import numpy as np

from her.core.data import Array, Episode, Metrics, Observation, Step
from her.tasks.base import Task
from her.tasks.goal import GoalTask


class ChosenGoal(Task):
    """The environment knows nothing of this goal, so compute_reward gives reward and success.

    It may end an episode on meeting its own goal. That episode's last success is then NaN.
    """

    def __init__(self, task: GoalTask, goal: Array) -> None:
        super().__init__()
        self._task, self._goal = task, goal

    def start(self, first: Observation, seeds: Array) -> Observation:
        return first._replace(g=np.tile(self._goal, (len(seeds), 1)))

    def rewrite(self, before: Observation, step: Step, t: Array) -> Step:
        task = self._task
        r, reached = task.reward(step.ag, before.g, step.info), task.reached(step.ag, before.g)
        met_its_own = step.terminated & ((step.success == 1) | task.reached(step.ag, step.g))
        return step._replace(
            g=before.g,
            r=r,
            task_r=r,
            success=np.where(met_its_own & ~reached, np.nan, reached),
            terminated=step.terminated | (reached & task.ends_on_success),
        )

    def assess(self, episodes: list[Episode]) -> Metrics:
        return self._task.assess(episodes)
