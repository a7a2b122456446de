"""What all agents that learn from a replay buffer share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from her.core import Array, Batch, Observation, State
from her.nn.actor import Actor, load_weights, weights
from her.nn.encoders import Encoder
from her.nn.inputs import Inputs
from her.nn.mlp import MLP
from her.parallel import Parallel
from her.spec import EnvSpec

Losses = dict[str, Tensor]


class Transitions(NamedTuple):
    """A normalised batch on the agent's device. The target is `r + discount * Q(state2, goal2)`."""

    state: Tensor
    goal: Tensor
    u: Tensor
    r: Tensor
    discount: Tensor
    state2: Tensor
    goal2: Tensor


@dataclass(frozen=True)
class AgentContext:
    """The problem that an agent is made for, and the means that it is given."""

    spec: EnvSpec
    inputs: Inputs
    encoder: Encoder
    value_range: Callable[[], tuple[float, float]]  # targets are clipped to it; it may widen
    parallel: Parallel
    rng: np.random.Generator
    device: torch.device

    def actor(
        self, hidden: list[int], outputs: int, layer_norm: bool, activation: str = "relu", *,
        squash: bool = True,
    ) -> Actor:  # fmt: skip
        sizes = [self.inputs.state_width + self.encoder.width, *hidden, outputs]
        net = MLP(sizes, layer_norm, activation).to(self.device)
        return Actor(self.spec, self.inputs, self.encoder.to(self.device), net, squash)


class Stateful(Protocol):
    def state(self) -> State: ...

    def load(self, state: State) -> None: ...


class Agent:
    """Subclasses set `actor`, list their optimisers and targets in `parts`, and define `update`."""

    actor: Actor
    parts: dict[str, Stateful]

    def __init__(self, context: AgentContext) -> None:
        self.context = context
        self.updates = 0

    def behave(self, observation: Observation) -> Array:
        """The action during training, before exploration is added."""
        return self.actor.greedy(observation)

    def update(self, batch: Transitions) -> Losses:
        raise NotImplementedError

    def protect_actor(self) -> None:
        """The actor has been given trained weights, which the rest has yet to catch up with."""

    def prepare(self, batch: Batch, discount: Array) -> Transitions:
        inputs = self.context.inputs
        state, goal = inputs.of(Observation(batch.o, batch.g, batch.ag))
        state2, goal2 = inputs.of(Observation(batch.o2, batch.g, batch.ag2))
        rest = (torch.from_numpy(x.astype(np.float32)) for x in (batch.u, batch.r, discount))
        tensors = state, goal, *rest, state2, goal2
        return Transitions(*(tensor.to(self.context.device) for tensor in tensors))

    def encoded(self, batch: Transitions) -> Transitions:
        """Pass the goals through the encoder, which learns from the critic's loss alone."""
        if not self.context.spec.vocabulary:
            return batch
        goal = self.actor.encoder(batch.goal)
        return batch._replace(goal=goal, goal2=goal.detach())

    def bootstrap(self, batch: Transitions, next_value: Tensor) -> Tensor:
        return torch.addcmul(batch.r, batch.discount, next_value).clamp_(
            *self.context.value_range()
        )

    def noise_like(self, x: Tensor) -> Tensor:
        noise = self.context.rng.standard_normal(x.shape, dtype=np.float32)
        return torch.from_numpy(noise).to(x.device)

    def state(self) -> State:
        """Equal on all ranks."""
        parts = {name: part.state() for name, part in self.parts.items()}
        return {"updates": self.updates, "inputs": weights(self.context.inputs), **parts}

    def load(self, state: State) -> None:
        self.updates = state["updates"]
        load_weights(self.context.inputs, state["inputs"])
        for name, part in self.parts.items():
            part.load(state[name])
