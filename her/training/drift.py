"""Refusing a tolerance that has drifted, where tests cannot follow it as `ageing.py` does."""

import numpy as np

from her.core.data import Array, Episode, Metrics
from her.core.errors import HerError
from her.training.ageing import CANNOT_FOLLOW
from her.training.algorithm import Algorithm
from her.training.epoch_test import TestResult
from her.training.log import Log
from her.training.loop import Observer

LATEST = 50  # training episodes that are compared with a test's
FEWEST = 5  # episodes that must show a thing
MARGIN = 0.8  # a failure counts if it is within this share of the wider tolerance


class DriftCheck(Observer):
    def __init__(self, algorithm: Algorithm) -> None:
        self._algorithm, self._trained = algorithm, list[Episode]()

    def cycle(self, progress: int) -> None:
        self._trained = self._algorithm.recent_episodes()[-LATEST:]

    def test(self, row: Metrics, result: TestResult, events: Log, progress: int) -> bool:
        if tolerances_differ(self._trained, result.episodes[result.best_member]):
            raise HerError(CANNOT_FOLLOW)
        return False


def tolerances_differ(some: list[Episode], others: list[Episode]) -> bool:
    """Whether success goes by distance alone in both, and one fails where the other succeeds."""
    one, other = _tolerance(some), _tolerance(others)
    if one is None or other is None:
        return False
    too_near = MARGIN * max(one, other)
    return sum(any(_distances(e, 0) < too_near) for e in some + others) >= FEWEST


def _tolerance(episodes: list[Episode]) -> float | None:
    """The distance that holds most successes. None if they are few, or failures lie among them."""
    successes = [_distances(episode, 1) for episode in episodes]
    if sum(map(bool, map(len, successes))) < FEWEST:
        return None
    edge = float(np.quantile(np.concatenate(successes), 0.9))
    return None if any((_distances(e, 0) < edge).any() for e in episodes) else edge


def _distances(episode: Episode, success: int) -> Array:
    """From the goal, after the steps with that success."""
    goals = episode.g[:, : episode.ag.shape[1]]  # a task may have added entries
    return np.linalg.norm(episode.ag[1:] - goals, axis=1)[episode.success == success]
