"""From settings to a task."""

from her.config.schema import TaskSettings
from her.tasks.base import Task
from her.tasks.goal import GoalTask


def make_task(settings: TaskSettings) -> Task:
    return GoalTask()
