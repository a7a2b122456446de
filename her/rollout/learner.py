"""The episode learner: a policy exploring in N environments."""

from collections import deque
from collections.abc import Callable

import numpy as np

from her.core import Array, Episode, Episodes, Observation, State
from her.rollout.collector import StepCollector
from her.rollout.exploration import Exploration

Behaviour = Callable[[Observation], Array]


class EpisodeLearner:
    """Collects with `behaviour` plus exploration or, to exploit, with `greedy` alone."""

    def __init__(
        self,
        collector: StepCollector,
        exploration: Exploration,
        greedy: Behaviour,
        behaviour: Behaviour | None = None,
        history: int = 100,
    ) -> None:
        self.collector = collector
        self.exploration = exploration
        self._greedy, self._behaviour = greedy, behaviour or greedy
        self._successes: deque[float] = deque(maxlen=history)  # one rate per batch

    def collect_episodes(self, exploit: bool = False) -> Episodes:
        """One whole episode from each environment."""
        act = self._exploit if exploit else self._explore
        episodes = self.collector.collect_episodes(act, len(self.collector.pool))
        return Episodes.stack(self._noted(episodes))

    def collect_steps(
        self,
        steps: int,
        *,
        discard_incomplete: bool = False,
        meanwhile: Callable[[], None] | None = None,
    ) -> list[Episode]:
        """Exactly `steps` steps. Returns the episodes that ended in them."""
        return self._noted(
            self.collector.collect_steps(
                self._explore, steps, discard_incomplete=discard_incomplete, meanwhile=meanwhile
            )
        )

    @property
    def n_episodes(self) -> int:
        return self.collector.total_episodes

    @property
    def success_rate(self) -> float:
        """Last-step success over the most recent batches; NaN if there are none."""
        return float(np.mean(self._successes)) if self._successes else float("nan")

    def clear_history(self) -> None:
        self._successes.clear()

    def _exploit(self, observation: Observation, slots: Array) -> Array:
        return self._greedy(observation)

    def _explore(self, observation: Observation, slots: Array) -> Array:
        return self.exploration(observation.o, self._behaviour(observation), slots)

    def _noted(self, episodes: list[Episode]) -> list[Episode]:
        if episodes:
            self._successes.append(float(np.mean([episode.success[-1] for episode in episodes])))
        return episodes

    def state(self) -> State:
        return {
            "collector": self.collector.snapshot(),
            "exploration": self.exploration.state(),
            "successes": list(self._successes),
        }

    def load(self, state: State) -> list[Episode]:
        """Returns the running episodes that could not be continued."""
        self.exploration.load(state["exploration"])
        self.clear_history()
        self._successes.extend(state["successes"])
        return self.collector.restore(state["collector"])
