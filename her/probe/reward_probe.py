"""Finding out how to call a `compute_reward` and what it returns, or refusing it."""

import contextlib
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from her.core.data import Array
from her.core.errors import HerError, describe
from her.core.observations import Entry
from her.core.spec import EnvSpec
from her.envs.adapter import Adapter, pack_info
from her.envs.make import Env
from her.envs.vector_view import FirstOf
from her.probe.goal_wrappers import GoalChange, find_goal_change
from her.probe.play import ProbeData
from her.probe.reward import NEAR, REFUSAL, GoalReward, RewardProfile
from her.probe.tolerance import edges
from her.system.parallel import Parallel

PAIRS = 120  # of each kind, to compare batched rewards with single ones


def shared_profile(env: Env, play: ProbeData, parallel: Parallel) -> RewardProfile:
    """Rank 0's, on every rank."""
    found = parallel.broadcast(profile_reward(env, play) if parallel.rank == 0 else None)
    assert found
    return found


def profile_reward(env: Env, play: ProbeData) -> RewardProfile:
    """Find out how to call the reward function and what it returns, or refuse it."""
    reward = GoalReward(env, play.spec, RewardProfile("rows"))
    is_checked = play.is_learned_from and not play.is_real
    change = find_goal_change(env, play.spec) if is_checked else None
    if change is None:
        return _profile(env, reward, play)
    refusal = HerError(
        f"{REFUSAL}the wrapper {change.wrapper} changes the goals, and compute_reward beneath it "
        "still expects the original ones. Leave the goals as they are, since inputs are "
        "normalised anyway, or give the wrapper a compute_reward of its own."
    )
    try:
        profile = _profile(env, reward, play)
    except HerError as error:
        raise refusal from error
    if not _same_rewards(reward, change):
        raise refusal
    return replace(profile, changed_by=change.wrapper)


def around_the_edge(reward: GoalReward, play: ProbeData) -> tuple[Array, Array]:
    """Pairs of goals whose rewards show any change of tolerance."""
    ag, g, _ = _pairs(play)
    ag, g = ag[::-10], g[::-10]
    edge = _edge_of_success(reward, ag, g, reward(ag, g))
    return np.vstack([ag, edge[0]]), np.vstack([g, edge[1]])


def same_tolerance(
    spec: EnvSpec, profile: RewardProfile, pairs: tuple[Array, Array], expected: Array, env: Env
) -> bool:
    """Whether `env` gives `pairs` the `expected` rewards, up to a cost that is the same for all."""
    if spec.observations.goals_are_images:
        return True
    found = GoalReward(env, spec, profile).of_members(*pairs)
    return bool(np.ptp(found - expected, axis=1).max() <= 1e-6 * np.ptp(expected))


def _profile(env: Env, reward: GoalReward, play: ProbeData) -> RewardProfile:
    ag, g, step_of_pair = _pairs(play)
    _find_calling(reward, ag, g, [play.infos[i] for i in step_of_pair])
    entries = reward.profile.info
    infos = np.array([pack_info(entries, info) for info in play.infos])
    at_steps = reward(play.steps.ag, play.before.g, infos)
    usual = np.argsort(at_steps, kind="stable")[len(at_steps) // 2]
    reward.profile = replace(reward.profile, usual_info=tuple(infos[usual].tolist()))

    values = reward(ag, g)
    problem = _batch_problem(reward, ag, g, values)
    reward.profile = reward.profile if problem else replace(reward.profile, calling="batch")
    reads_state, drifts = _dependence_on_state(env, reward, play, ag, g)
    if not np.isfinite(values).all():
        raise HerError(f"{REFUSAL}compute_reward returns NaN or infinity for some goals.")
    best, worst = values.max(), values.min()
    if worst == best:
        raise HerError(
            f"{REFUSAL}compute_reward returns {best:g} whether or not the goal is reached. "
            "Compute it from the two goals that it is given."
        )
    if isinstance(env, FirstOf):
        _refuse_different_members(reward, play)
    sparse = len(np.unique(values)) == 2
    peaks = sparse or np.quantile(values[-PAIRS:], 0.25) >= best - 0.05 * (best - worst)
    if reward.entry.is_image and not peaks:
        raise HerError(
            f"{REFUSAL}its goals are images, and compute_reward is not highest for two equal ones. "
            "Make it so."
        )
    if peaks:
        away = reward(play.steps.ag, play.before.g).mean()
    else:  # such a reward needs each step's own info, which only fits what that step achieved
        best = reward(ag[:-PAIRS], g[:-PAIRS], infos[step_of_pair[:-PAIRS]]).max()
        away = at_steps.mean()
    typical = away if away < best and not sparse else worst
    step_scale, step_offset = _fit_steps(at_steps, play.steps.r)
    far = (at_steps < best - NEAR * (best - typical)) & (play.steps.success != 1)
    far &= (play.steps.g == play.before.g).all(axis=1)
    paid = (play.steps.r[far] - step_offset) / step_scale
    return replace(
        reward.profile,
        step_scale=step_scale,
        step_offset=step_offset,
        batch_problem=problem,
        best=float(best),
        typical=float(typical),
        worst=float(worst),
        sparse=sparse,
        ends_on_success=_ends_on_success(env, reward, play),
        agreement=float(np.isclose(at_steps, play.steps.r, rtol=1e-4, atol=1e-6).mean()),
        peaks=bool(peaks),
        bonus=float(paid.max(initial=best) - best),
        reads_state=reads_state,
        drifts=drifts,
    )


def _refuse_different_members(reward: GoalReward, play: ProbeData) -> None:
    rewards = reward.of_members(*around_the_edge(reward, play))
    for member in np.flatnonzero(~np.isclose(rewards, rewards[0]).all(axis=1)):
        raise HerError(
            f"{REFUSAL}the members of the vector environment differ. Members 0 and {member} give "
            "other rewards for the same goals, as with other tolerances. Give all the same reward."
        )


def _dependence_on_state(
    env: Env, reward: GoalReward, play: ProbeData, ag: Array, g: Array
) -> tuple[bool, bool]:
    """Whether the rewards of fixed goals change within an episode, and whether over time.

    A reward that differs from one episode to the next in any other way is refused. `env` is left
    just after a reset, and relabelling uses it in that state.
    """
    if play.is_real:
        return False, False
    adapter, seed = Adapter(env, play.spec), len(play.goals)
    ag, g = ag[::4], g[::4]  # few, since they are scored several times and maybe row by row
    earlier = reward(ag, g)
    adapter.reset(seed)
    after_reset = reward(ag, g)
    edge = _edge_of_success(reward, ag, g, after_reset)
    ag, g = np.vstack([ag, edge[0]]), np.vstack([g, edge[1]])
    first = np.append(after_reset, reward(*edge))
    adapter.step(play.spec.actions.random(play.spec.probe_rng(0), 1)[0])
    after_step = reward(ag, g)
    adapter.reset(seed)
    second = reward(ag, g)

    def same(a: Array, b: Array) -> bool:
        return np.array_equal(a, b, equal_nan=True)

    at_goal = slice(len(earlier) - PAIRS // 4, len(earlier))
    drifts = play.repeats and not same(first, second) and same(second, reward(ag, g))
    drifts = drifts and same(earlier[at_goal], second[at_goal])
    if not drifts and not same(earlier, after_reset):
        raise HerError(
            f"{REFUSAL}compute_reward gives different values for the same arguments, so it reads "
            "or changes the environment's state. Compute it from its arguments alone."
        )
    return not drifts and not same(first, after_step), drifts


def _edge_of_success(reward: GoalReward, ag: Array, g: Array, values: Array) -> tuple[Array, Array]:
    """Two pairs of goals, just inside and just outside where the reward first falls.

    Any change in a sparse reward's tolerance shows in one of them.
    """
    row = int(np.argmin(values))
    achieved, far = ag[None, row], g[None, row]
    sides = (achieved, far) if reward.entry.is_image else edges(reward, achieved, far)
    return np.vstack([achieved, achieved]), np.vstack(sides)


def _same_rewards(reward: GoalReward, change: GoalChange) -> bool:
    """Whether goals from near to far get the same rewards on both sides of a wrapper."""
    inner, outer = change.inner, change.outer
    if inner.ag.shape != outer.ag.shape or (change.may_pay and np.allclose(inner.ag, outer.ag)):
        return True  # the wrapper sets goals of its own, or cannot be compared
    rows = np.arange(4 * PAIRS) % len(inner.ag)
    shares = np.geomspace(1e-3, 1, len(rows))[:, None]
    before, after = (
        reward(side.ag[rows], side.ag[rows] + shares * (side.g - side.ag)[rows])
        for side in (inner, outer)
    )
    if np.isclose(before, after, atol=0.02 * np.ptp(before)).mean() > 0.97:
        return True
    # A dense reward that only changes its scale is learned alike.
    return bool(np.ptp(before) and np.ptp(after) and np.corrcoef(before, after)[0, 1] > 0.999)


class _Watched(dict[str, Any]):
    """An `info` that notes which keys are read."""

    def __init__(self, info: dict[str, Any], read: set[str]) -> None:
        super().__init__(info)
        self._read = read

    def __getitem__(self, key: str) -> Any:
        self._read.add(key)
        return super().__getitem__(key)

    def __contains__(self, key: Any) -> bool:
        self._read.add(key)
        return super().__contains__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self._read.add(key)
        return super().get(key, default)


def _find_calling(reward: GoalReward, ag: Array, g: Array, infos: list[dict[str, Any]]) -> None:
    """Set how `reward` scores single goals, and which entries of `info` it needs."""
    errors = []
    for calling in ("rows", "batches of one"):
        reward.profile = RewardProfile(calling)
        read: set[str] = set()
        try:
            reward.by_row(ag, g, [_Watched(info, read) for info in infos])
        except Exception as error:
            errors.append(error)
            continue
        # Which keys are read can depend on the values, so a function that reads any gets all.
        examples = {key: value for info in infos for key, value in info.items()} if read else {}
        examples = dict.fromkeys(sorted(read), 0.0) | examples
        entries = [_info_entries((key,), value, key in read) for key, value in examples.items()]
        reward.profile = RewardProfile(calling, info=tuple(e for part in entries for e in part))
        return
    raise HerError(
        f"{REFUSAL}compute_reward(achieved_goal, desired_goal, info) failed: {describe(errors[0])}."
    )


def _info_entries(path: tuple[str, ...], value: Any, needed: bool) -> list[Entry]:
    if isinstance(value, dict):
        parts = [_info_entries((*path, key), part, needed) for key, part in value.items()]
        return [entry for part in parts for entry in part]
    with contextlib.suppress(ValueError):
        array = np.asarray(value)
        if array.dtype.kind in "biuf" and (needed or array.shape == ()):
            # A number that starts as the integer 0 may be a fraction later.
            return [Entry(path, array.shape, "bool" if array.dtype == bool else "float64")]
    if needed:
        raise HerError(
            f"{REFUSAL}compute_reward reads info['{path[0]}'], which is not numeric and cannot be "
            "stored. Make it a number or an array."
        )
    return []


def _pairs(play: ProbeData) -> tuple[Array, Array, Array]:
    """Achieved and desired goals from near to far apart, and the step behind each pair.

    In the last `PAIRS` of them, both are the same desired goal.
    """
    rng = np.random.default_rng(0)
    ag = play.steps.ag
    steps = rng.integers(len(ag), size=PAIRS)
    soon = np.minimum(steps + rng.integers(8, size=PAIRS), len(ag) - 1)
    goals = play.goals[rng.integers(len(play.goals), size=PAIRS)]
    mixed = np.where(rng.random(goals.shape) < 0.3, goals, ag[steps])
    achieved = np.concatenate([ag[steps], ag[steps], ag[steps], goals])
    return achieved, np.concatenate([ag[soon], goals, mixed, goals]), np.tile(steps, 4)


def _batch_problem(reward: GoalReward, ag: Array, g: Array, expected: Array) -> str:
    if reward.profile.info:
        return "reads info"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # Sorted and alone too: a reduction over the whole batch is right on some batches.
            for rows in (np.arange(len(g)), np.argsort(expected)[-7:], np.arange(1)):
                values = reward.batched(ag[rows], g[rows])
                if not np.allclose(values, expected[rows], atol=1e-5 * np.ptp(expected)):
                    return "gives wrong values on batches"
    except Exception:
        return "does not take batches"
    return ""


def _fit_steps(computed: Array, r: Array) -> tuple[float, float]:
    """The scale and offset that turn most computed rewards into those of `step`."""

    def fits(scale: float, offset: float, share: float) -> bool:
        return bool(np.isclose(scale * computed + offset, r, rtol=1e-4).mean() >= share)

    if fits(1, 0, 0.5):
        return 1.0, 0.0
    if np.ptp(computed):
        scale, offset = map(float, np.polyfit(computed, r, 1))
        if scale > 0 and fits(scale, offset, 0.9):
            return scale, offset
    return 1.0, float(np.median(r - computed))


def _ends_on_success(env: Env, reward: GoalReward, play: ProbeData) -> bool:
    succeeded = play.steps.success == 1
    if succeeded.any():
        return bool(play.steps.terminated[succeeded].mean() > 0.5)
    with contextlib.suppress(Exception):  # optional, and often left abstract
        goal = reward.single_goals(play.goals)[0]
        return bool(env.get_wrapper_attr("compute_terminated")(goal, goal, play.infos[0]))
    return False
