"""The episode learner: a policy exploring in N environments."""

from collections import deque
from collections.abc import Callable

import numpy as np

from her.core import Array, Episode, Episodes, Observation, State
from her.errors import Diverged
from her.planning.planner import Planner
from her.rollout.collector import StepCollector
from her.rollout.curriculum import Pursuit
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
        pursuit: Pursuit | None = None,
        planner: Planner | None = None,
        steer: Callable[[Observation, Array], Array] | None = None,
    ) -> None:
        self.collector = collector
        self.exploration = exploration
        self._pursuit, self._planner, self._steer = pursuit, planner, steer
        self._greedy, self._behaviour = greedy, behaviour or greedy
        self._successes: deque[float] = deque(maxlen=history)  # one rate per batch

    def collect_episodes(self, exploit: bool = False) -> Episodes:
        """One whole episode from each environment."""
        act = self._exploit if exploit else self._explore
        episodes = Episodes.stack(self.collector.collect_episodes(act, len(self.collector.pool)))
        self.note_success(episodes)
        return episodes

    def send(self, slots: Array) -> None:
        """Begin an exploring step in each of `slots`."""
        self.collector.send(self._explore, slots)

    def receive(self) -> Episodes | None:
        """Finish that step, and return the episodes that it ended."""
        return self.collector.receive()[1]

    def note_success(self, episodes: Episodes | None) -> None:
        if episodes:
            self._successes.append(float(episodes.last(episodes.success).mean()))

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
        beginning = self.collector.steps_taken(slots) == 0
        if self._pursuit:
            observation = self._pursuit(observation, slots, beginning)
        if self._planner:
            observation = self._planner(
                observation, slots, beginning | self.exploration.holding[slots]
            )
        u = self._behaviour(observation)
        if not np.isfinite(u).all():  # or the environment would get the blame
            raise Diverged("The policy's action", float("nan"))
        arrived = self._pursuit.arrived[slots] if self._pursuit else False
        u = self.exploration(observation.o, u, slots, arrived)
        return self._steer(observation, u) if self._steer else u

    def state(self) -> State:
        return {
            "collector": self.collector.snapshot(),
            "exploration": self.exploration.state(),
            "successes": list(self._successes),
            "pursuit": self._pursuit.state() if self._pursuit else None,
        }

    def load(self, state: State) -> list[Episode]:
        """Returns the running episodes that could not be continued."""
        self.exploration.load(state["exploration"])
        if self._pursuit:
            self._pursuit.load(state["pursuit"])
        self.clear_history()
        self._successes.extend(state["successes"])
        return self.collector.restore(state["collector"])
