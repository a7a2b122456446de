"""Whether two instances of an environment can live in one process."""

import contextlib
from typing import NamedTuple

import numpy as np

from her.core.data import Array, Step
from her.core.errors import HerError, describe
from her.envs.adapter import Adapter
from her.envs.make import Env, Wrapped
from her.envs.pool import PoolContext
from her.envs.remote import RemotePool
from her.probe.play import ProbeData

REPLAYED = 16  # steps of two instances in turn
HELD = 3  # steps for which `_follows` holds an action
# The error allowed in a replay, as a share of the difference between two episodes:
ROUNDING, JITTER = 1e-6, 1e-2  # if the probe's own replay was exact, and if it was not
CONTROLS = 3  # replays alone that must repeat before the second instance is blamed
TRIALS, MISSES = 20, 3  # where seeds do not repeat


class Conflict(NamedTuple):
    """What goes wrong with two instances in one process."""

    cause: str
    fatal: bool  # they raise an error; otherwise they run, and give wrong results
    exclusive: bool = False  # a second one fails in another process too


def find_conflict(
    env: Env, play: ProbeData, make_env: Wrapped, resources: contextlib.ExitStack
) -> Conflict | None:
    """Run a second instance beside `env`.

    `play` is what `env` did alone. If the second instance is sound, `make_env` keeps it as a spare.
    If not, it is never closed, since that could close the simulator under `env`.
    """
    try:
        first, second = Adapter(env, play.spec), Adapter(make_env(), play.spec)
        disturbed = _is_disturbed(first, second, play)
        first.reset(len(play.goals))  # back to where the reward function was probed
    except (Exception, SystemExit) as error:
        cause = describe(error.__cause__ or error)
        exclusive = not _works_in_another_process(make_env, play)
        return Conflict(f"A second instance in one process fails with {cause}.", True, exclusive)
    if disturbed:
        resources.callback(lambda: second)  # keeps it from the garbage collector too
        return Conflict("Instances of the environment in one process disturb each other.", False)
    make_env.spares.append(second.env)
    resources.callback(_close, make_env.spares)
    return None


def _works_in_another_process(make_env: Wrapped, play: ProbeData) -> bool:
    context = PoolContext(make_env, play.spec, size=1, needs_workers=True)
    try:
        with contextlib.closing(RemotePool(context)) as pool:
            pool.reset(np.array([0]), np.array([0]))
    except HerError:
        return False
    return True


def _is_disturbed(first: Adapter, second: Adapter, play: ProbeData) -> bool:
    """Replay the start of the probe's first episode, with and without `second` in between."""
    recorded = np.column_stack([*play.steps[:3], play.steps.r])[play.episode == 0][:REPLAYED]
    own, others = _replay(first, second, len(recorded))
    error = np.linalg.norm(own - recorded)
    if error <= (ROUNDING if play.repeats else JITTER) * np.linalg.norm(others - recorded):
        return False
    alone = (_replay(first, None, len(recorded))[0] for _ in range(CONTROLS))
    if all(np.linalg.norm(path - recorded) < error / 10 for path in alone):
        again = _replay(first, second, len(recorded))[0]  # in case that was one wild reading
        return bool(np.linalg.norm(again - recorded) > error / 10)
    return _follows(first, second)  # it differs even alone, so replaying proves nothing


def _replay(first: Adapter, second: Adapter | None, length: int) -> tuple[Array, Array]:
    """What `first` observes under the probe's first actions, and `second` under others."""
    actions = first.spec.actions
    own_u, other_u = (actions.random(first.spec.probe_rng(seed), length) for seed in (0, 1))
    own, others, second_ended = [], [], True
    first.reset(0)
    for t in range(length):
        if second:
            if second_ended:
                second.reset(1 + t)
            step = second.step(other_u[t])
            second_ended = bool(step.terminated or step.truncated)
            others.append(_seen(step))
        own.append(_seen(first.step(own_u[t])))
    return np.array(own), np.array(others)


def _seen(step: Step) -> Array:
    return np.hstack([*step[:3], step.r])


def _follows(first: Adapter, second: Adapter) -> bool:
    """Whether `first` nearly always goes on from where `second` is, and not from where it was.

    Both are played alike, so an independent instance does that half of the time at most.
    """
    rng, misses = first.spec.probe_rng(0), 0
    for seed in range(TRIALS):
        own_u, other_u, next_u = first.spec.actions.random(rng, 3)
        own, other = _hold(first, seed, own_u), _hold(second, TRIALS + seed, other_u)
        if own.terminated or own.truncated:
            first.reset(seed)
        now = first.step(next_u).o
        gaps = [np.linalg.norm((now - step.o)[: first.spec.o_numbers]) for step in (other, own)]
        misses += bool(gaps[0] >= gaps[1])
        if misses > MISSES:
            return False
    return True


def _hold(adapter: Adapter, seed: int, u: Array) -> Step:
    """Start an episode, and take one action several times. Returns the last step."""
    adapter.reset(seed)
    for _ in range(HELD):
        step = adapter.step(u)
        if step.terminated or step.truncated:
            break
    return step


def _close(spares: list[Env]) -> None:
    while spares:
        spares.pop().close()
