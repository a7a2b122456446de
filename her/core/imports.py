"""Importing what settings name, and refusing to where the settings are a stranger's."""

import contextlib
import importlib
import importlib.util
import inspect
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from her.core.errors import HerError, describe, install_hint, nearest

# Packages that register environments on import, and the extras that install them.
EXTRAS = {
    "panda_gym": "panda",
    "highway_env": "highway",
    "ogbench": "ogbench",
    "minigrid": "minigrid",
    "metaworld": "metaworld",
    "shimmy": "dm-control",
}

_LIBRARIES = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
_INSTALLED = tuple(os.path.join(path, "") for path in [*_LIBRARIES, str(Path(__file__).parents[1])])
_given: dict[str, Any] = {}  # what was passed from Python, and may not be importable
_limit: ContextVar[tuple[str, Collection[str] | None]] = ContextVar("limit", default=("", None))
_record: ContextVar[set[str] | None] = ContextVar("record", default=None)


@contextlib.contextmanager
def importing_only(allowed: Collection[str] | None, stored: str) -> Iterator[None]:
    """Inside the block, settings may name installed modules and those that are `allowed`.

    None allows all. `stored` is the run or the file that the settings come from.
    """
    token = _limit.set((stored, allowed))
    try:
        yield
    finally:
        _limit.reset(token)


@contextlib.contextmanager
def recording_imports() -> Iterator[set[str]]:
    """Collects the modules that settings name inside the block, unless they are installed."""
    modules: set[str] = set()
    token = _record.set(modules)
    try:
        yield modules
    finally:
        _record.reset(token)


def import_user_module(name: str) -> ModuleType:
    """Import a module that is installed, or lies in the working folder."""
    try:
        if not _is_installed(name):
            _admit(name)
        return importlib.import_module(name)
    except HerError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and name.startswith(error.name or "?"):
            fix = "Install it, or run from the folder that holds it."
            fix = "Write its name without .py." if name.endswith(".py") else fix
            fix = install_hint(EXTRAS[name]) if name in EXTRAS else fix
            raise HerError(f"There is no module named {name}. {fix}") from error
        raise HerError(f"Importing {name} failed: {describe(error)}.") from error


def import_named_by_user(name: object) -> None:
    """Import the module in a `module:Name` that the user gave. Stored settings may then use it."""
    if isinstance(name, str) and (module := name.rpartition(":")[0]):
        import_user_module(module)


def _is_installed(name: str) -> bool:
    """Whether it lies among Python's own modules or in site-packages. Nothing is imported."""
    try:
        spec = importlib.util.find_spec(name.partition(".")[0])
    except ValueError:  # it was made in this process, as `__main__` is
        return False
    if spec is None or spec.origin in ("built-in", "frozen"):
        return spec is not None
    places = spec.submodule_search_locations or [spec.origin or ""]
    return all(os.path.join(place, "").startswith(_INSTALLED) for place in places)


def _admit(name: str) -> None:
    """Only now does the working folder join the path, so that nothing else is found there."""
    (stored, allowed), package = _limit.get(), name.partition(".")[0]
    if allowed is not None and name not in allowed and name not in sys.modules:
        exists = package in sys.modules or importlib.util.find_spec(package)
        if not (exists or PathFinder.find_spec(package, [os.getcwd()])):
            raise ModuleNotFoundError(name=package)
        raise HerError(
            f"{stored} asks for the module {name}, which is not installed and may have come with "
            "it. The run is not signed as yours: it is from another person, another machine or an "
            "earlier release. If you trust that code, add trust=true, or --trust to `her export`."
        )
    _note(name)
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


def _note(name: str) -> None:
    if (modules := _record.get()) is not None:
        modules.add(name)


def name_of(given: Callable[..., Any]) -> str:
    """A class or function as `module:name`. From now on, this process finds it under that name."""
    name = f"{given.__module__}:{given.__qualname__}"
    _given[name] = given
    return name


def find_class(path: str, base: type, base_name: str = "") -> Any:
    """The class `module:Class`. A stored file may name it, so only a subclass of `base` will do."""
    found = _find(path, "class", "Class")
    if not (isinstance(found, type) and issubclass(found, base)):
        raise HerError(f"{path} must be a subclass of {base_name or base.__name__}.")
    return found


def find_reward_function(path: str) -> Callable[..., Any]:
    """`module:function`. A stored file may name it, so only one of this form will do."""
    found = _find(path, "function", "function")
    if inspect.isfunction(found):
        with contextlib.suppress(TypeError):
            inspect.signature(found).bind("achieved_goal", "desired_goal", "info")
            return found
    raise HerError(f"{path} must be a function of (achieved_goal, desired_goal, info).")


def _find(path: str, what: str, example: str) -> Any:
    module_name, _, name = path.rpartition(":")
    if path in _given:
        _note(module_name)
        return _given[path]
    if not module_name or module_name.endswith(".py") or "/" in module_name:
        raise HerError(
            f"{path} names no {what}. Write module:{example}, with no folder and no .py."
        )
    module = import_user_module(module_name)
    if "<" in name:  # a lambda, or something defined inside a function
        raise HerError(
            f"{path} cannot be imported. Pass it again from Python, or define it at the top of a "
            "module."
        )
    if not hasattr(module, name):
        raise HerError(f"{module_name} has no {what} {name}.{nearest(name, dir(module))}")
    return getattr(module, name)
