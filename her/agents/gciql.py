"""Goal-conditioned implicit Q-learning (Kostrikov et al. 2022; Park et al. 2025), for datasets."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from her.agents.actor_critic import ActorCritic, Critics
from her.agents.base import AgentContext, Losses, Noise, Trained, Transitions
from her.core.components import Choice, Count, NonNegative, Positive, Widths
from her.core.needs import Need
from her.nn.mlp import MLP


class GCIQL(ActorCritic):
    """With V a value network, Q the critics and Q' their targets:

        value_loss  = mean(expectile_loss(Q'(state, goal, u) - V(state, goal)))
        critic_loss = mean((Q(state, goal, u) - r - discount * V(state2, goal2))^2)
        actor_loss  = cloning * mean(|pi - u|^2) / 2 - mean(Q(state, goal, pi)) / mean|Q|

    The values never rest on an action that the data lack.
    """

    class Settings(ActorCritic.Settings):
        actor_hidden: Widths = [128, 128, 128]
        critic_hidden: Widths = [128, 128, 128]
        critic: Choice = Choice(name="mlp")
        critics: Critics = 2
        lr: Positive = 1e-3
        expectile: Annotated[float, Field(gt=0, lt=1)] = 0.9
        cloning: NonNegative = 0.3
        actor_window: Annotated[Count, Field(le=10**6)] | None = None

    provides = ActorCritic.provides - {Need.CLONING} | {Need.MADE_FOR_DATASETS}
    defaults = {
        "replay_strategy": {"name": "geometric", "next_share": 0.2, "random_share": 0.3},
        "replay_k": 1000,
        "real_goal_share": 0.0,
        "priority_share": 0.0,
        "gamma": 0.99,
        "batch_size": 512,
    }

    def __init__(self, settings: Settings, context: AgentContext) -> None:
        super().__init__(settings, context)
        sizes = [sum(context.widths[:2]), *settings.critic_hidden, 1]
        self.value = MLP(sizes, settings.layer_norm, settings.activation).to(context.device)
        self.trained["value"] = Trained(self.value, "value_loss", settings.lr)
        del self.targets["target_actor"]
        # A goal from another episode says nothing about which action to clone.
        self.actor_strategy = {"name": "future", "window": settings.actor_window}

    def losses(self, batch: Transitions, noise: Noise, due: set[str]) -> Losses:
        batch, for_actor = batch.halves()
        with torch.no_grad():
            y = batch.target(self.value(batch.state2, batch.goal2)[:, 0])
            q = self.target_q(batch.state, batch.goal, batch.u)
        losses = self.regress_critics(batch, y)
        advantage = q - self.value(batch.state, batch.goal)[:, 0]
        losses["value_loss"] = expectile_loss(advantage, self.settings.expectile).mean()
        if "actor_loss" in due:
            losses["actor_loss"] = self.actor_loss(for_actor)
        return losses

    def actor_loss(self, batch: Transitions) -> Tensor:
        u = self.actor.net(batch.state, batch.goal).tanh()
        q = self.q(batch.state, batch.goal, u)
        cloning = self.settings.cloning * (u - batch.u).square().sum(dim=1).mean() / 2
        return cloning - q.mean() / q.detach().abs().mean().clamp(min=1e-6)


def expectile_loss(error: Tensor, expectile: float) -> Tensor:
    """error^2, weighted by `expectile` where it is positive and by 1 - `expectile` elsewhere"""
    return torch.where(error > 0, expectile, 1 - expectile) * error.square()
