"""Wrappers whose output depends on earlier episodes, as with running statistics.

Each wrapper is shown a recording of a few steps several times, and once an exaggerated one. Noise
differs every time, but only a wrapper with a memory answers differently because of that one.
"""

import contextlib
import copy
from collections.abc import Iterator
from functools import partial
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np

from her.core.data import Array
from her.core.errors import HerError
from her.core.spec import EnvSpec
from her.envs.make import Env
from her.envs.vector import as_numpy, each_array
from her.envs.vector_view import FirstOf
from her.probe.goal_wrappers import TRANSPARENT

STEPS, REPLAYS = 3, 5
EXAGGERATION = 1000.0

Call = tuple[str, tuple[Any, ...], dict[str, Any], Any]  # a method, its arguments and its result


def refuse_wrapper_with_memory(env: Env, spec: EnvSpec) -> None:
    """`env` is left just after a reset."""
    chains = [(env, env)]  # what is stepped, and the outermost wrapper in it
    if isinstance(env, FirstOf):
        chains = [(env, env.batched.venv), (env.single, env.single)]  # type: ignore[list-item]
    for stepped, outermost in chains:
        for wrapper, calls, inputs in _record(stepped, outermost, spec):
            if _remembers(wrapper, calls, inputs):
                raise HerError(
                    f"The wrapper {type(wrapper).__name__} gives other values for the same steps "
                    "after other episodes, as running statistics do. Stored steps, tests and the "
                    "saved policy would each have a scale of their own. Leave it out, since a run "
                    "normalises its inputs itself, or freeze its statistics."
                )


def _record(env: Env, outermost: Any, spec: EnvSpec) -> list[tuple[Any, list[Call], list[Call]]]:
    """Each wrapper from the inside out, with the calls that it got and those that it made."""
    layers = [outermost]
    while isinstance(layers[0], gym.Wrapper | gym.vector.VectorWrapper):
        layers.insert(0, layers[0].env)
    tried = [i for i in range(1, len(layers)) if type(layers[i]) not in TRANSPARENT]
    if not tried:
        return []
    with contextlib.ExitStack() as stack:
        calls = [stack.enter_context(_recording(layer)) for layer in layers]
        env.reset(seed=0)
        for action in spec.actions.to_env(spec.actions.random(np.random.default_rng(0), STEPS)):
            if any(env.step(action if action.ndim else action.item())[2:4]):
                break
    env.reset(seed=0)
    return [(layers[i], calls[i], calls[i - 1]) for i in tried]


@contextlib.contextmanager
def _recording(layer: Any) -> Iterator[list[Call]]:
    calls: list[Call] = []
    methods = {"reset": layer.reset, "step": layer.step}

    def record(name: str, *arguments: Any, **keywords: Any) -> Any:
        result = methods[name](*arguments, **keywords)
        calls.append((name, arguments, keywords, each_array(copy.copy, result)))
        return result

    with mock.patch.multiple(layer, reset=partial(record, "reset"), step=partial(record, "step")):
        yield calls


def _remembers(wrapper: Any, calls: list[Call], inputs: list[Call]) -> bool:
    def replay(factor: float = 1.0) -> Array:
        results = [_changed(result, factor) for *_, result in inputs]
        given = mock.Mock(side_effect=results)
        with mock.patch.multiple(wrapper.env, reset=given, step=given):
            return _numbers([getattr(wrapper, name)(*a, **k) for name, a, k, _ in calls])

    def gap(a: Array, b: Array) -> float:
        return float(np.linalg.norm(a - b))

    try:
        before = replay()
        if np.array_equal(before, _numbers([_changed(result, 1.0) for *_, result in inputs])):
            return False  # it changes neither observations nor rewards
        again = replay()
        replay(EXAGGERATION)
        if np.array_equal(replay(), before):  # this also clears a short memory, such as a delay
            return False
        after = [replay() for _ in range(REPLAYS)]
    except Exception:  # it cannot work on a recording
        return False
    noise = max(gap(after[0], other) for other in after)
    change = min(gap(a, b) for a in after for b in (before, again))
    return change > 10 * noise and not np.allclose(after[-1], before, rtol=0.01)


def _changed(result: Any, factor: float) -> Any:
    """A copy with floats times `factor`. Its reward is never zero, since that hides a scale."""

    def scaled(x: Any) -> Any:
        return x * factor if np.asarray(as_numpy(x)).dtype.kind == "f" else copy.copy(x)

    observation, *rest = result
    if len(rest) > 1:
        rest[0] = (abs(rest[0]) + 1) * factor
    return each_array(scaled, observation), *each_array(copy.copy, tuple(rest))


def _numbers(results: list[Any]) -> Array:
    """The observations and rewards."""
    leaves: list[Any] = []
    for result in results:
        each_array(lambda x: leaves.append(np.ravel(as_numpy(x))), result[: len(result) // 2])
    return np.concatenate([leaf for leaf in leaves if leaf.dtype.kind in "biuf"], dtype=float)
