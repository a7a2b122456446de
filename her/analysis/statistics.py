"""Summaries over seeds: those of Agarwal et al. 2021, with intervals that hold for few seeds.

A bootstrap interval does not: with two seeds, its "95%" covers the truth half the time.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize, stats

from her.core.data import Array
from her.core.success import wilson_interval

MAX_POINTS = 300
Interval = tuple[float, float]


def interquartile_mean(scores: Array) -> float:
    """The mean without the lowest and the highest quarter, rounded down."""
    return float(stats.trim_mean(scores, 0.25))


def mean_interval(scores: Array, episodes: int = 0) -> Interval:
    """A 95% interval of the interquartile mean of two or more seeds' scores.

    It is Student's interval, or that for a trimmed mean (Yuen 1974) if that is wider. Scores that
    are success rates in `episodes` episodes each may agree by chance, so the interval is then no
    narrower than that of all those episodes together.
    """
    seeds, middle = len(scores), interquartile_mean(scores)
    kept = stats.trimboth(scores, 0.25)
    winsorised, n_kept = scores.clip(kept.min(), kept.max()), len(kept)
    trimmed_error = math.sqrt(seeds * winsorised.var() / (n_kept * (n_kept - 1)))
    errors = np.array([scores.std(ddof=1) / math.sqrt(seeds), trimmed_error])
    margin = float(max(errors * stats.t.ppf(0.975, [seeds - 1, n_kept - 1])))
    if not (episodes and 0 <= middle <= 1):
        return middle - margin, middle + margin
    low, high = wilson_interval(middle, seeds * episodes)
    return max(0.0, min(low, middle - margin)), min(1.0, max(high, middle + margin))


def probability_of_improvement(pairs: list[tuple[Array, Array]]) -> tuple[float, Interval | None]:
    """P(a > b) + P(a = b) / 2 over seeds, averaged over environments, and its 95% interval.

    Each pair has one environment's scores a and b. The interval holds every probability p from
    which the estimate lies within 1.96 standard errors, computed at p (Newcombe 2006).
    """
    estimate = float(np.mean([(1 + np.sign(a[:, None] - b)).mean() / 2 for a, b in pairs]))
    m, n = np.array([(len(a), len(b)) for a, b in pairs]).T
    if min(*m, *n) < 2:
        return estimate, None

    def excess(p: float) -> float:
        correlation = (1 - p) / (2 - p) + p / (1 + p)
        variances = p * (1 - p) * (1 + ((m + n) / 2 - 1) * correlation) / (m * n)
        return abs(p - estimate) - 1.96 * math.sqrt(variances.sum()) / len(pairs)

    inside = np.clip(estimate, 1e-9, 1 - 1e-9)
    low, high = (
        end if end == estimate else optimize.brentq(excess, end, inside) for end in (0.0, 1.0)
    )
    return estimate, (low, high)


@dataclass(frozen=True)
class Band:
    x: Array
    middle: Array
    low: Array
    high: Array
    seeds: Array  # how many runs reach each x


def band(curves: list[tuple[Array, Array]], episodes: int = 0) -> Band:
    """Interpolate between tests. A run counts only between its own first and last.

    `episodes` is as for `mean_interval`. Where fewer than two runs count, the interval is NaN.
    """
    grid = np.unique(np.concatenate([x for x, _ in curves]))
    grid = grid[grid >= min(max(x[0] for x, _ in curves), min(x[-1] for x, _ in curves))]
    grid = grid[np.unique(np.linspace(0, len(grid) - 1, MAX_POINTS).round().astype(int))]
    table = np.array([np.interp(grid, x, y, left=np.nan, right=np.nan) for x, y in curves])
    columns = [column[~np.isnan(column)] for column in table.T]
    intervals = [mean_interval(c, episodes) if len(c) > 1 else (np.nan, np.nan) for c in columns]
    low, high = np.array(intervals).T
    middle = np.array([interquartile_mean(column) for column in columns])
    return Band(grid, middle, low, high, np.array([len(column) for column in columns]))


def first_reaching(x: Array, y: Array, threshold: float) -> float:
    """Infinity for a curve that never does."""
    return float(x[np.argmax(y >= threshold)]) if (y >= threshold).any() else np.inf
