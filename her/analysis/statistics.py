"""Summaries over seeds, as recommended by Agarwal et al. 2021."""

from dataclasses import dataclass

import numpy as np

from her.core.data import Array

RESAMPLES = 1000
MAX_POINTS = 300


def interquartile_mean(x: Array) -> Array:
    """The mean over the last axis without its lowest and highest quarter, rounded down."""
    cut = x.shape[-1] // 4
    return np.sort(x, axis=-1)[..., cut : x.shape[-1] - cut].mean(axis=-1)


def bootstrap_interval(x: Array) -> tuple[float, float]:
    """A 95% percentile interval of the interquartile mean of `x` [seeds]."""
    picks = np.random.default_rng(0).integers(len(x), size=(RESAMPLES, len(x)))
    low, high = np.percentile(interquartile_mean(x[picks]), [2.5, 97.5])
    return float(low), float(high)


def probability_of_improvement(
    pairs: list[tuple[Array, Array]],
) -> tuple[float, tuple[float, float] | None]:
    """P(a > b) + P(a = b) / 2 over seeds, averaged over environments, and its 95% interval.

    Each pair has one environment's scores a and b. Seeds are resampled within each.
    """
    rng = np.random.default_rng(0)

    def chance(a: Array, b: Array) -> Array:
        return (1 + np.sign(a[..., None] - b[..., None, :])).mean(axis=(-2, -1)) / 2

    value = float(np.mean([chance(a, b) for a, b in pairs]))
    if min(len(scores) for pair in pairs for scores in pair) < 2:
        return value, None
    drawn = [chance(*(rng.choice(s, (RESAMPLES, len(s))) for s in pair)) for pair in pairs]
    low, high = np.percentile(np.mean(drawn, axis=0), [2.5, 97.5])
    return value, (float(low), float(high))


@dataclass(frozen=True)
class Band:
    x: Array
    middle: Array
    low: Array
    high: Array
    seeds: Array  # how many runs reach each x


def band(curves: list[tuple[Array, Array]]) -> Band:
    """Interpolate between tests. A run counts only between its own first and last."""
    grid = np.unique(np.concatenate([x for x, _ in curves]))
    grid = grid[grid >= min(max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves))]
    grid = grid[np.unique(np.linspace(0, len(grid) - 1, MAX_POINTS).round().astype(int))]
    table = np.array([np.interp(grid, x, y, left=np.nan, right=np.nan) for x, y in curves])
    columns = [column[~np.isnan(column)] for column in table.T]
    low, high = np.array([bootstrap_interval(column) for column in columns]).T
    middle = np.array([interquartile_mean(column) for column in columns])
    return Band(grid, middle, low, high, np.array([len(column) for column in columns]))


def first_reaching(x: Array, y: Array, threshold: float) -> float:
    """Infinity for a curve that never does."""
    return float(x[np.argmax(y >= threshold)]) if (y >= threshold).any() else np.inf
