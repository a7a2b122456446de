"""What stands between the probe and an environment, in case that is a real robot."""

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from her.core.actions import Actions
from her.core.data import Array
from her.envs.make import Env
from her.envs.robot_pool import intervention
from her.envs.spaces import describe_actions
from her.envs.vector import each_array
from her.system.watchdog import patiently


@dataclass
class Take:
    """An episode as the environment gave it: the results of `reset` and then of each `step`."""

    results: list[Any]
    actions: list[Any] = field(default_factory=list)


Keep = Callable[[list[Take]], None]
_keep = ContextVar[Keep | None]("keep", default=None)


@contextlib.contextmanager
def keeping_takes(keep: Keep) -> Iterator[None]:
    """In this block, `keep` gets a real robot's list of episodes before each of its resets."""
    token = _keep.set(keep)
    try:
        yield
    finally:
        _keep.reset(token)


class Tap(gym.Wrapper[Any, Any, Any, Any]):
    """Records every episode. With `allowed`, it keeps actions within the user's bounds.

    A real robot may take any time to reset, and is taken to keep its last action meanwhile.
    """

    def __init__(
        self, env: Env, allowed: Callable[[Actions], Actions] | None, repeat: int, is_real: bool
    ) -> None:
        super().__init__(env)
        self.takes: list[Take] = []
        self.last_u: Array | None = None
        self._allowed, self._repeat, self._is_real = allowed, repeat, is_real

    @property
    def spec(self) -> Any:  # type: ignore[override]
        return self.env.spec

    def reset(self, **kwargs: Any) -> Any:
        if self._is_real:
            if keep := _keep.get():
                keep(self.takes)
            result = patiently(self.env.reset, **kwargs)
        else:
            result, self.last_u = self.env.reset(**kwargs), None
        self.takes.append(Take([_copied(result)]))
        return result

    def step(self, action: Any) -> Any:
        take, actions = self.takes[-1], None
        if self._allowed and len(take.actions) % self._repeat:
            action = take.actions[-1]
        elif self._allowed and not (declared := describe_actions(self.action_space)).classes:
            actions, u = self._allowed(declared), declared.from_env(np.array([action]))[0]
            self.last_u = actions.limited(u, actions.idle_u if self.last_u is None else self.last_u)
            action = actions.to_env(self.last_u)
        sent = copy.copy(action)
        result = self.env.step(action)
        if actions and self._is_real and (taken := intervention(result[-1], actions)) is not None:
            self.last_u = taken[0]
        take.results.append(_copied(result))
        take.actions.append(sent)  # last, so that no signal leaves an action without its result
        return result


class Playback(gym.Env[Any, Any]):
    """Gives recorded results, whatever it is asked."""

    def __init__(self, results: Iterable[Any]) -> None:
        self._results = iter(results)

    def reset(self, **kwargs: Any) -> Any:
        return next(self._results)

    def step(self, action: Any) -> Any:
        return next(self._results)


def _copied(result: Any) -> Any:
    """Environments may reuse their arrays."""
    return each_array(lambda x: x.copy() if isinstance(x, np.ndarray | list) else x, result)
