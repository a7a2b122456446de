"""Goal-conditioned reinforcement learning with Hindsight Experience Replay.

The names in `__all__` are the public interface. They are imported on first use, so that the
command line and environment subprocesses start without torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from her.api import train
    from her.errors import HerError
    from her.policy import load_policy
    from her.tasks.base import Task

__version__ = "0.1.0"
__all__ = ["HerError", "Task", "load_policy", "train"]

_MODULES = {"HerError": "errors", "Task": "tasks.base", "load_policy": "policy", "train": "api"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'her' has no attribute {name!r}")
    return getattr(importlib.import_module(f"her.{_MODULES[name]}"), name)
