"""Importing what settings name."""

import contextlib
import importlib
import inspect
import os
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from her.core.errors import HerError, describe, install_hint, nearest

# Packages that register environments on import, and the extras that install them.
EXTRAS = {"panda_gym": "panda", "highway_env": "highway", "ogbench": "ogbench"}

_INSTALLED = (
    *(sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()),
    str(Path(__file__).parents[1]),
)
_given: dict[str, Any] = {}  # what was passed from Python, and may not be importable


def import_user_module(name: str) -> ModuleType:
    """Import a module that is installed, or lies in the working folder."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return importlib.import_module(name)
    except HerError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and name.startswith(error.name or "?"):
            fix = "Install it, or run from the folder that holds it."
            fix = install_hint(EXTRAS[name]) if name in EXTRAS else fix
            raise HerError(f"There is no module named {name}. {fix}") from error
        raise HerError(f"Importing {name} failed: {describe(error)}.") from error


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
    if path in _given:
        return _given[path]
    module_name, _, name = path.rpartition(":")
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


@contextlib.contextmanager
def refusing_code_beside(stored: str | os.PathLike[str], trust: bool = False) -> Iterator[None]:
    """Inside the block, no module is imported that may have come with the run or file `stored`."""
    finder = _Refusing(Path(stored).expanduser())
    if not trust:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    try:
        yield
    finally:
        if not trust:
            sys.meta_path.remove(finder)


class _Refusing(MetaPathFinder):
    """A run `a/b/run` may have brought any module in `a`.

    A run that holds the working folder, or a lone file in it, may have brought any module there.
    """

    def __init__(self, stored: Path) -> None:
        self._stored, self._folders, here = stored, set[Path](), Path.cwd()
        for path in (Path(os.path.abspath(stored)), stored.resolve()):
            whole = path.parents[1] if path.parent.name == "checkpoints" else path  # a file's run
            if here.is_relative_to(whole) or (whole.is_file() and whole.parent == here):
                self._folders.add(here)
            for root in {here, *(Path(entry).resolve() for entry in sys.path)} & {*path.parents}:
                top = (root / path.relative_to(root).parts[0]).resolve()
                if not here.is_relative_to(top):
                    self._folders.add(top)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and self._came_along(Path(spec.origin).resolve()):
            raise HerError(
                f"{self._stored} asks for the code in {spec.origin}, which may have come with it. "
                "If you trust that code, add trust=true."
            )
        return spec

    def _came_along(self, file: Path) -> bool:
        if any(file.is_relative_to(Path(place).resolve()) for place in _INSTALLED):
            return False
        return any(file.is_relative_to(folder) for folder in self._folders)
