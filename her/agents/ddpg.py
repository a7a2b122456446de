"""DDPG (Lillicrap et al. 2016), with the action penalty of Plappert et al. 2018."""

import functools

import torch
from torch import Tensor

from her.agents.actor_critic import ActorCritic, Networks, Pace
from her.agents.base import AgentContext, Transitions
from her.agents.cloning import Cloning


class DDPG(ActorCritic):
    def __init__(
        self,
        context: AgentContext,
        networks: Networks,
        pace: Pace,
        *,
        action_penalty: float = 0.3,
        cloning: Cloning | None = None,
        critics: int = 1,
    ) -> None:
        super().__init__(context, networks, pace, critics=critics, outputs=1)
        self._action_penalty, self._cloning = action_penalty, cloning

    def target_action(self, state: Tensor, goal: Tensor) -> Tensor:
        return self.target_actor.net(torch.cat([state, goal], dim=1)).tanh_()

    def next_value(self, state: Tensor, goal: Tensor) -> Tensor:
        return self.target_q(state, goal, self.target_action(state, goal))

    def actor_loss(self, batch: Transitions, embeddings: list[Tensor]) -> Tensor:
        """-Q(s, g, pi(s, g)) + penalty * pi(s, g)^2"""
        value = functools.partial(self.critics[0], batch.state, embeddings[0])
        u = self.actor.net(torch.cat([batch.state, batch.goal], dim=1)).tanh()
        q = value(u)
        loss = self._action_penalty * (u * u).mean() - q.mean()
        return self._cloning(loss, u, q, batch.u, value) if self._cloning else loss
