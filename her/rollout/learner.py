"""The episode learner: a policy exploring in N environments."""

from collections.abc import Callable

import numpy as np

from her.core.data import Array, Episode, Episodes, Observation, State
from her.core.errors import Diverged
from her.goals.curriculum import CurriculumGoals
from her.goals.planner import Planner
from her.nn.objects import ObjectViews
from her.rollout.collector import StepCollector
from her.rollout.exploration import Exploration
from her.rollout.lifting import Lifting

Behaviour = Callable[[Observation], Array]


class EpisodeLearner:
    """Collects with `behaviour` plus exploration."""

    def __init__(
        self,
        collector: StepCollector,
        exploration: Exploration,
        behaviour: Behaviour,
        curriculum: CurriculumGoals | None = None,
        planner: Planner | None = None,
        steer: Callable[[Observation, Array], Array] | None = None,
        views: ObjectViews | None = None,
        lifting: Lifting | None = None,
    ) -> None:
        """With `views`, all the other parts see only the object whose turn it is."""
        self._views, self._turns = views, np.zeros(len(collector.pool), int)
        self.collector = collector
        self.exploration = exploration
        self._curriculum, self._planner, self._steer = curriculum, planner, steer
        self._behaviour, self._lifting = behaviour, lifting

    def collect_episodes(self) -> Episodes:
        """One whole episode from each environment."""
        count = len(self.collector.pool)
        return Episodes.stack(self.collector.collect_episodes(self._explore, count))

    def send(self, slots: Array) -> None:
        """Begin an exploring step in each of `slots`."""
        self.collector.send(self._explore, slots)

    def receive(self) -> Episodes | None:
        """Finish that step, and return the episodes that it ended."""
        return self.collector.receive()[1]

    def _explore(self, observation: Observation, slots: Array) -> Array:
        beginning = self.collector.steps_taken(slots) == 0
        if self._views:
            observation, turns = self._views.with_turn(observation)
            beginning |= turns != self._turns[slots]
            self._turns[slots] = turns
        if self._curriculum:
            observation = self._curriculum(observation, slots, beginning)
        if self._planner:
            observation = self._planner(
                observation, slots, beginning | self.exploration.holding[slots]
            )
        u = self._behaviour(observation)
        if not np.isfinite(u).all():  # or the environment would get the blame
            raise Diverged("The policy's action", float("nan"))
        arrived = self._curriculum.arrived[slots] if self._curriculum else False
        u = self.exploration(observation.o, u, slots, arrived)
        u = self._steer(observation, u) if self._steer else u
        return self._lifting(observation, u, slots, beginning) if self._lifting else u

    def state(self) -> State:
        return {
            "collector": self.collector.snapshot(),
            "exploration": self.exploration.state(),
            "curriculum_goals": self._curriculum.state() if self._curriculum else None,
            "turns": self._turns.copy(),
            "lifting": self._lifting.state() if self._lifting else None,
        }

    def load(self, state: State) -> list[Episode]:
        """Returns the running episodes that could not be continued."""
        self.exploration.load(state["exploration"])
        if self._views and len(state["turns"]) == len(self._turns):
            self._turns[:] = state["turns"]
        if self._lifting:
            self._lifting.load(state["lifting"])
        if self._curriculum:
            self._curriculum.load(state["curriculum_goals"])
        return self.collector.restore(state["collector"])
