"""The networks that DDPG, TD3, SAC and TQC have in common."""

import functools
from collections.abc import Iterable
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from her.agents.base import Agent, AgentContext, Losses, Trained, Transitions, check_one_per_row
from her.core import registry
from her.core.components import Choice, Count, Positive, Section, Widths
from her.core.errors import HerError
from her.nn.critics import CriticContext
from her.nn.optim import Target

Critics = Annotated[Count, Field(le=100)]
Activation = Literal["relu", "tanh", "elu", "silu", "gelu"]


class ActorCritic(Agent):
    """An actor, critics, and a target of each.

    A subclass's `losses` returns the entries "critic_loss" and "actor_loss".
    """

    class Settings(Section):
        actor_hidden: Widths = [64, 64, 64]
        critic_hidden: Widths = [64, 64]
        critic: Choice = Choice(name="auto")
        critics: Critics = 1
        layer_norm: bool = True
        activation: Activation = "relu"
        lr: Positive = 2.5e-3
        actor_lr: Positive | None = None
        actor_every: Count = 2
        targets_every: Count = 2

    outputs_per_action = 1

    def __init__(self, settings: Settings, context: AgentContext) -> None:
        super().__init__(settings, context)
        style = settings.layer_norm, settings.activation
        outputs = self.outputs_per_action * context.spec.actions.width
        self.actor = context.actor(settings.actor_hidden, outputs, *style)
        sizes = CriticContext(*context.widths, settings.critic_hidden, *style)
        critics = [self.make_critic(sizes) for _ in range(settings.critics)]
        self.critics = nn.ModuleList(critics).to(context.device)
        self.target_actor = Target(self.actor.net, settings.targets_every)
        self.target_critics = Target(self.critics, settings.targets_every)

        actor_lr = settings.actor_lr or settings.lr
        with_encoder = nn.ModuleList([self.critics, context.encoder])
        self.trained = {
            "critics": Trained(with_encoder, "critic_loss", settings.lr),
            "actor": Trained(
                self.actor.net, "actor_loss", actor_lr, settings.actor_every, waits_for_critic=True
            ),
        }
        self.targets = {"target_actor": self.target_actor, "target_critics": self.target_critics}

    def make_critic(self, sizes: CriticContext) -> nn.Module:
        choice = self.settings.critic
        critic = registry.build("critic", choice, sizes)
        with torch.no_grad():
            shape = critic.eval()(*(torch.zeros(3, width) for width in self.context.widths)).shape
        if shape != (3,):
            raise HerError(
                f"{choice.name} must give one value per row. For 3 rows it gave the shape "
                f"{tuple(shape)}, and not (3,)."
            )
        return critic.train()

    def q(self, state: Tensor, goal: Tensor, u: Tensor) -> Tensor:
        return lowest(critic(state, goal, u) for critic in self.critics)

    def target_q(self, state: Tensor, goal: Tensor, u: Tensor) -> Tensor:
        return lowest(critic(state, goal, u) for critic in self.target_critics.net)

    def regress_critics(self, batch: Transitions, target: Tensor) -> Losses:
        """critic_loss = sum over critics of mean((Q(state, goal, u) - target)^2)"""
        check_one_per_row(target, len(batch.r), "regress_critics")
        qs = [critic(batch.state, batch.goal, batch.u) for critic in self.critics]
        loss = functools.reduce(torch.add, (mse_loss(q, target) for q in qs))
        return {"critic_loss": loss, "mean_q": qs[0].detach().mean()}


def lowest(values: Iterable[Tensor]) -> Tensor:
    return functools.reduce(torch.minimum, values)
