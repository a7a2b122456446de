"""Terms that pull an actor towards recorded actions."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from her.agents.base import Transitions
from her.nn.critics import Critic


class Cloning(Protocol):
    def __call__(
        self,
        loss: Tensor,
        u: Tensor,
        q: Tensor,
        batch: Transitions,
        critic: Critic,
        embedding: Tensor,
    ) -> Tensor:
        """The actor's `loss` with a cloning term. `q` is the critic's value of its actions `u`."""


@dataclass(frozen=True)
class OfflineCloning:
    """TD3+BC (Fujimoto and Gu 2021):  alpha * loss / mean|Q| + mean((pi - u)^2)"""

    alpha: float = 2.5

    def __call__(
        self,
        loss: Tensor,
        u: Tensor,
        q: Tensor,
        batch: Transitions,
        critic: Critic,
        embedding: Tensor,
    ) -> Tensor:
        scale = q.detach().abs().mean().clamp(min=1e-6)
        return self.alpha * loss / scale + (u - batch.u).square().mean()


@dataclass(frozen=True)
class FilteredCloning:
    """Clone demonstrated actions where the critic rates them higher (Nair et al. 2018).

    The demonstrations are the last `rows` rows of a batch.
    """

    rows: int
    weight: float = 1.0

    def __call__(
        self,
        loss: Tensor,
        u: Tensor,
        q: Tensor,
        batch: Transitions,
        critic: Critic,
        embedding: Tensor,
    ) -> Tensor:
        shown = slice(len(u) - self.rows, None)
        with torch.no_grad():
            better = critic(batch.state[shown], embedding[shown], batch.u[shown]) > q[shown]
        error = (u[shown] - batch.u[shown]).square().sum(dim=1)
        return loss + self.weight * (better * error).mean()
