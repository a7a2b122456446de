"""Double DQN (van Hasselt et al. 2016), for discrete actions.

`her/kernels/dqn.c` computes the gradient of this same loss without autograd.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from her.agents.actor_critic import Activation
from her.agents.base import Agent, AgentContext, Losses, Noise, Trained, Transitions
from her.core.components import Count, Positive, Section, Widths
from her.nn.optim import Target


class DQN(Agent):
    """y = r + discount * Q'(state2, goal2, argmax Q(state2, goal2)), with Q' the target of Q."""

    class Settings(Section):
        critic_hidden: Widths = [128, 128]
        layer_norm: bool = True
        activation: Activation = "relu"
        lr: Positive = 1e-3
        targets_every: Count = 2

    actions = ("discrete",)
    kernel = "dqn"

    def __init__(self, settings: Settings, context: AgentContext) -> None:
        super().__init__(settings, context)
        style = settings.layer_norm, settings.activation
        self.actor = context.actor(settings.critic_hidden, context.spec.actions.classes, *style)
        self.target = Target(self.actor.net, settings.targets_every)
        with_encoder = nn.ModuleList([self.actor.net, context.encoder])
        self.trained = {"network": Trained(with_encoder, "critic_loss", settings.lr)}
        self.targets = {"target": self.target}

    def q(self, state: Tensor, goal: Tensor, u: Tensor) -> Tensor:
        return self.actor.net(state, goal).gather(1, u.long())[:, 0]

    def losses(self, batch: Transitions, noise: Noise, due: set[str]) -> Losses:
        with torch.no_grad():
            after = batch.state2, batch.goal2
            preferred = self.actor.net(*after).argmax(dim=1, keepdim=True)
            y = batch.target(self.target.net(*after).gather(1, preferred)[:, 0])
        q = self.q(batch.state, batch.goal, batch.u)
        return {"critic_loss": mse_loss(q, y), "mean_q": q.detach().mean()}
