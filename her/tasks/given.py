"""Stand-ins for tasks that are not made from a `Settings`."""

from typing import Any

from pydantic import ConfigDict

from her.core.components import Section
from her.core.errors import HerError
from her.core.imports import find_class
from her.tasks.base import Task


class TaskObject(Task):
    """What the settings name when `her.train` is given an object. They hold that object's own."""

    class Settings(Section):
        model_config = ConfigDict(extra="allow")

        from_python: bool = True

    def __init__(self, settings: Settings) -> None:
        raise HerError("A run that her.train made from a Task object needs that object again.")


class KeywordTask(Task):
    """Makes the class `target` with keyword arguments. Migrated runs of format 2 name it."""

    class Settings(Section):
        target: str
        kwargs: dict[str, Any] = {}

    def __new__(cls, settings: Settings) -> Any:
        return find_class(settings.target, Task, "her.Task")(**settings.kwargs)
