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


def replaces_goals(won: Array, goal_changed: Array) -> bool:
    """Whether most successful steps bring another goal, and most other steps do not."""
    moves_anyway = (goal_changed & ~won).sum() > (~won).sum() / 2
    return bool((won & goal_changed).sum() > won.sum() / 2 and not moves_anyway)


def wilson_interval(rate: float, episodes: int) -> tuple[float, float]:
    """The 95% score interval of a success rate (Wilson 1927), which also holds at 0 and 1."""
    from scipy import stats  # slow to import, and training does not need it

    low, high = stats.binomtest(round(rate * episodes), episodes).proportion_ci(method="wilson")
    return float(low), float(high)
