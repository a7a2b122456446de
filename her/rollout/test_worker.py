"""The test worker: greedy episodes on environments of its own."""

import math

import numpy as np

from her.core.data import Array, Episode, Metrics
from her.core.success import GOALS_REACHED, replaces_goals
from her.rollout.collector import StepCollector
from her.rollout.learner import Behaviour
from her.system.parallel import Parallel


class TestWorker:
    def __init__(self, collector: StepCollector, parallel: Parallel) -> None:
        self._collector, self.parallel = collector, parallel

    def play(self, policy: Behaviour, seeds: Array) -> list[Episode]:
        """One episode per seed. The ranks share the work, and each gets all the episodes.

        A rank's seeds are consecutive, because a `VectorEnv` gives its members `seed + i`.
        """
        own = np.array_split(seeds, self.parallel.size)[self.parallel.rank]
        episodes = self._collector.collect_episodes(lambda seen, _: policy(seen), own)
        self._collector.end_epoch()
        return [episode for part in self.parallel.gather(episodes) for episode in part]


def summarise(episodes: list[Episode]) -> Metrics:
    """Success at the last step and at any (NaN if nothing defines it), and means per episode."""
    last = np.array([episode.success[-1] for episode in episodes])
    ever = np.array([(episode.success == 1).any() for episode in episodes])
    undefined = np.isnan(last).all()
    return {
        "success_rate": math.nan if undefined else float((last == 1).mean()),
        "return": float(np.mean([episode.task_r.sum() for episode in episodes])),
        "env_return": float(np.mean([episode.r.sum() for episode in episodes])),
        "length": float(np.mean([len(episode) for episode in episodes])),
        "episodes": len(episodes),
        "any_step_success_rate": math.nan if undefined and not ever.any() else float(ever.mean()),
    } | _goals_reached(episodes)


def _goals_reached(episodes: list[Episode]) -> Metrics:
    won = np.concatenate([episode.success[:-1] == 1 for episode in episodes])
    changed = np.concatenate([(e.g[1:] != e.g[:-1]).any(axis=1) for e in episodes])
    if not replaces_goals(won, changed):
        return {}
    return {GOALS_REACHED: float(np.mean([(episode.success == 1).sum() for episode in episodes]))}
