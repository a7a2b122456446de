"""`task=custom`: a task of the user's that takes keyword arguments instead of settings."""

from typing import Any

from her.core.components import Section
from her.core.errors import HerError, describe
from her.core.imports import find_class
from her.tasks.base import Task


class Custom(Task):
    """Only holds the settings. `make_custom` makes the task that they name."""

    class Settings(Section):
        target: str | None = None
        kwargs: dict[str, Any] = {}


def make_custom(settings: Custom.Settings) -> Task:
    if not settings.target:
        raise HerError(
            "A custom task needs its class, as in task.target=my_module:MyTask. A run that "
            "her.train made from a Task object needs that object again."
        )
    found = find_class(settings.target, Task, "her.Task")
    try:
        return found(**settings.kwargs)
    except Exception as error:
        raise HerError(
            f"{found.__name__} could not be made: {describe(error)}. Check task.kwargs."
        ) from error
