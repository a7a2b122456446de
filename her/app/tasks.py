"""From settings to a task."""

from her.core import registry
from her.core.components import Named
from her.tasks.base import Task
from her.tasks.custom import make_custom


def make_task(choice: Named) -> Task:
    if choice.name == "custom":
        return make_custom(registry.settings_of("task", choice))
    return registry.build("task", choice)
