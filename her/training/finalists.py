"""Choosing a run's best policy, so that one lucky short test cannot decide.

Lengthening every good test would slow training. So a run keeps the few policies that tested best,
and only at its end plays more episodes with those that their tests cannot tell apart.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from her.core.data import State
from her.training.epoch_test import Score
from her.training.stopping import NEAR, SHORT

KEPT = 3  # policies, besides the latest
LEARNED = ("members", "best_member", "task", "env_steps")  # parts of a policy file that change


@dataclass(frozen=True, eq=False)
class Finalist:
    policy: State  # the `LEARNED` parts of its file
    score: Score


def after_test(finalists: list[Finalist], latest: Finalist, enough: int) -> list[Finalist]:
    """The finalists that stay, oldest first."""
    everyone = [*finalists, latest]
    best = _ranked(everyone, enough)[-KEPT:]
    return [finalist for finalist in everyone if finalist in best or finalist is latest]


def leader(finalists: list[Finalist], enough: int) -> Finalist:
    """The best as far as the tests show. One of `enough` episodes is taken at its word."""
    return _ranked(finalists, enough)[-1]


def winner(finalists: list[Finalist], enough: int, retest: Callable[[Finalist], Score]) -> Finalist:
    """Retest the most promising at length, until no other could be better."""
    any_success = any(finalist.score.success for finalist in finalists)
    bounds = [_bounds(finalist.score, enough, any_success) for finalist in finalists]
    while True:
        *rivals, (_, top) = sorted((high, i) for i, (_, high) in enumerate(bounds))
        if all(rival < (bounds[top][0], top) for rival in rivals):
            return finalists[top]
        key = retest(finalists[top]).key
        bounds[top] = key, key


def _ranked(finalists: list[Finalist], enough: int) -> list[Finalist]:
    """The best comes last. Of equals, the later is better, since it has trained longer."""
    return sorted(finalists, key=lambda finalist: _bounds(finalist.score, enough)[0])


def _bounds(
    score: Score, enough: int, any_success: bool = False
) -> tuple[tuple[float, float], tuple[float, float]]:
    """The lowest and the highest `Score.key` that a longer test might well give.

    A test that was cut short by its failures may hide as much success as a rival has shown.
    """
    success, mean_return = score.key
    if score.episodes >= enough:
        return score.key, score.key
    margin = NEAR * math.sqrt(SHORT / max(score.episodes, 1))
    if success or (any_success and score.episodes < SHORT):
        return (max(success - margin, success / 2), 0.0), (min(success + margin, 1.0), 0.0)
    return (0.0, mean_return - score.return_error), (0.0, mean_return + score.return_error)
