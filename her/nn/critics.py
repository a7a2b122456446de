"""Action-value functions Q(state, goal, action)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from her.nn.mlp import MLP


class Critic(nn.Module):
    """Q in two stages, so that work which does not depend on the action can be reused."""

    def embed_goal(self, state: Tensor, goal: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, state: Tensor, embedding: Tensor, u: Tensor) -> Tensor:
        raise NotImplementedError


class MlpCritic(Critic):
    def __init__(
        self, state: int, goal: int, action: int, hidden: Sequence[int], layer_norm: bool
    ) -> None:
        super().__init__()
        self.net = MLP([state + goal + action, *hidden, 1], layer_norm)

    def embed_goal(self, state: Tensor, goal: Tensor) -> Tensor:
        return goal

    def forward(self, state: Tensor, embedding: Tensor, u: Tensor) -> Tensor:
        return self.net(torch.cat([state, embedding, u], dim=1))[:, 0]


class MetricCritic(Critic):
    """The metric residual network of Liu et al. 2023: minus a distance, so never positive.

    With d = f(state, action) - h(state, goal), split in halves,

        Q = -(mean(d_first^2) + max(relu(d_second)))

    The first term is symmetric, and the second lets the way there differ from the way back.
    """

    LATENT = 32

    def __init__(
        self, state: int, goal: int, action: int, hidden: Sequence[int], layer_norm: bool
    ) -> None:
        super().__init__()
        self.f = MLP([state + action, *hidden, self.LATENT], layer_norm)
        self.h = MLP([state + goal, *hidden, self.LATENT], layer_norm)

    def embed_goal(self, state: Tensor, goal: Tensor) -> Tensor:
        return self.h(torch.cat([state, goal], dim=1))

    def forward(self, state: Tensor, embedding: Tensor, u: Tensor) -> Tensor:
        return -residual_distance(self.f(torch.cat([state, u], dim=1)) - embedding)


def residual_distance(d: Tensor) -> Tensor:
    symmetric, asymmetric = d.chunk(2, dim=1)
    return (symmetric * symmetric).mean(dim=1) + asymmetric.amax(dim=1).relu()


CRITICS = {"mlp": MlpCritic, "metric": MetricCritic}
