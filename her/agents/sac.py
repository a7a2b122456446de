"""Soft actor-critic (Haarnoja et al. 2018), with a fixed or a learned entropy weight."""

import functools
import math

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from her.agents.actor_critic import ActorCritic, Networks, Pace
from her.agents.base import AgentContext, Losses, Transitions
from her.agents.cloning import Cloning
from her.core import Array, Observation
from her.nn.optim import Optimizer


def squashed_gaussian(outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """u = tanh(mean + std * noise) and its log-density, for outputs [mean, log std]."""
    mean, log_std = outputs.chunk(2, dim=1)
    log_std = log_std.clamp(-5, 2)
    x = mean + log_std.exp() * noise
    log_slope = 2 * (math.log(2) - x - softplus(-2 * x))  # log(1 - tanh(x)^2), without overflow
    log_density = -0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi) - log_slope
    return x.tanh(), log_density.sum(dim=1)


class SAC(ActorCritic):
    def __init__(
        self,
        context: AgentContext,
        networks: Networks,
        pace: Pace,
        *,
        entropy_weight: float = 0.1,
        learn_entropy: bool = True,
        entropy_in_target: bool = True,
        cloning: Cloning | None = None,
    ) -> None:
        """A critic that is never positive cannot hold the entropy bonus: leave it out there."""
        super().__init__(context, networks, pace, critics=2, outputs=2)
        self._learn_entropy, self._entropy_in_target = learn_entropy, entropy_in_target
        self._cloning = cloning
        self._log_weight = nn.Parameter(torch.tensor([math.log(entropy_weight)]).to(context.device))
        self._weight_optimizer = Optimizer(
            nn.ParameterList([self._log_weight]), networks.lr, context.parallel
        )
        self.parts["entropy_weight"] = self._weight_optimizer

    @property
    def entropy_weight(self) -> Tensor:
        return self._log_weight.detach().exp()[0]

    @torch.no_grad()
    def behave(self, observation: Observation) -> Array:
        return (
            self._sample(self.actor.outputs(*map(torch.from_numpy, observation)))[0].cpu().numpy()
        )

    def _sample(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        return squashed_gaussian(outputs, self.noise_like(outputs.chunk(2, dim=1)[0]))

    def next_value(self, state: Tensor, goal: Tensor) -> Tensor:
        u, log_density = self._sample(self.actor.net(torch.cat([state, goal], dim=1)))
        q = self.target_q(state, goal, u)
        return q - self.entropy_weight * log_density if self._entropy_in_target else q

    def actor_loss(self, batch: Transitions, embeddings: list[Tensor]) -> Tensor:
        """weight * log pi(u) - min Q(s, g, u), for u drawn from the policy"""
        u, log_density = self._sample(self.actor.net(torch.cat([batch.state, batch.goal], dim=1)))
        qs = [c(batch.state, x, u) for c, x in zip(self.critics, embeddings, strict=True)]
        self._entropy = -log_density.detach().mean()
        loss = (self.entropy_weight * log_density - functools.reduce(torch.minimum, qs)).mean()
        if self._cloning:
            value = functools.partial(self.critics[0], batch.state, embeddings[0])
            return self._cloning(loss, u, qs[0], batch.u, value)
        return loss

    def entropy_weight_loss(self) -> Tensor:
        """Raises the weight while the entropy is below -1 per entry of the action."""
        return self._log_weight[0] * (self._entropy + self.context.spec.actions.width)

    def update(self, batch: Transitions) -> Losses:
        losses = super().update(batch)
        if "actor_loss" in losses:
            if self._learn_entropy:
                self._weight_optimizer.minimize(self.entropy_weight_loss())
            losses |= {"entropy": self._entropy, "entropy_weight": self.entropy_weight}
        return losses
