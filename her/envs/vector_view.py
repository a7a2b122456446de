"""The first environment of a `VectorEnv` as an ordinary one, for the probe and for videos."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper

from her.envs.make import Env, declared_limit
from her.envs.vector import Batched, as_numpy, each_array

Reward = Callable[..., Any]


@dataclass(frozen=True)
class AsOne:
    """A factory for single environments, with `compute_reward` in place of their own."""

    inner: Callable[..., Any]
    compute_reward: Reward | None

    def __call__(self, **kwargs: Any) -> Env:
        return self.adapt(self.inner(**kwargs))

    def adapt(self, env: Any) -> Env:
        if isinstance(env, VectorEnv):
            return FirstOf(env, self.compute_reward)
        env.compute_reward = self.compute_reward
        return env


class FirstOf(gym.Env[Any, Any]):
    """All environments get the first one's action."""

    def __init__(self, venv: VectorEnv[Any, Any, Any], compute_reward: Reward | None) -> None:
        self.batched, self.metadata = Batched(venv), dict(venv.metadata)
        self.observation_space = venv.single_observation_space
        self.action_space = venv.single_action_space
        self.single = single = _single_env(venv.unwrapped)
        limits = [getattr(venv.unwrapped, "max_episode_steps", None)]
        if single:
            limits.append(declared_limit(single))
        elif venv.spec:  # make_vec keeps the limit that it was given among the kwargs
            limits += [venv.spec.kwargs.get("max_episode_steps"), venv.spec.max_episode_steps]
        self._max_episode_steps = next(map(int, filter(None, limits)), None)

        def found(name: str) -> Any:
            own = [getattr(layer, name) for layer in _layers(venv) if hasattr(layer, name)]
            if not own and single and single.has_wrapper_attr(name):
                return single.get_wrapper_attr(name)
            return own[0] if own else None

        self.hides_achieved_goal = bool(found("hides_achieved_goal"))
        holders = [hasattr(layer, "compute_reward") for layer in _layers(venv)]
        self.reward_is_wrapped = not (compute_reward or any(holders[:-1]) or len(holders) == 1)
        # The single environment whose wrappers stand between compute_reward and the batch.
        self.reward_from: Env | None = None
        if reward := compute_reward or found("compute_reward"):
            of_single = not compute_reward and not any(holders)
            self.compute_reward = reward if of_single else self._on_own_arrays(reward)
            if single and of_single and single.observation_space == self.observation_space:
                self.reward_from = single

    def _on_own_arrays(self, reward: Reward) -> Reward:
        """Where observations are tensors, the reward gets tensors, or else NumPy's arrays."""
        own, needs_numpy = self.batched.own, False

        def call(achieved: Any, desired: Any, info: Any) -> Any:
            nonlocal needs_numpy
            if needs_numpy or own(achieved) is achieved:
                return as_numpy(reward(achieved, desired, info))
            try:
                return as_numpy(reward(own(achieved), own(desired), info))
            except Exception as error:
                with contextlib.suppress(Exception):
                    result, needs_numpy = reward(achieved, desired, info), True
                    return result
                raise error

        return call

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        info = self.batched.reset(seed)
        return each_array(lambda x: x[0], self.batched.latest), _first_info(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        *results, info = self.batched.step(np.repeat([action], self.batched.size, axis=0))
        observation, reward, terminated, truncated = each_array(lambda x: x[0], tuple(results))
        return observation, reward, terminated, truncated, _first_info(info)

    def render(self) -> Any:
        frames = self.batched.venv.render()
        return None if frames is None else as_numpy(frames[0])

    def close(self) -> None:
        if self.single and isinstance(self.batched.venv.unwrapped, AsyncVectorEnv):
            self.single.close()
        self.batched.venv.close()


def _single_env(venv: Any) -> Env | None:
    """One like those inside, if they are ordinary environments."""
    if isinstance(venv, SyncVectorEnv):
        return venv.envs[0]
    return venv.env_fns[0]() if isinstance(venv, AsyncVectorEnv) else None


def _layers(venv: Any) -> Iterator[Any]:
    yield venv
    if isinstance(venv, VectorWrapper):
        yield from _layers(venv.env)


def _first_info(info: Mapping[str, Any]) -> dict[str, Any]:
    """A key `_name` says which environments have the entry `name`."""
    return {
        key: _first_info(value) if isinstance(value, Mapping) else value[0]
        for key, value in info.items()
        if isinstance(value, Mapping) or (isinstance(value, np.ndarray) and value.ndim)
        if not (key.startswith("_") and key[1:] in info) and info.get(f"_{key}", [True])[0]
    }
