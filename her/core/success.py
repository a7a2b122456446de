"""Success rates: which one counts, and how far it can be trusted."""

import math
from collections.abc import Mapping

from her.core.data import Array

GOALS_REACHED = "goals_reached"
"""A figure that a test has only if the environment replaces each goal that is reached."""


def counted_success(figures: Mapping[str, float], prefix: str = "") -> float:
    """The rate at the last step; or at any step, where nobody can stay at a goal."""
    name = "any_step_success_rate" if prefix + GOALS_REACHED in figures else "success_rate"
    return figures.get(prefix + name, math.nan)


def replacements(won: Array, goal_changed: Array) -> int:
    """The successful steps after which the goal was another; 0 if it moves on by itself."""
    moves_anyway = (goal_changed & ~won).sum() > (~won).sum() / 2
    return 0 if moves_anyway else int((won & goal_changed).sum())


def wilson_interval(rate: float, episodes: int) -> tuple[float, float]:
    """The 95% score interval of a success rate (Wilson 1927), which also holds at 0 and 1."""
    from scipy import stats  # slow to import, and training does not need it

    low, high = stats.binomtest(round(rate * episodes), episodes).proportion_ci(method="wilson")
    return float(low), float(high)
