"""Soft actor-critic (Haarnoja et al. 2018), with a fixed or a learned entropy weight.

`her/kernels/sac.c` computes the gradients of these same losses without autograd.
"""

import functools
import math

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from her.agents.actor_critic import ActorCritic, Critics
from her.agents.base import AgentContext, Losses, Noise, Trained, Transitions
from her.core.components import Positive
from her.core.data import Array, Observation


def squashed_gaussian(outputs: Tensor, noise: Noise) -> tuple[Tensor, Tensor]:
    """u = tanh(mean + std * noise) and its log-density, for outputs [mean, log std]."""
    mean, log_std = outputs.chunk(2, dim=1)
    log_std, drawn = log_std.clamp(-5, 2), noise(mean)
    x = mean + log_std.exp() * drawn
    log_slope = 2 * (math.log(2) - x - softplus(-2 * x))  # log(1 - tanh(x)^2), without overflow
    log_density = -0.5 * drawn.square() - log_std - 0.5 * math.log(2 * math.pi) - log_slope
    return x.tanh(), log_density.sum(dim=1)


class SAC(ActorCritic):
    """With u2 and v drawn from the policy pi, and w the entropy weight:

        y          = r + discount * (min Q'(state2, goal2, u2) - w log pi(u2))
        actor_loss = mean(w log pi(v) - min Q(state, goal, v))

    Where rewards are never positive, values are not either, so y leaves the entropy out.
    """

    class Settings(ActorCritic.Settings):
        critics: Critics = 2
        entropy_weight: Positive = 0.05
        learn_entropy: bool = True

    defaults = {"noise_eps": 0.0}
    kernel = "sac"
    outputs_per_action = 2

    def __init__(self, settings: Settings, context: AgentContext) -> None:
        super().__init__(settings, context)
        self.entropy_in_target = context.reward_range[1] > 0
        first = torch.tensor([math.log(settings.entropy_weight)], device=context.device)
        self.log_weight = nn.Parameter(first, requires_grad=settings.learn_entropy)
        if settings.learn_entropy:
            self.trained["entropy_weight"] = Trained(
                nn.ParameterList([self.log_weight]),
                "entropy_weight_loss",
                settings.lr,
                settings.actor_every,
                waits_for_critic=True,
            )

    @property
    def entropy_weight(self) -> Tensor:
        return self.log_weight.detach().exp()[0]

    @torch.no_grad()
    def behave(self, observation: Observation) -> Array:
        outputs = self.actor.net(*self.actor.features(observation))
        return squashed_gaussian(outputs, self.context.noise)[0].cpu().numpy()

    def sample(self, state: Tensor, goal: Tensor, noise: Noise) -> tuple[Tensor, Tensor]:
        """An action from the policy, and its log-density."""
        return squashed_gaussian(self.actor.net(state, goal), noise)

    def losses(self, batch: Transitions, noise: Noise, due: set[str]) -> Losses:
        losses = self.critic_losses(batch, noise)
        return losses | self.actor_losses(batch, noise) if "actor_loss" in due else losses

    def critic_losses(self, batch: Transitions, noise: Noise) -> Losses:
        with torch.no_grad():
            u2, log_density = self.sample(batch.state2, batch.goal2, noise)
            y = self.soft_target(batch, self.target_q(batch.state2, batch.goal2, u2), log_density)
        return self.regress_critics(batch, y)

    def soft_target(self, batch: Transitions, next_q: Tensor, log_density: Tensor) -> Tensor:
        """With the entropy, a value may leave the range of the rewards, so it is not clipped."""
        if not self.entropy_in_target:
            return batch.target(next_q)
        return torch.addcmul(batch.r, batch.discount, next_q - self.entropy_weight * log_density)

    def actor_losses(self, batch: Transitions, noise: Noise) -> Losses:
        u, log_density = self.sample(batch.state, batch.goal, noise)
        value = functools.partial(self.q, batch.state, batch.goal)
        q = value(u)
        loss = (self.entropy_weight * log_density - q).mean()
        cloning, entropy = self.context.cloning, -log_density.detach().mean()
        return {
            "actor_loss": cloning(loss, u, q, batch.u, value) if cloning else loss,
            "entropy": entropy,
            "entropy_weight": self.entropy_weight,
            # It raises the weight while the entropy is below -1 per entry of the action.
            "entropy_weight_loss": self.log_weight[0] * (entropy + u.shape[1]),
        }
