"""An environment's `compute_reward`, made safe to call on batches of new goals."""

import contextlib
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from her.core import Array
from her.envs.adapter import pack_info, unpack_info
from her.envs.make import Env
from her.envs.probe import Play
from her.errors import HerError, describe
from her.spec import Entry, EnvSpec

REFUSAL = "This environment cannot be relabelled: "
PAIRS = 120  # of each kind, to compare batched rewards with single ones


@dataclass(frozen=True)
class RewardProfile:
    """What a probe found out about a reward function."""

    calling: str  # "batch", "rows", or "batches of one" if it takes nothing but batches
    batch_problem: str = ""  # why it is not called on batches
    info: tuple[Entry, ...] = ()
    usual_info: tuple[float, ...] = ()  # used where only the two goals are of interest
    best: float = 0.0  # the reward at the goal
    typical: float = -1.0  # the mean reward away from it
    sparse: bool = True
    ends_on_success: bool = False
    agreement: float = 1.0  # the share of steps at which it equals the reward of `step`
    step_scale: float = 1.0  # the usual reward of `step` is its value times this,
    step_offset: float = 0.0  # plus this, as after a wrapper that rescales rewards


class GoalReward:
    """The rewards of achieved goals [N, G] for desired goals [N, G]."""

    def __init__(self, env: Env, spec: EnvSpec, profile: RewardProfile) -> None:
        if not env.has_wrapper_attr("compute_reward"):
            raise HerError(
                f"{REFUSAL}it has goals, but no compute_reward(achieved_goal, desired_goal, info). "
                "Add that method."
            )
        self._compute = env.get_wrapper_attr("compute_reward")
        self._goal = spec.observations.g[0]
        self.profile = profile

    def __call__(self, ag: Array, g: Array, info: Array | None = None) -> Array:
        if self.profile.calling == "batch":
            return self.batched(ag, g)
        entries = self.profile.info
        if info is None or not entries:
            return self.by_row(ag, g, [unpack_info(entries, np.array(self.profile.usual_info))])
        return self.by_row(ag, g, [unpack_info(entries, row) for row in info])

    def batched(self, ag: Array, g: Array) -> Array:
        infos = np.full(len(g), {})
        rewards = self._compute(self.as_goals(ag), self.as_goals(g), infos)
        return np.asarray(rewards, np.float64).reshape(len(g))

    def by_row(self, ag: Array, g: Array, infos: list[Any]) -> Array:
        """One call per row, with that row's info or, if there is only one, with that."""
        infos = infos * len(g) if len(infos) == 1 else infos
        rows: Any = zip(self.as_goals(ag), self.as_goals(g), infos, strict=True)
        if self.profile.calling == "batches of one":
            rows = ((a[None], b[None], np.array([info])) for a, b, info in rows)
        return np.array([np.asarray(self._compute(*row)).item() for row in rows], np.float64)

    def as_goals(self, flat: Array) -> Array:
        """Copies in the environment's own shape and type."""
        return flat.astype(self._goal.dtype).reshape(len(flat), *self._goal.shape)


def profile_reward(env: Env, play: Play) -> RewardProfile:
    """Find out how to call the reward function and what it returns, or refuse it."""
    reward = GoalReward(env, play.spec, RewardProfile("rows"))
    ag, g, step_of_pair = _pairs(play)
    _find_calling(reward, ag, g, [play.infos[i] for i in step_of_pair])
    entries = reward.profile.info
    infos = np.array([pack_info(entries, info) for info in play.infos])
    at_steps = reward(play.steps.ag, play.before.g, infos)
    usual = np.argsort(at_steps, kind="stable")[len(at_steps) // 2]
    reward.profile = replace(reward.profile, usual_info=tuple(infos[usual].tolist()))

    values = reward(ag, g)
    env.reset(seed=len(play.goals))
    if not np.array_equal(values, reward(ag, g), equal_nan=True):
        raise HerError(
            f"{REFUSAL}compute_reward gives different values for the same arguments, so it reads "
            "or changes the environment's state. Compute it from its arguments alone."
        )
    if not np.isfinite(values).all():
        raise HerError(f"{REFUSAL}compute_reward returns NaN or infinity for some goals.")
    best = values.max()
    if values.min() == best:
        raise HerError(
            f"{REFUSAL}compute_reward returns {best:g} whether or not the goal is reached. "
            "Compute it from the two goals that it is given."
        )
    problem = _batch_problem(reward, ag, g, values)
    away = reward(play.steps.ag, play.before.g)
    sparse = len(np.unique(values)) == 2
    step_scale, step_offset = _fit_steps(at_steps, play.steps.r)
    return replace(
        reward.profile,
        step_scale=step_scale,
        step_offset=step_offset,
        calling=reward.profile.calling if problem else "batch",
        batch_problem=problem,
        best=float(best),
        typical=float(away.mean() if away.mean() < best and not sparse else values.min()),
        sparse=sparse,
        ends_on_success=_ends_on_success(env, reward, play),
        agreement=float(np.isclose(at_steps, play.steps.r, rtol=1e-4, atol=1e-6).mean()),
    )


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


def _pairs(play: Play) -> tuple[Array, Array, Array]:
    """Achieved and desired goals from equal to far apart, and the step behind each pair."""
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


def _ends_on_success(env: Env, reward: GoalReward, play: Play) -> bool:
    succeeded = play.steps.success == 1
    if succeeded.any():
        return bool(play.steps.terminated[succeeded].mean() > 0.5)
    with contextlib.suppress(Exception):  # optional, and often left abstract
        goal = reward.as_goals(play.goals)[0]
        return bool(env.get_wrapper_attr("compute_terminated")(goal, goal, play.infos[0]))
    return False
