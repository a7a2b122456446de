"""The test worker: greedy episodes on environments of its own."""

import math

import numpy as np

from her.core.data import Array, Episode, Metrics
from her.core.success import GOALS_REACHED, replaces_goals
from her.rollout.collector import StepCollector
from her.rollout.info_numbers import means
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


def successes(episodes: list[Episode]) -> Array | None:
    """Whether each episode counts as a success. None if nothing defines that."""
    last, ever = _outcomes(episodes)
    if _goals_reached(episodes):
        return ever
    return None if np.isnan(last).all() else last == 1


def summarise(episodes: list[Episode], rate: float | None = None) -> Metrics:
    """Success at the last step and at any (NaN if nothing defines it), and means per episode.

    With a `rate`, the episodes that count as successes get that share of the weight.
    """
    (last, ever), won, weights = _outcomes(episodes), successes(episodes), None
    if rate is not None and won is not None and rate != won.mean():
        weights = np.where(won, rate / max(won.sum(), 1), (1 - rate) / max((~won).sum(), 1))

    def mean(values: Array | list[float]) -> float:
        """Rounding must not move a rate below a target that it equals."""
        average = float(np.average(np.asarray(values), weights=weights))
        return average if weights is None else round(average, 12)

    undefined = np.isnan(last).all()
    return {
        "success_rate": math.nan if undefined else mean(last == 1),
        "return": mean([episode.task_r.sum() for episode in episodes]),
        "env_return": mean([episode.r.sum() for episode in episodes]),
        "length": mean([len(episode) for episode in episodes]),
        "episodes": len(episodes),
        "any_step_success_rate": math.nan if undefined and not ever.any() else mean(ever),
        **_goals_reached(episodes),
        **means((episode.numbers for episode in episodes), len(episodes)),
    }


def _outcomes(episodes: list[Episode]) -> tuple[Array, Array]:
    """The last step's success, which may be NaN, and whether any step had one."""
    last = np.array([episode.success[-1] for episode in episodes])
    return last, np.array([(episode.success == 1).any() for episode in episodes])


def _goals_reached(episodes: list[Episode]) -> Metrics:
    won = np.concatenate([episode.success[:-1] == 1 for episode in episodes])
    changed = np.concatenate([(e.g[1:] != e.g[:-1]).any(axis=1) for e in episodes])
    if not replaces_goals(won, changed):
        return {}
    return {GOALS_REACHED: float(np.mean([(episode.success == 1).sum() for episode in episodes]))}
