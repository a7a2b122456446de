"""What an agent is given, and what it declares."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from her.agents.cloning import Cloning
from her.core.components import Component, Section
from her.core.data import Array, Observation, State
from her.core.errors import HerError
from her.core.needs import Need
from her.core.nested import Nested
from her.core.spec import EnvSpec
from her.nn.actor import Actor
from her.nn.encoders import NO_VIEW, Encoder, Images
from her.nn.inputs import Inputs
from her.nn.networks import NetworkContext, make_network
from her.nn.optim import Target
from her.nn.transfer import to_device
from her.system.parallel import Parallel

Losses = dict[str, Tensor]
Noise = Callable[[Tensor], Tensor]
"""Gives standard normal noise in a tensor's shape."""


class Transitions(NamedTuple):
    """A normalised batch on the agent's device."""

    state: Tensor
    goal: Tensor
    u: Tensor
    r: Tensor
    discount: Tensor
    state2: Tensor
    goal2: Tensor
    value_range: tuple[float, float]  # of any discounted sum of the task's rewards

    def target(self, next_value: Tensor) -> Tensor:
        """r + discount * next_value, clipped to the range of values"""
        check_one_per_row(next_value, len(self.r), "batch.target")
        return torch.addcmul(self.r, self.discount, next_value).clamp(*self.value_range)

    def halves(self) -> tuple["Transitions", ...]:
        return self.split(2)

    def split(self, count: int) -> tuple["Transitions", ...]:
        pieces = zip(*(tensor.chunk(count) for tensor in self[:-1]), strict=True)
        return tuple(Transitions._make([*piece, self.value_range]) for piece in pieces)

    def rows(self, start: int, end: int) -> "Transitions":
        return Transitions._make([*(tensor[start:end] for tensor in self[:-1]), self.value_range])


def check_one_per_row(values: Tensor, rows: int, method: str) -> None:
    """Torch would broadcast a column against a vector, and mix up all rows without a word."""
    if values.shape[-1:] != (rows,):
        raise HerError(
            f"{method} needs one value per row, and got the shape {tuple(values.shape)} for "
            f"{rows} rows. Of a network with one output, take [:, 0]."
        )


@dataclass(frozen=True)
class AgentContext:
    """The problem that an agent is made for, and the means that it is given."""

    spec: EnvSpec
    inputs: Inputs
    encoder: Encoder
    reward_range: tuple[float, float]
    values_are_distances: bool  # minus a distance to a goal, which the metric critic is built for
    parallel: Parallel
    rng: np.random.Generator
    device: torch.device
    network: State | str  # the choice of what `actor` makes
    cloning: Cloning | None = None  # with a dataset or demonstrations

    @property
    def widths(self) -> tuple[int, int, int]:
        """Of a batch's `state`, `goal` and `u`."""
        state = self.inputs.state_width + self.encoder.state_features
        return state, self.encoder.width, self.spec.actions.width

    def actor(
        self,
        hidden: list[int],
        outputs: int,
        layer_norm: bool = True,
        activation: str = "relu",
        *,
        squash: bool = True,
    ) -> Actor:
        """A policy whose `net` maps a state and a goal to `outputs` numbers.

        Without `squash`, continuous actions are clipped instead of passed through tanh.
        """
        sizes = NetworkContext(*self.widths[:2], outputs, list(hidden), layer_norm, activation)
        net = make_network(self.network, sizes).to(self.device)
        return Actor(self.spec, self.inputs, self.encoder.to(self.device), net, squash)

    def encoded(self, batch: Transitions, images: Images | None = None) -> Transitions:
        """The batch with its goals, and any images, passed through the encoder."""
        if self.encoder.passes_through:
            return batch
        before, after = images[:2] if images else (NO_VIEW, NO_VIEW)
        state, goal = self.encoder.encode_inputs(batch.state, batch.goal, before)
        if self.spec.vocabulary and not images:  # a sentence is the same after the action
            state2, goal2 = batch.state2, goal.detach()
        else:
            with torch.no_grad():
                state2, goal2 = self.encoder.encode_inputs(batch.state2, batch.goal2, after, goal)
        if not goal.shape == goal2.shape == (len(batch.goal), self.encoder.width):
            raise HerError(
                f"The encoder gave the shape {tuple(goal.shape)} for {len(batch.goal)} goals. It "
                f"must always give one row of {self.encoder.width} features per goal."
            )
        return batch._replace(state=state, goal=goal, state2=state2, goal2=goal2)

    def noise(self, like: Tensor) -> Tensor:
        drawn = self.rng.standard_normal(like.shape, dtype=np.float32)
        return to_device(torch.from_numpy(drawn), like.device)


@dataclass(frozen=True)
class Trained:
    """Adam moves `module`'s parameters down the loss named `loss`, once in `every` updates."""

    module: nn.Module
    loss: str
    lr: float
    every: int = 1
    waits_for_critic: bool = False  # a new critic would ruin a policy that `init_from` gave


class Agent(Component):
    """Subclasses set `actor`, `trained` and `targets` in `__init__`, and define `losses`."""

    required: ClassVar[tuple[str, ...]] = ("losses",)
    actions: ClassVar[tuple[str, ...]] = ("continuous",)
    """The kinds that it can take: "continuous", "discrete" or both."""
    actor_strategy: str | Nested | None = None
    """A goal strategy for the second half of each batch, in the form of `replay_strategy`."""

    algorithm: ClassVar[str] = "replay"
    """The name of the `AlgorithmMaker` that makes the algorithm which trains it."""
    kernel: ClassVar[str] = ""
    """The native code that computes the gradients of this very class's losses, if any."""
    provides = frozenset({Need.REPLAY, Need.CRITIC, Need.DISCOUNT, Need.GRADIENTS, Need.CLONING})

    actor: Actor

    def __init_subclass__(cls, **keywords: Any) -> None:
        """An agent that takes only one kind of `actions` needs that kind."""
        super().__init_subclass__(**keywords)
        kinds = {"continuous": Need.CONTINUOUS, "discrete": Need.DISCRETE}
        only = {need for kind, need in kinds.items() if set(cls.actions) == {kind}}
        cls.needs = frozenset(cls.needs) - set(kinds.values()) | only

    def __init__(self, settings: Section, context: AgentContext) -> None:
        self.settings, self.context = settings, context
        self.trained: dict[str, Trained] = {}
        self.targets: dict[str, Target[Any]] = {}

    def losses(self, batch: Transitions, noise: Noise, due: set[str]) -> Losses:
        """At least the losses named in `due`. Every entry is one number, and is logged."""
        raise NotImplementedError

    def behave(self, observation: Observation) -> Array:
        """The action during training, before exploration is added."""
        return self.actor.greedy(observation)

    def q(self, state: Tensor, goal: Tensor, u: Tensor) -> Tensor:
        """The value of each row's action. Curricula and `her.load_run` read it."""
        raise HerError(f"{type(self).__name__} has no critic. Give it a method q(state, goal, u).")
