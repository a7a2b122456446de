"""Errors that a user can act on."""

import difflib
import importlib
import sys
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


class RewardFailed(HerError):
    """The environment's compute_reward raised. Whoever made up the goals may go on without them."""

    def __init__(self, error: Exception) -> None:
        super().__init__(
            f"compute_reward failed: {describe(error)}. Make it take any two goals, since a run "
            "also asks about pairs that no episode had."
        )


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the choice most like `word`, or "" if none is close."""
    by_lower = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean {by_lower[matches[0]]}?" if matches else ""


def describe(error: BaseException) -> str:
    """One line for somebody else's exception: its type, its text and where it was raised.

    If their code called torch or this package, the place is that call.
    """
    text = f"{type(error).__name__}: {' '.join(str(error).split())}"
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith(_own_folders())]
    place = (theirs or frames)[-1] if frames else None
    return f"{text} ({place.filename}, line {place.lineno})" if place else text


def _own_folders() -> tuple[str, ...]:
    loaded = (sys.modules[name] for name in ("her", "torch") if name in sys.modules)
    return tuple(f"{module.__path__[0]}/" for module in loaded)


def install_hint(extra: str) -> str:
    if extra == "metaworld":  # it pins an old MuJoCo, and so cannot be an extra
        return "Run: pip install --no-deps metaworld==3.1.2"
    return f'In a clone of the project, run: pip install ".[{extra}]"'


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise HerError(f"{error.name} is not installed. {install_hint(extra)}") from error
