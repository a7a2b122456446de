"""Action-value functions Q(state, goal, action)."""

from dataclasses import dataclass

from torch import Tensor, nn

from her.core.components import Component, Section
from her.core.needs import Need
from her.nn.mlp import MLP


@dataclass(frozen=True)
class CriticContext:
    """The widths of a critic's inputs, and the agent's settings for its networks."""

    state_width: int
    goal_width: int
    action_width: int
    hidden: list[int]
    layer_norm: bool
    activation: str

    def mlp(self, inputs: int, outputs: int) -> MLP:
        return MLP([inputs, *self.hidden, outputs], self.layer_norm, self.activation)


class Critic(nn.Module, Component):
    """Subclasses make their networks in `__init__`, and define `forward`."""

    required = ("forward",)
    has_kernel = False  # whether the native updates know it

    def __init__(self, settings: Section, context: CriticContext) -> None:
        super().__init__()
        self.settings = settings

    def forward(self, state: Tensor, goal: Tensor, u: Tensor) -> Tensor:
        """One value per row."""
        raise NotImplementedError


class MlpCritic(Critic):
    has_kernel = True

    def __init__(self, settings: Section, context: CriticContext) -> None:
        super().__init__(settings, context)
        self.net = context.mlp(context.state_width + context.goal_width + context.action_width, 1)

    def forward(self, state: Tensor, goal: Tensor, u: Tensor) -> Tensor:
        return self.net(state, goal, u)[:, 0]


class MetricCritic(Critic):
    """The metric residual network of Liu et al. 2023: minus a distance, so never positive.

    With d = f(state, action) - h(state, goal), split in halves,

        Q = -(mean(d_first^2) + max(relu(d_second)))

    The first term is symmetric, and the second lets the way there differ from the way back.
    """

    LATENT = 32
    has_kernel = True
    needs = frozenset({Need.NONPOSITIVE_VALUES})

    def __init__(self, settings: Section, context: CriticContext) -> None:
        super().__init__(settings, context)
        self.f = context.mlp(context.state_width + context.action_width, self.LATENT)
        self.h = context.mlp(context.state_width + context.goal_width, self.LATENT)

    def forward(self, state: Tensor, goal: Tensor, u: Tensor) -> Tensor:
        d = self.f(state, u) - self.h(state, goal)
        return -residual_distance(d)


def residual_distance(d: Tensor) -> Tensor:
    symmetric, asymmetric = d.chunk(2, dim=1)
    return (symmetric * symmetric).mean(dim=1) + asymmetric.amax(dim=1).relu()
