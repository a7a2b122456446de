"""The whole way from an observation to a greedy action: what a saved policy holds."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from her.core.data import Array, Observation, State
from her.core.errors import HerError
from her.core.needs import Need
from her.core.spec import EnvSpec
from her.kernels import library
from her.nn.encoders import Encoder, View, make_encoder
from her.nn.inputs import Inputs
from her.nn.mlp import MLP, is_plain
from her.nn.networks import MlpNetwork, Network, NetworkContext, make_network
from her.nn.objects import ObjectViews
from her.nn.vision import Vision
from her.nn.waypoints import Waypoints
from her.system import torch_rng

SHAPE_THE_INPUTS = ("relative_goals", "sees_goals", "sees_achieved", "entries")


class Actor(nn.Module):
    """Waypoints or the view of one object if there are any, inputs, encoder and network.

    For discrete actions the network scores each one. For continuous ones its first outputs are
    squashed by tanh, or clipped; the agent may use further outputs as it likes.
    """

    def __init__(
        self, spec: EnvSpec, inputs: Inputs, encoder: Encoder, net: Network, squash: bool = True
    ) -> None:
        super().__init__()
        self.spec, self.inputs, self.encoder, self.net = spec, inputs, encoder, net
        self.squash = squash
        self.waypoints: Waypoints | None = None
        self.views = ObjectViews(spec.objects) if spec.objects else None

    @property
    def device(self) -> torch.device:
        return next(self.net.parameters()).device

    def forward(self, o: Tensor, g: Tensor, ag: Tensor, *images: Tensor) -> Tensor:
        if self.views:
            o, g, ag = self.views(o, g, ag)
        return self.head(
            self.outputs(o, self.waypoints(g, ag) if self.waypoints else g, ag, *images)
        )

    def outputs(self, o: Tensor, g: Tensor, ag: Tensor, *images: Tensor) -> Tensor:
        state, goal = self.inputs(o, g, ag)
        return self.net(*self._encoded(state, goal, images))

    def features(self, observation: Observation) -> tuple[Tensor, Tensor]:
        """The state and the goal that `net` takes, for acting."""
        with _evaluating(self.encoder, not self.encoder.passes_through):
            return self._encoded(
                *self.inputs.of(observation), self.encoder.read_images(observation)
            )

    def _encoded(
        self, state: Tensor, goal: Tensor, images: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        device = self.device
        return self.encoder.encode_inputs(state.to(device), goal.to(device), View(images))

    def head(self, outputs: Tensor) -> Tensor:
        """The greedy action for the network's outputs."""
        if self.spec.actions.classes:
            return outputs.argmax(dim=-1, keepdim=True).float()
        mean = outputs[..., : self.spec.actions.width]
        return mean.tanh() if self.squash else mean.clamp(-1, 1)

    def greedy(self, observation: Observation) -> Array:
        if self.views:
            observation = self.views.of(observation)
        if self.waypoints:
            observation = observation._replace(g=self.waypoints.of(observation.g, observation.ag))
        if library.active and is_plain(self.net, MlpNetwork) and is_plain(self.encoder, Encoder):
            x = self.inputs.joined(observation)
            return self._head_of_array(cast(MLP, self.net).of_array(x))
        with torch.no_grad(), _evaluating(self.net, Need.PLAIN_MLP not in self.net.provides):
            return self.head(self.net(*self.features(observation))).cpu().numpy()

    def _head_of_array(self, outputs: Array) -> Array:
        if self.spec.actions.classes:
            return outputs.argmax(axis=-1, keepdims=True).astype(np.float32)
        mean = outputs[:, : self.spec.actions.width]
        return np.tanh(mean) if self.squash else mean.clip(-1, 1)

    def with_net(self, net: Network) -> "Actor":
        """A policy with other weights, which shares this one's inputs and encoder."""
        return Actor(self.spec, self.inputs, self.encoder, net, self.squash)

    def copy_from(self, other: "Actor") -> None:
        ours, theirs = (
            {k: v for k, v in a.net.description.items() if not k.endswith("_width")}
            | {"input width": a.net.description["state_width"] + a.net.description["goal_width"]}
            | {"encoder": a.encoder.description}
            | {"image encoder": (a.encoder.vision_description or {}).get("choice")}
            | {k: a.inputs.description[k] for k in SHAPE_THE_INPUTS}
            for a in (self, other)
        )
        for key, value in theirs.items():
            if value != ours[key]:
                raise HerError(
                    f"The saved policy has {key} {value}, and this run {ours[key]}. Use the agent "
                    "and the network settings that it was trained with."
                )
        load_weights(self, weights(other))

    def to_state(self) -> State:
        spec = replace(self.spec, objects=self.views.objects) if self.views else self.spec
        return {
            "spec": spec.to_state(),
            "inputs": self.inputs.description,
            "encoder": self.encoder.description,
            "vision": self.encoder.vision_description,
            "net": self.net.description,
            "squash": self.squash,
            "weights": weights(self),
            "waypoints": self.waypoints.to_state() if self.waypoints else None,
        }

    @classmethod
    def from_state(cls, state: State) -> "Actor":
        spec = EnvSpec.from_state(state["spec"])
        inputs = Inputs(spec.for_networks, **state["inputs"])
        with torch_rng.forked():  # initial weights must not use up the caller's
            sizes = {key: value for key, value in state["net"].items() if key != "network"}
            net = make_network(state["net"]["network"], NetworkContext(**sizes))
            encoder = make_encoder(**state["encoder"])
            if state["vision"]:
                encoder = Vision(spec, inputs, encoder, **state["vision"])
        actor = cls(spec, inputs, encoder, net, state["squash"])
        load_weights(actor, state["weights"])
        if state["waypoints"]:
            actor.waypoints = Waypoints(**state["waypoints"])
        return actor


@contextlib.contextmanager
def _evaluating(module: nn.Module, has_modes: bool) -> Iterator[None]:
    """Without dropout, and without the statistics of a batch. A change of mode takes time."""
    switches = has_modes and module.training
    if switches:
        module.eval()
    try:
        yield
    finally:
        if switches:
            module.train()


def weights(module: nn.Module) -> State:
    return {name: value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def load_weights(module: nn.Module, state: State) -> None:
    module.load_state_dict({name: torch.as_tensor(value) for name, value in state.items()})
