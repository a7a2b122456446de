"""One environment, seen as flat arrays."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from her.core.data import Array, Metrics, Observation, Step
from her.core.errors import HerError, describe
from her.core.frames import Frames
from her.core.observations import Entry, Observations, first_not_finite
from her.core.spec import EnvSpec
from her.envs.make import Env

SUCCESS_KEYS = ("is_success", "success")
RESET_FORM = (
    "Define it as reset(self, *, seed=None, options=None), call super().reset(seed=seed) in it, "
    "and return (observation, info)."
)
STEP_FORM = (
    "The environment's step must return (observation, reward, terminated, truncated, info). For "
    "one written for the old Gym, use the shimmy package."
)


class Adapter:
    """Takes actions in [-1, 1], and returns checked copies of what the environment gives."""

    def __init__(self, env: Env, spec: EnvSpec, keeps_frames: bool = False) -> None:
        self.env = env
        self.frames = Frames()  # of the last observation or, with `keeps_frames`, of all
        self._keeps_frames = keeps_frames
        self.spec = spec
        self.info: dict[str, Any] = {}  # the last step's, as the environment gave it
        self.reset_info: dict[str, Any] = {}

    def reset(self, seed: int) -> Observation:
        try:
            result = self.env.reset(seed=seed)
        except HerError:
            raise
        except Exception as error:
            old_gym = re.search(r"keyword argument '(seed|options)'|values to unpack", str(error))
            fix = f" {RESET_FORM}" if old_gym else ""
            raise HerError(f"The environment's reset failed: {describe(error)}.{fix}") from error
        if not (isinstance(result, tuple) and len(result) == 2):
            raise HerError(f"The environment's reset must return two values. {RESET_FORM}")
        self.reset_info = result[1] if isinstance(result[1], dict) else {}
        return self._read(result[0])

    def step(self, u: Array) -> Step:
        actions = self.spec.actions
        action = actions.to_env(u)
        try:
            result = self.env.step(int(action) if actions.classes and not actions.shape else action)
        except HerError:
            raise
        except Exception as error:
            fix = f" {STEP_FORM}" if "(expected 5, got 4)" in str(error) else ""  # in a wrapper
            raise HerError(f"The environment's step failed: {describe(error)}.{fix}") from error
        if len(result) != 5:
            raise HerError(STEP_FORM)
        observation, reward, terminated, truncated, info = result
        self.info = info if isinstance(info, dict) else {}
        seen = self._read(observation)
        r: Any = _number(reward, "reward")
        if not math.isfinite(r):
            raise HerError(f"The environment returned {r} as its reward. Make it finite.")
        ends: Any = bool(terminated), bool(truncated)
        packed = pack_info(self.spec.info, self.info)
        success: Any = float(read_success(self.spec.success_key, self._flag))
        return Step(seen.o, seen.g, seen.ag, r, r, success, ends[0], ends[1], packed)

    def numbers(self) -> Metrics:
        """The single numbers in the last step's `info`, other than its success."""
        return {
            key: x for key, x in self.info.items() if is_logged(key, self.spec) and is_number(x)
        }

    def _flag(self, key: str) -> float:
        value = self.info.get(key)
        return math.nan if value is None else _number(value, f"info['{key}']")

    def _read(self, observation: Any) -> Observation:
        layout = self.spec.observations
        if layout.images and not self._keeps_frames:
            self.frames = Frames()
        seen = layout.read(observation, (), self.frames)
        check_finite(layout, seen, observation)
        return seen


def is_logged(key: Any, spec: EnvSpec) -> bool:
    return isinstance(key, str) and key != spec.success_key and key not in SUCCESS_KEYS


def is_number(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return not value.shape and value.dtype.kind in "biuf"
    return isinstance(value, int | float)


def read_success(key: str | None, flag: Callable[[str], Any]) -> Any:
    """1 or 0 for one environment or for many, and NaN where nothing defines success.

    `flag(name)` gives the entry of `info`, or NaN where that is absent. An environment that has a
    known `key` may leave it out until it succeeds.
    """
    if key:
        return (flag(key) > 0.5) * 1.0
    found = flag(SUCCESS_KEYS[0])
    if np.isnan(found).any():
        found = np.where(np.isnan(found), flag(SUCCESS_KEYS[1]), found)
    return np.where(np.isnan(found), np.nan, found > 0.5)


def check_finite(layout: Observations, seen: Observation, observation: Any) -> None:
    """`seen` is what `layout` read from `observation`, which may be a batch."""
    if math.isfinite(np.concatenate(seen, axis=-1).sum()):
        return
    if place := first_not_finite(layout.o + layout.g + layout.ag, observation, seen.o.shape[:-1]):
        raise HerError(
            f"The environment returned {place}. Fix the simulation, or end the episode before it "
            "diverges."
        )


def pack_info(entries: tuple[Entry, ...], info: dict[str, Any]) -> Array:
    """The chosen entries of `info` as one vector, with NaN for any that is absent or misshapen."""

    def values(entry: Entry) -> Array:
        try:
            return entry.find(info).reshape(entry.width)
        except (HerError, ValueError):
            return np.full(entry.width, np.nan)

    return np.concatenate([values(entry) for entry in entries]) if entries else np.empty(0)


def unpack_info(entries: tuple[Entry, ...], packed: Array) -> dict[str, Any]:
    info: dict[Any, Any] = {}
    for entry in entries:
        values, packed = packed[: entry.width], packed[entry.width :]
        if entry.width and not math.isnan(values[0]):
            node = info
            for key in entry.path[:-1]:
                node = node.setdefault(key, {})
            node[entry.path[-1]] = values.astype(entry.dtype).reshape(entry.shape)[()]
    return info


def _number(value: Any, what: str) -> float:
    try:
        return float(np.asarray(value).item())
    except (TypeError, ValueError) as error:
        raise HerError(f"The environment's {what} is {value!r}. Make it one number.") from error
