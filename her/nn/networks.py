"""The network of a policy: from a state and a goal to the outputs that its action is made of."""

from dataclasses import asdict, dataclass

import torch
from torch import Tensor, nn

from her.core import registry
from her.core.components import Choice, Component, Section
from her.core.data import State
from her.core.errors import HerError
from her.core.needs import Need
from her.nn.mlp import MLP


@dataclass(frozen=True)
class NetworkContext:
    """The widths of a network's inputs and outputs, and the agent's settings for its layers."""

    state_width: int
    goal_width: int
    outputs: int
    hidden: list[int]
    layer_norm: bool
    activation: str

    def mlp(self, inputs: int, outputs: int) -> MLP:
        return MLP([inputs, *self.hidden, outputs], self.layer_norm, self.activation)


class Network(nn.Module, Component):
    """Subclasses make their layers in `__init__`, and define `forward`."""

    required = ("forward",)
    description: State  # from which `make_network` makes it again
    outputs: int

    def __init__(self, settings: Section, context: NetworkContext) -> None:
        nn.Module.__init__(self)
        self.settings = settings

    def forward(self, state: Tensor, goal: Tensor) -> Tensor:
        """One row of `context.outputs` numbers per row."""
        raise NotImplementedError

    def as_mlp(self) -> MLP | None:
        """The plain MLP that this is, if it is one. Native updates and `es` need that."""
        return None


class MlpNetwork(MLP, Network):
    """An MLP on the state and the goal, joined."""

    provides = frozenset({Need.PLAIN_MLP})

    def __init__(self, settings: Section, context: NetworkContext) -> None:
        sizes = [context.state_width + context.goal_width, *context.hidden, context.outputs]
        MLP.__init__(self, sizes, context.layer_norm, context.activation)
        self.settings = settings

    def as_mlp(self) -> MLP | None:
        return self if registry.keeps_methods(type(self), "as_mlp") else None


def make_network(choice: State | str, context: NetworkContext) -> Network:
    named = Choice.model_validate(choice)
    net = registry.build("network", named, context)
    with torch.no_grad():
        given = net.eval()(torch.zeros(3, context.state_width), torch.zeros(3, context.goal_width))
    if given.shape != (3, context.outputs):
        raise HerError(
            f"{named.name} must give context.outputs numbers per row. For 3 rows it gave the shape "
            f"{tuple(given.shape)}, and not (3, {context.outputs})."
        )
    net.description, net.outputs = {"network": choice, **asdict(context)}, context.outputs
    return net.train()
