"""A task that adds something to another."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from her.core.components import Section
from her.tasks.base import Task
from her.tasks.goal import GoalTask

# These call the hooks for single episodes, which a subclass may override.
NOT_PASSED_ON = ("__init__", "observe_all", "prepare_all")


class TaskWrapper(Task):
    """Every hook is that of `base`, until a subclass overrides it."""

    def __init__(self, settings: Section, base: Task) -> None:
        super().__init__(settings)
        self.base = base
        self.may_set_goals, self.sees_goals = base.may_set_goals, base.sees_goals
        self.goal_width, self.time_limit = base.goal_width, base.time_limit

    @property
    def goal_task(self) -> GoalTask | None:
        return self.base.goal_task


def _passed_on(hook: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(hook)
    def call(self: TaskWrapper, *arguments: Any) -> Any:
        return getattr(self.base, hook.__name__)(*arguments)

    return call


for _name, _hook in vars(Task).items():
    if inspect.isfunction(_hook) and _name not in NOT_PASSED_ON:
        setattr(TaskWrapper, _name, _passed_on(_hook))
