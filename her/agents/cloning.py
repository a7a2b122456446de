"""Terms that pull an actor towards recorded actions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

Value = Callable[[Tensor], Tensor]
"""The critic's value of actions in the batch's states."""


class Cloning(Protocol):
    def __call__(
        self, loss: Tensor, u: Tensor, q: Tensor, recorded: Tensor, value: Value
    ) -> Tensor:
        """The actor's `loss` with a cloning term. `u` are its own actions, and `q` their values."""


@dataclass(frozen=True)
class OfflineCloning:
    """TD3+BC (Fujimoto and Gu 2021):  alpha * loss / mean|Q| + mean((pi - u)^2)"""

    alpha: float = 2.5

    def __call__(
        self, loss: Tensor, u: Tensor, q: Tensor, recorded: Tensor, value: Value
    ) -> Tensor:
        scale = q.detach().abs().mean().clamp(min=1e-6)
        return self.alpha * loss / scale + (u - recorded).square().mean()


@dataclass(frozen=True)
class FilteredCloning:
    """Clone demonstrated actions where the critic rates them higher (Nair et al. 2018).

    The demonstrations are the last `rows` rows of a batch.
    """

    rows: int
    weight: float = 1.0

    def __call__(
        self, loss: Tensor, u: Tensor, q: Tensor, recorded: Tensor, value: Value
    ) -> Tensor:
        with torch.no_grad():
            better = value(recorded) > q
        error = (u - recorded).square().sum(dim=1)
        return loss + self.weight * (better * error)[-self.rows :].mean()
