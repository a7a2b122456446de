"""Truncated quantile critics (Kuznetsov et al. 2020): SAC whose critics learn distributions."""

from typing import Annotated, Any, Literal

import torch
from pydantic import BeforeValidator
from torch import Tensor, nn

from her.agents.base import AgentContext, Losses, Noise, Transitions
from her.agents.sac import SAC
from her.core.components import Count, Natural
from her.core.errors import HerError
from her.nn.critics import CriticContext


def quantile_huber_loss(quantiles: Tensor, targets: Tensor) -> Tensor:
    """mean(|level - [error < 0]| * huber(error)), for error = target - quantile.

    `quantiles` are [critics, rows, M], at the levels (i + 1/2) / M. `targets` are [rows, N].
    """
    count = quantiles.shape[-1]
    levels = (torch.arange(count, device=quantiles.device)[:, None] + 0.5) / count
    each, target = torch.broadcast_tensors(quantiles[..., None], targets[:, None, :])
    weight = torch.where(target < each, 1 - levels, levels)
    return (weight * nn.functional.huber_loss(each, target, reduction="none")).mean()


def _name(choice: Any) -> Any:
    return choice.get("name") if isinstance(choice, dict) else choice


class TQC(SAC):
    """The targets are all critics' quantiles but the highest, which curbs overestimation."""

    class Settings(SAC.Settings):
        critic: Annotated[Literal["auto", "mlp"], BeforeValidator(_name)] = "mlp"  # type: ignore[assignment]
        quantiles: Count = 25
        dropped_quantiles: Natural = 2  # per critic

    def __init__(self, settings: Settings, context: AgentContext) -> None:
        if settings.dropped_quantiles >= settings.quantiles:
            raise HerError("agent.dropped_quantiles must be less than agent.quantiles.")
        super().__init__(settings, context)

    def make_critic(self, sizes: CriticContext) -> nn.Module:
        return sizes.mlp(sum(self.context.widths), self.settings.quantiles)

    def q(self, state: Tensor, goal: Tensor, u: Tensor) -> Tensor:
        return _quantiles(self.critics, state, goal, u).mean(dim=(0, 2))

    def critic_losses(self, batch: Transitions, noise: Noise) -> Losses:
        kept = self.settings.critics * (self.settings.quantiles - self.settings.dropped_quantiles)
        with torch.no_grad():
            u2, log_density = self.sample(batch.state2, batch.goal2, noise)
            each = _quantiles(self.target_critics.net, batch.state2, batch.goal2, u2)
            pooled = torch.cat(each.unbind(), dim=1).sort(dim=1).values[:, :kept]
            targets = self.soft_target(batch, pooled.T, log_density).T
        quantiles = _quantiles(self.critics, batch.state, batch.goal, batch.u)
        loss = quantile_huber_loss(quantiles, targets)
        return {"critic_loss": loss, "mean_q": quantiles.detach().mean()}


def _quantiles(critics: nn.ModuleList, state: Tensor, goal: Tensor, u: Tensor) -> Tensor:
    x = torch.cat([state, goal, u], dim=1)
    return torch.stack([critic(x) for critic in critics])
