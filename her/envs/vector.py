"""A Gymnasium `VectorEnv`, made to behave alike in every autoreset mode and with any arrays."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array

from her.core.data import Array
from her.core.errors import HerError, describe
from her.system.signals import survive_signals

FINAL_KEYS = ("final_obs", "final_observation")


class Batched:
    """Takes and gives NumPy arrays. A step that ends an episode returns its last observation.

    Where `fresh` is set, an environment stands at the start of an episode, with the observation in
    `latest`. In the mode NEXT_STEP, that comes one step after the end.
    """

    def __init__(self, venv: VectorEnv[Any, Any, Any]) -> None:
        self.venv, self.size = venv, venv.num_envs
        # Environments of one class share their metadata, so another's mode may stand there.
        declared = venv.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self.mode = _mode(getattr(venv.unwrapped, "autoreset_mode", declared))
        self.fresh, self._ended = np.zeros((2, self.size), bool)
        self.latest: Any = None
        self._device: Any = None  # if the environment's observations are torch's
        if isinstance(venv.unwrapped, AsyncVectorEnv):
            _shield_workers(venv.unwrapped)

    def reset(self, seed: int | None) -> dict[str, Any]:
        """Start all environments anew, and return the info."""
        self.latest, info = self.call("reset", seed=seed)
        self.fresh[:], self._ended[:] = True, False
        return info

    def step(self, actions: Array) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.call("step", self.own(actions))
        terminated, truncated = (np.asarray(x, bool).reshape(-1) for x in (terminated, truncated))
        ended, self.latest = terminated | truncated, observation
        final = final_observation(info)
        if not ended.any():
            self.fresh = self._ended
        elif final is not None:
            observation = self._with_final(observation, final, ended)
            info = _with_final_info(info, info.get("final_info", {}), ended)
            self.fresh, ended = ended, np.zeros_like(ended)
        elif self.mode is AutoresetMode.DISABLED:
            self.latest, _ = self.call("reset", options={"reset_mask": self.own(ended)})
            self.fresh, ended = ended, np.zeros_like(ended)
        elif self.mode is AutoresetMode.NEXT_STEP:
            self.fresh = self._ended
        else:
            raise HerError(
                "The vector environment resets in the same step, and its info has no 'final_obs'. "
                "Put the last observation of each episode there."
            )
        self._ended = ended
        return observation, np.asarray(reward, np.float64).reshape(-1), terminated, truncated, info

    def own(self, array: Array) -> Any:
        """In the type that the environment itself uses."""
        if self._device is None:
            return array
        import torch  # the environment has loaded it

        return torch.as_tensor(array, device=self._device)

    def call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        try:
            raw = getattr(self.venv, method)(*arguments, **keywords)
            result = each_array(as_numpy, raw)
        except HerError:
            raise
        except Exception as error:
            raise HerError(f"The environment's {method} failed: {describe(error)}.") from error
        if not isinstance(result, tuple) or not isinstance(result[-1], Mapping):
            raise HerError(
                f"The last thing that a vector environment's {method} returns must be its info, as "
                "a dictionary of arrays. Leave out any wrapper such as DictInfoToList."
            )
        each_array(self._note_device, raw[0])  # the observation's, since the info may lie elsewhere
        return result

    def _note_device(self, value: Any) -> None:
        if hasattr(value, "detach"):
            self._device = value.device

    def _with_final(self, observation: Any, final: Any, ended: Array) -> Any:
        if is_per_environment(final):
            space, parts = self.venv.single_observation_space, list(final[ended])
            parts = [each_array(as_numpy, part) for part in parts]
            empty: Any = create_empty_array(space, len(parts))
            final = concatenate(space, parts, empty)
        else:
            final = each_array(lambda x: x[ended], final)

        def merged(now: Array, last: Array) -> Array:
            now = now.copy()
            now[ended] = last
            return now

        return each_array(merged, observation, final)


def _shield_workers(venv: AsyncVectorEnv) -> None:
    """Ctrl-C and schedulers signal every process, and the trainer needs these to end its cycle."""
    venv.set_attr("her_survive_signals", survive_signals)
    venv.call("her_survive_signals")
    for process in venv.processes:
        process.terminate = process.kill  # type: ignore[method-assign]  # it survives SIGTERM


def _mode(declared: Any) -> AutoresetMode:
    try:
        return AutoresetMode(declared)
    except ValueError as error:
        raise HerError(
            f"The vector environment's autoreset_mode is {declared!r}. Give one of "
            "gymnasium.vector.AutoresetMode: NEXT_STEP, SAME_STEP or DISABLED."
        ) from error


def as_numpy(value: Any) -> Any:
    """A copy, since environments may reuse their arrays."""
    if hasattr(value, "detach"):
        return value.detach().cpu().numpy().copy()
    return value.copy() if isinstance(value, np.ndarray) else value


def final_observation(info: Mapping[str, Any]) -> Any:
    return next((info[key] for key in FINAL_KEYS if key in info), None)


def is_per_environment(final: Any) -> bool:
    """Whether it is an array of single observations, and not one batched observation."""
    return isinstance(final, np.ndarray) and final.dtype.hasobject


def each_array(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Apply `function` to the leaves of nested dictionaries and tuples."""
    if isinstance(tree, Mapping):
        return {k: each_array(function, tree[k], *(o[k] for o in others)) for k in tree}
    if isinstance(tree, tuple):
        return tuple(each_array(function, *parts) for parts in zip(tree, *others, strict=True))
    return function(tree, *others)


def info_column(info: Any, path: tuple[str | int, ...], rows: int, width: int) -> Array:
    """[rows, width] of an entry of a batched info, with NaN where an environment lacks it."""
    column = np.full((rows, width), np.nan)
    try:
        for key in path:
            present, info = info.get(f"_{key}", slice(None)), info[key]
        column[present] = np.asarray(info[present], np.float64).reshape(-1, width)
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    return column


def _with_final_info(info: dict[str, Any], final: Any, ended: Array) -> dict[str, Any]:
    """For environments that have been reset, `info` is the reset's, and `final` the step's."""
    if not isinstance(final, Mapping):
        raise HerError("info['final_info'] must be a dictionary of arrays, as in Gymnasium 1.1.")
    merged = {key: value for key, value in info.items() if not key.lstrip("_").startswith("final_")}
    for key, last in final.items():
        now = merged.get(key)
        if isinstance(last, Mapping):
            merged[key] = _with_final_info(now or {}, last, ended)
        elif np.shape(last)[:1] == ended.shape:
            rows = ended.reshape(-1, *[1] * (np.ndim(last) - 1))
            merged[key] = np.where(rows, last, np.zeros_like(last) if now is None else now)
    return merged
