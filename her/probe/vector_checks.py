"""Whether a `VectorEnv` and its wrappers behave as its autoreset mode and its reward assume."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from her.core.data import Array
from her.core.errors import HerError
from her.core.spec import EnvSpec
from her.envs.vector import Batched, as_numpy, each_array, final_observation, is_per_environment

MAX_STEPS = 1000  # to wait for an episode to end
STEPS_AWAY = 3  # from the start, before a reset


def check_vector(batched: Batched, spec: EnvSpec, reward_is_wrapped: bool) -> None:
    rng = spec.probe_rng(0)
    actions = spec.actions.to_env(spec.actions.random(rng, batched.size))
    if reward_is_wrapped and spec.observations.g:
        _check_goals(batched, spec, actions)
    if batched.mode is AutoresetMode.DISABLED:
        _check_reset_mask(batched, actions)
        return
    with _unwrapped_steps(batched) as inner:
        last = _first_end(batched, actions)
    if last is None:
        return
    if all(final_observation(step[4]) is not None for step in (inner[-1], last)):
        _check_final_observation(inner[-1], last)
    elif batched.mode is AutoresetMode.NEXT_STEP and final_observation(last[4]) is None:
        _check_reset_step(batched, spec, actions, last)


def _first_end(batched: Batched, actions: Array) -> Any:
    """What the first step returns in which some episode ends, if there is one."""
    batched.call("reset", seed=0)
    for _ in range(MAX_STEPS):
        step = batched.call("step", batched.own(actions))
        if np.any(step[2]) or np.any(step[3]):
            return step
    return None


def _check_reset_step(batched: Batched, spec: EnvSpec, actions: Array, last: Any) -> None:
    """The step after an episode's end must ignore its action."""
    ended = np.logical_or(last[2], last[3]).reshape(-1)
    others, space = actions.copy(), spec.actions
    others[ended] = space.to_env(space.random(spec.probe_rng(1), int(ended.sum())))
    first = batched.call("step", batched.own(actions))
    again = _first_end(batched, actions)
    repeats = again is not None and _equal(again[0], last[0])
    second = batched.call("step", batched.own(others))
    acts = repeats and not _equal(_numbers(first[0])[ended], _numbers(second[0])[ended])
    if acts or np.logical_or(first[2], first[3]).reshape(-1)[ended].any():
        raise HerError(
            "The vector environment is taken to reset in the step after an episode's end, but that "
            "step is an ordinary one. Set metadata['autoreset_mode'] to what it does. SAME_STEP "
            "also needs info['final_obs']."
        )


def _check_reset_mask(batched: Batched, actions: Array) -> None:
    """Resetting the first environment must leave the others alone, up to their sensors' noise."""

    def change_of_the_others(mask: Array) -> float:
        batched.reset(0)
        for _ in range(STEPS_AWAY):
            batched.step(actions)
        after, _ = batched.call("reset", options={"reset_mask": batched.own(mask)})
        return float(np.abs(_numbers(after) - _numbers(batched.latest))[1:].sum())

    everyone = np.ones(batched.size, bool)
    if change_of_the_others(np.arange(batched.size) == 0) > change_of_the_others(everyone) / 2:
        raise HerError(
            "The vector environment's reset ignores options['reset_mask'], and so interrupts "
            "running episodes. Reset only the environments that the mask names."
        )


def _check_final_observation(inner: Any, outer: Any) -> None:
    finals = [final_observation(step[4]) for step in (inner, outer)]
    finals = [
        next(part for part in final if part is not None) if is_per_environment(final) else final
        for final in finals
    ]
    if not _equal(inner[0], outer[0]) and _equal(*finals):
        raise HerError(
            "A wrapper of the vector environment changes its observations, but not "
            "info['final_obs']. Change both alike."
        )


def _check_goals(batched: Batched, spec: EnvSpec, actions: Array) -> None:
    batched.call("reset", seed=0)
    with _unwrapped_steps(batched) as inner:
        outer = batched.call("step", batched.own(actions))[0]
    given = inner[-1][0] if isinstance(inner[-1][0], Mapping) else {}
    for key in (entry.path[0] for entry in spec.observations.g + spec.observations.ag):
        if key in given and not _equal(given[key], outer[key]):
            raise HerError(
                f"A wrapper of the vector environment changes '{key}', and compute_reward "
                "beneath it still expects the original. Leave the goals as they are, since "
                "inputs are normalised anyway, or give the wrapper a compute_reward of its own."
            )


@contextlib.contextmanager
def _unwrapped_steps(batched: Batched) -> Iterator[list[Any]]:
    """A list that holds what the latest step returned beneath all vector wrappers."""
    base: Any = batched.venv.unwrapped
    step, latest = base.step, list[Any]()

    def recording(actions: Any) -> Any:
        result = step(actions)
        latest[:] = [each_array(as_numpy, result)]
        return result

    base.step = recording
    try:
        yield latest
    finally:
        del base.step


def _leaves(observation: Any) -> list[Array]:
    if isinstance(observation, Mapping):
        observation = tuple(observation[key] for key in sorted(observation))
    if isinstance(observation, tuple):
        return [leaf for part in observation for leaf in _leaves(part)]
    return [np.asarray(observation, np.float64)]


def _numbers(batch: Any) -> Array:
    """With a row for each environment."""
    return np.hstack([leaf.reshape(len(leaf), -1) for leaf in _leaves(batch)])


def _equal(a: Any, b: Any) -> bool:
    a, b = (np.concatenate([leaf.ravel() for leaf in _leaves(x)]) for x in (a, b))
    return bool(a.shape == b.shape and np.allclose(a, b))
