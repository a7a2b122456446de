"""Learning from fresh episodes alone: collect until enough steps are held, update, forget."""

from collections import deque

import numpy as np

from her.agents.reinforce import Reinforce
from her.core.data import Array, Episode, Metrics, State, visited
from her.replay.returns import discounted_returns
from her.rollout.collector import StepCollector
from her.tasks.absorbing import rewards_to_horizon
from her.tasks.base import Task
from her.training.algorithm import Algorithm

RECENT = 100  # episodes whose returns are summarised


class OnPolicy(Algorithm):
    def __init__(
        self, agent: Reinforce, task: Task, collector: StepCollector, gamma: float, batch_steps: int
    ) -> None:
        super().__init__()
        self.agent, self.actor, self._task = agent, agent.actor, task
        self.name = type(agent).__name__.lower()
        self._collector, self._gamma, self._batch_steps = collector, gamma, batch_steps
        self._returns: deque[float] = deque(maxlen=RECENT)

    @property
    def updates(self) -> int:
        return self.agent.updates

    def cycle(self, remaining: int) -> None:
        parallel, collector = self.agent.context.parallel, self._collector
        episodes: list[Episode] = []
        with self.clock("collect"):
            while sum(map(len, episodes)) < min(self._batch_steps, remaining / parallel.size):
                episodes += collector.collect_episodes(
                    lambda seen, _: self.agent.behave(seen), len(collector.pool)
                )
        with self.clock("update"):
            returns = np.concatenate([self._returns_to_go(episode) for episode in episodes])
            u = np.concatenate([episode.u for episode in episodes])
            losses = self.agent.learn(visited(episodes), u, returns)
        self.meter.add_losses({name: loss.item() for name, loss in losses.items()})
        self._returns.extend(float(episode.task_r.sum()) for episode in episodes)
        self.env_steps += parallel.total(len(u))

    def _returns_to_go(self, episode: Episode) -> Array:
        rewards = rewards_to_horizon(self._task, self.actor.spec.horizon, episode)
        return discounted_returns(rewards, self._gamma)[: len(episode)]

    def end_epoch(self) -> Metrics:
        returns = np.array(self._returns)
        spread = {f"return_{name}": getattr(returns, name)() for name in ("std", "min", "max")}
        self.meter.add(self._collector.end_epoch() | {"return": returns.mean()} | spread, "train/")
        return super().end_epoch()

    def recent_episodes(self) -> list[Episode]:
        return list(self._collector.epoch_episodes)

    def shared_state(self) -> State:
        return {"env_steps": self.env_steps, "agent": self.agent.state()}

    def local_state(self) -> State:
        return {
            "rng": self.agent.context.rng.bit_generator.state,
            "task": self._task.state(),
            "collector": self._collector.snapshot(),
            "returns": list(self._returns),
            "meter": self.meter.state(),
        }

    def load(self, shared: State, local: State) -> None:
        self.adopt(shared, local, [])
        self.agent.context.rng.bit_generator.state = local["rng"]
        self._collector.restore(local["collector"])
        self._returns.extend(local["returns"])
        self.meter.load(local["meter"])

    def adopt(self, shared: State, first: State, inherited: list[State]) -> None:
        self.env_steps = shared["env_steps"]
        self.agent.load(shared["agent"])
        self._task.load(first["task"])
