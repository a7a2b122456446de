"""Errors that a user can act on."""

import difflib
import importlib
import traceback
from collections.abc import Iterable
from types import ModuleType


class HerError(Exception):
    """Bad input or a fault outside the program. The message names the cause and the fix."""


class Diverged(HerError):
    def __init__(self, what: str, value: float) -> None:
        super().__init__(
            f"{what} became {str(value).replace('nan', 'NaN')}. The last checkpoint is whole. "
            "Lower agent.lr, or task.lr if there is one, or find huge rewards with `her check`."
        )


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the choice most like `word`, or "" if none is close."""
    by_lower = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[matches[0]]}?" if matches else ""


def describe(error: BaseException) -> str:
    """One line for somebody else's exception: its type, its text and where it was raised."""
    text = f"{type(error).__name__}: {' '.join(str(error).split())}"
    frames = traceback.extract_tb(error.__traceback__)
    return f"{text} ({frames[-1].filename}, line {frames[-1].lineno})" if frames else text


def install_hint(extra: str) -> str:
    return f'In a clone of the project, run: pip install ".[{extra}]"'


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise HerError(f"{error.name} is not installed. {install_hint(extra)}") from error
