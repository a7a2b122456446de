"""Telling movement from jitter, sensor noise and wild readings.

All functions take the states `before` and `after` some steps, [N, D], in the order of play.
Leave out the `wild_steps` before calling the others.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import binary_dilation, median_filter

from her.core.data import Array

JITTER = 0.1  # of an entry's root-mean-square change; less is no movement
SELDOM = 0.7  # what moves in a smaller share of steps lies still until it is touched
PULL = 0.1  # see `actions_are_targets`
FLAT = {10: 0.8, 25: 1.5}  # by the steps in a block; see `_noise`
MIN_BLOCKS, MIN_STEPS = 5, 75  # from which noise is measured
NOISE_MARGIN = 6  # a movement exceeds this multiple of the noise in the quietest blocks
WILD = 4  # a wild reading is this many times as far out as 98% of all readings


@dataclass(frozen=True)
class TaskScale:
    """What counts as a distance in the task, in the units of its goals."""

    radii: list[float]  # of success, along each entry
    episode_length: int

    @classmethod
    def of(cls, radius: float | None, goals: Array, episode_length: int) -> "TaskScale":
        """Entries may differ in their units, so none gets a radius beyond its spread among the
        desired `goals`. Where the reward has no `radius`, a quarter of that spread stands in.
        """
        spread = goals.std(axis=0)
        varies = spread > 10 * _rounding(goals)
        spread = np.where(varies, spread, spread[varies].min() if varies.any() else radius or 0)
        return cls((spread.clip(max=radius) if radius else spread / 4).tolist(), episode_length)

    @property
    def slowest_move(self) -> Array:
        """At this distance per step, a whole episode covers only half the radius of success."""
        return np.array(self.radii) / 2 / self.episode_length


def least_goal_move(
    before: Array, after: Array, scale: TaskScale, margin: float = NOISE_MARGIN
) -> Array:
    """[D]: the change beyond which each entry of an achieved goal has moved."""
    noise = _noise(before, after)
    if (noise > np.array(scale.radii) / 3).any():  # no sensor is that bad: the robot is shaking
        noise[:] = 0
    return np.maximum(_jitter(before, after), margin * noise).clip(min=scale.slowest_move)


def least_move(before: Array, after: Array) -> Array:
    """The same for entries in unknown units.

    An entry that never leaves its band of noise, such as a speed under random actions, has none.
    """
    columns = range(before.shape[1])
    band = NOISE_MARGIN * np.hstack([_noise(before[:, [i]], after[:, [i]]) for i in columns])
    largest = np.abs(after - np.median(after, axis=0)).max(axis=0)
    return np.maximum(_jitter(before, after), np.where(band < largest / 2, band, 0))


def moved(before: Array, after: Array, least: Array) -> Array:
    """[N]: whether the achieved goal has moved, given its `least_goal_move`."""
    return (np.abs(after - before) > least).any(axis=-1)


def is_object(before: Array, after: Array, least: Array) -> bool:
    """Given random steps, whether the achieved goal lies still until it is touched."""
    return bool(moved(before, after, least).mean() < SELDOM)


def actions_are_targets(before: Array, after: Array, u: Array | None = None) -> bool:
    """Whether a step undoes over `PULL` of the achieved goal's offset from its mean.

    Where actions are speeds or forces, it drifts instead. Give the actions `u` unless they were
    random, since a policy also pulls towards its goals.
    """
    causes = np.column_stack([np.ones(len(before)), *([] if u is None else [u])])
    offset, change = (
        x - causes @ np.linalg.lstsq(causes, x, rcond=None)[0] for x in (before, after - before)
    )
    return bool(-np.sum(offset * change) > PULL * np.sum(offset**2))


def wild_steps(before: Array, after: Array, scale: TaskScale) -> Array:
    """[N]: the steps with a reading far outside its entry's range, or far from its neighbours.

    The last entries are the achieved goal. An object's speed is far out whenever the
    object is touched, so the steps in which it moves may widen the limits.
    """
    ends = np.flatnonzero(~np.append(follows(before, after)[1:], False))
    states = np.insert(before, ends + 1, after[ends], axis=0)
    at = np.arange(len(before)) + np.searchsorted(ends, np.arange(len(before)))  # in `states`
    paths = np.split(states, at[ends[:-1] + 1])
    smooth = np.vstack([median_filter(path, size=(5, 1), mode="mirror") for path in paths])
    goal = slice(before.shape[1] - len(scale.radii), None)
    active = binary_dilation(moved(smooth[at, goal], smooth[at + 1, goal], scale.slowest_move))

    def limit(sizes: Array) -> Array:
        groups = [sizes, sizes[active]] if active.any() else [sizes]
        usual = np.max([np.quantile(x, 0.98, axis=0, method="higher") for x in groups], axis=0)
        usual[goal] = usual[goal].clip(min=scale.radii)
        return np.where(usual > 0, WILD * usual, np.inf)  # a flag that is seldom set is not wild

    from_median = np.abs(states - np.median(states, axis=0))
    is_far_out = from_median > limit(np.abs(after - np.median(states, axis=0)))
    is_spike = np.abs(states - smooth) > limit(np.abs(after - before))
    wild = (is_far_out | is_spike).any(axis=1)
    return wild[at] | wild[at + 1]


def follows(before: Array, after: Array) -> Array:
    """[N]: whether each step begins where the previous one ended."""
    return np.append(False, (before[1:] == after[:-1]).all(axis=1))


def _jitter(before: Array, after: Array) -> Array:
    """A small part of the usual change, and more than rounding."""
    usual = np.sqrt(np.mean((after - before) ** 2, axis=0))
    return np.maximum(JITTER * usual, _rounding(before))


def _rounding(values: Array) -> Array:
    """Several times the rounding error of each entry, in the precision that its values have."""
    is_single = (values.astype(np.float32) == values).all(axis=0)
    return np.where(is_single, 1e-6, 1e-12) * np.abs(values).mean(axis=0)


def _noise(before: Array, after: Array) -> Array:
    """The change per step of each entry while all are at rest, or 0 if they never rest in noise.

    Noise leads nowhere. In a block of n steps, the values' variance is half their mean squared
    change, or a little more if the sensor is filtered. For a random walk it is n / 6 times that.
    """
    index = np.arange(len(before))
    age = index - np.maximum.accumulate(np.where(follows(before, after), 0, index))
    for n, flat in FLAT.items():
        blocks = index[age % n == n - 1, None] - np.arange(n)
        change, variance = ((after - before)[blocks] ** 2).mean(1), after[blocks].var(1, ddof=1)
        quietest = change.sum(axis=1).argsort()[: max(MIN_BLOCKS, len(blocks) // 3)]
        is_flat = variance[quietest].sum() < flat * change[quietest].sum()
        if blocks.size >= MIN_STEPS and is_flat:
            return np.sqrt(change[quietest].mean(axis=0))
    return np.zeros(before.shape[1])
