"""What the wrappers around `compute_reward` do to the goals: stack, change or remove them."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np

from her.core.data import Array, Observation
from her.core.errors import HerError
from her.core.observations import Entry
from her.core.spec import EnvSpec
from her.envs.adapter import Adapter
from her.envs.make import Env
from her.envs.spaces import Keys, find_goals
from her.envs.tap import Tap

EPISODES, STEPS = 8, 3  # in which goals are compared
# These are around nearly every environment, and pass observations on untouched.
TRANSPARENT = (
    gym.wrappers.TimeLimit,
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    Tap,
)


@dataclass(frozen=True)
class GoalChange:
    """The goals of the same steps, as `compute_reward` knows them and as the agent sees them."""

    wrapper: str  # the innermost one that changes them
    inner: Observation
    outer: Observation
    may_pay: bool  # whether a wrapper has a `step` of its own, and so could reward other goals


def wrapper_that_hides_goals(env: Env, keys: Keys) -> str | None:
    """The wrapper whose input has goals, and whose output has none."""
    for wrapper in _layers(env)[:-1]:
        inner, outer = wrapper.env.observation_space, wrapper.observation_space
        if find_goals(inner, keys) and not find_goals(outer, keys):
            return type(wrapper).__name__
    return None


def frame_shape(env: Env, goal: Entry) -> tuple[int, ...]:
    """The shape in which `compute_reward` takes a goal."""
    wrappers = _wrappers_above_reward(_single(env))
    space = wrappers[-1].env.observation_space if wrappers else None
    parts = space.spaces if isinstance(space, gym.spaces.Dict) else {}
    inner = parts.get(str(goal.path[0]), parts.get(Keys.goal))
    return goal.shape if inner is None or inner.shape is None else inner.shape


def with_newest_frame(env: Env, spec: EnvSpec) -> EnvSpec:
    """If a wrapper stacks several frames' goals, a spec that reads only the newest."""
    env, layout = _single(env), spec.observations
    if not layout.g or layout.goals_are_nested:
        return spec
    if layout.goals_are_images:
        _refuse_changed_images(env, spec)
        return spec
    (g,), (ag,) = layout.g, layout.ag
    width = math.prod(frame_shape(env, g))
    sides = _goals_by_layer(env, spec) if g.width > width and g.width % width == 0 else []
    if not sides:
        return spec
    inner, outer = sides[0][1], sides[-1][1]
    blocks, interleaved = (
        np.arange(g.width).reshape(-1, width),
        np.arange(g.width).reshape(width, -1),
    )
    # The newest frame is the one most like the goal that went in, which may also have been scaled.
    newest = min(
        (blocks[-1], blocks[0], interleaved[:, -1], interleaved[:, 0]),
        key=lambda columns: np.abs(outer.ag[:, columns] - inner.ag).sum(),
    )
    g, ag = (replace(entry, newest=tuple(newest.tolist())) for entry in (g, ag))
    return replace(spec, observations=replace(layout, g=(g,), ag=(ag,)))


def find_goal_change(env: Env, spec: EnvSpec) -> GoalChange | None:
    """None if the agent sees the goals that `compute_reward` expects."""
    env = _single(env)
    sides = [] if spec.observations.goals_are_images else _goals_by_layer(env, spec)
    newest = list(spec.observations.g[0].newest)

    def one_frame(side: Observation) -> Observation:
        stacked = newest and side.g.shape[1] > len(newest)
        return side._replace(g=side.g[:, newest], ag=side.ag[:, newest]) if stacked else side

    def same(a: Array, b: Array) -> bool:
        return a.shape == b.shape and np.allclose(a, b)

    for name, side in sides[1:]:
        inner, side = sides[0][1], one_frame(side)
        if not (same(inner.g, side.g) and same(inner.ag, side.ag)):
            steps = [type(wrapper).step for wrapper in _wrappers_above_reward(env)]
            may_pay = any(not step.__module__.startswith("gymnasium.") for step in steps)
            return GoalChange(name, inner, one_frame(sides[-1][1]), may_pay)
    return None


def _refuse_changed_images(env: Env, spec: EnvSpec) -> None:
    """A wrapper may reorder the axes of images that are goals, but not change or stack them."""
    if not (wrappers := _wrappers_above_reward(env)):
        return
    Adapter(env, spec).reset(0)  # which reports a reset that fails
    with _recording(wrappers[-1], spec) as inner:
        observation, _ = env.reset(seed=0)
    entries = spec.observations.g + spec.observations.ag
    for given, entry in zip(inner.goals, entries, strict=False):
        if not np.array_equal(np.sort(given), np.sort(entry.find(observation), axis=None)):
            raise HerError(
                f"A wrapper changes or stacks the image '{entry.name}', and compute_reward beneath "
                "it still expects the original. Leave the goals as they are, or give the wrapper "
                "a compute_reward of its own. To stack cameras' frames, set frame_stack."
            )


def _single(env: Env) -> Env:
    """For the view of a `VectorEnv`, the environment inside that has the reward, if any."""
    return vars(env).get("reward_from") or env


def _layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and last the environment itself."""
    return [env, *_layers(env.env)] if isinstance(env, gym.Wrapper) else [env]


def _wrappers_above_reward(env: Env) -> list[Any]:
    """Those that stand between `compute_reward` and the agent, from the outside in."""
    if not env.has_wrapper_attr("compute_reward"):
        return []
    layers, owner = _layers(env), getattr(env.get_wrapper_attr("compute_reward"), "__self__", None)
    holders = [i for i, layer in enumerate(layers) if layer is owner]
    holders += [i for i, layer in enumerate(layers) if hasattr(layer, "compute_reward")]
    depth = next(i for i in holders if not _only_passes_reward_on(layers[i]))
    return [layer for layer in layers[:depth] if type(layer) not in TRANSPARENT]


def _only_passes_reward_on(layer: Any) -> bool:
    """Whether a wrapper's compute_reward equals the one beneath it, on goals from near to far."""
    rng = np.random.default_rng(0)
    try:
        beneath = layer.env.get_wrapper_attr("compute_reward")
        ag, direction = rng.normal(size=(2, *layer.observation_space[Keys.goal].shape))
        goals = [ag + distance * direction for distance in np.geomspace(1e-4, 1e3, 50)]
        return all(layer.compute_reward(ag, g, {}) == beneath(ag, g, {}) for g in goals)
    except Exception:  # there is none beneath, or it needs more than two goals
        return False


def _goals_by_layer(env: Env, spec: EnvSpec) -> list[tuple[str, Observation]]:
    """The goals of some random steps: as they enter the wrappers, and as each passes them on.

    Empty if there are no wrappers, or if the goals that enter them cannot be found.
    """
    wrappers = _wrappers_above_reward(env)[::-1]
    if not wrappers:
        return []
    adapter, rng = Adapter(env, spec), spec.probe_rng(0)
    rows = []
    with contextlib.ExitStack() as stack:
        inputs = [stack.enter_context(_recording(wrapper, spec)) for wrapper in wrappers]
        for seed in range(EPISODES):
            adapter.reset(seed)
            for u in spec.actions.random(rng, STEPS):
                step = adapter.step(u)
                rows.append([*(recorder.goals for recorder in inputs), (step.g, step.ag)])
                if step.terminated or step.truncated:
                    break
        adapter.reset(EPISODES)
    names = ["", *(type(wrapper).__name__ for wrapper in wrappers)]
    sides = [
        (name, Observation(np.empty(0), *map(np.array, zip(*goals, strict=True))))
        for name, goals in zip(names, zip(*rows, strict=True), strict=True)
        if all(goals)
    ]
    return sides if sides[0][0] == "" else []


class _Recorder(gym.ObservationWrapper[Any, Any, Any]):
    """Keeps the latest goals that passed, under the spec's keys or else the usual ones."""

    def __init__(self, env: Env, spec: EnvSpec) -> None:
        super().__init__(env)
        usual = [Entry((Keys.goal,), ())], [Entry((Keys.achieved,), ())]
        self._layouts = [(spec.observations.g, spec.observations.ag), usual]
        self.goals: tuple[Array, ...] = ()

    def observation(self, observation: Any) -> Any:
        for layout in self._layouts:
            with contextlib.suppress(HerError):
                found = ([entry.find(observation).ravel() for entry in part] for part in layout)
                self.goals = tuple(map(np.concatenate, found))
                break
        return observation

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)  # a wrapper may reach for attributes of what it wraps


@contextlib.contextmanager
def _recording(wrapper: Any, spec: EnvSpec) -> Iterator[_Recorder]:
    """Record the goals that go into `wrapper`."""
    inner = wrapper.env
    wrapper.env = _Recorder(inner, spec)
    try:
        yield wrapper.env
    finally:
        wrapper.env = inner
