"""DDPG (Lillicrap et al. 2016), with the action penalty of Plappert et al. 2018.

`her/kernels/ddpg.c` computes the gradients of these same losses without autograd.
"""

import functools

import torch
from torch import Tensor

from her.agents.actor_critic import ActorCritic
from her.agents.base import Losses, Noise, Transitions
from her.core.components import NonNegative


class DDPG(ActorCritic):
    """With pi the actor, Q the critic, and primes for their targets:

    y           = r + discount * Q'(state2, goal2, pi'(state2, goal2))
    critic_loss = mean((Q(state, goal, u) - y)^2)
    actor_loss  = action_penalty * mean(pi(state, goal)^2) - mean(Q(state, goal, pi(state, goal)))
    """

    class Settings(ActorCritic.Settings):
        action_penalty: NonNegative = 0.3

    kernel = "ddpg"

    def losses(self, batch: Transitions, noise: Noise, due: set[str]) -> Losses:
        with torch.no_grad():
            u2 = self.target_action(batch, noise)
            y = batch.target(self.target_q(batch.state2, batch.goal2, u2))
        losses = self.regress_critics(batch, y)
        if "actor_loss" in due:
            losses["actor_loss"] = self.actor_loss(batch)
        return losses

    def target_action(self, batch: Transitions, noise: Noise) -> Tensor:
        return self.target_actor.net(batch.state2, batch.goal2).tanh()

    def actor_loss(self, batch: Transitions) -> Tensor:
        value = functools.partial(self.critics[0], batch.state, batch.goal)
        u = self.actor.net(batch.state, batch.goal).tanh()
        q = value(u)
        loss = self.settings.action_penalty * (u * u).mean() - q.mean()
        cloning = self.context.cloning
        return cloning(loss, u, q, batch.u, value) if cloning else loss
