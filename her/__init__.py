"""Goal-conditioned reinforcement learning with Hindsight Experience Replay.

The names in `__all__` are the public interface. They are imported on first use, so that the
command line and environment subprocesses start without torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from her import ext
    from her.analysis.plot import plot
    from her.api import evaluate, load_run, train
    from her.core.errors import HerError
    from her.policy import load_policy
    from her.tasks.base import Task
    from her.tasks.goal import GoalTask

__version__ = "0.1.0"
__all__ = [
    "GoalTask",
    "HerError",
    "Task",
    "evaluate",
    "ext",
    "load_policy",
    "load_run",
    "plot",
    "train",
]

_MODULES = {
    **dict.fromkeys(("train", "evaluate", "load_run"), "api"),
    **{
        "load_policy": "policy",
        "plot": "analysis.plot",
        "Task": "tasks.base",
        "GoalTask": "tasks.goal",
        "HerError": "core.errors",
    },
}


def __getattr__(name: str) -> Any:
    if name == "ext":
        return importlib.import_module("her.ext")
    if name not in _MODULES:
        raise AttributeError(f"module 'her' has no attribute {name!r}")
    return getattr(importlib.import_module(f"her.{_MODULES[name]}"), name)
