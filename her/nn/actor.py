"""The whole way from an observation to a greedy action: what a saved policy holds."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from her.core.data import Array, Observation, State
from her.core.errors import HerError
from her.core.spec import EnvSpec
from her.nn import torch_rng
from her.nn.encoders import Encoder, make_encoder
from her.nn.inputs import Inputs
from her.nn.mlp import MLP
from her.nn.vision import Vision
from her.nn.waypoints import Waypoints

SHAPE_THE_INPUTS = ("relative_goals", "sees_goals", "sees_achieved", "entries")


class Actor(nn.Module):
    """Waypoints if there are any, inputs, encoder and MLP.

    For discrete actions the MLP scores each one. For continuous ones its first outputs are
    squashed by tanh, or clipped; further outputs are the agent's own business.
    """

    def __init__(
        self, spec: EnvSpec, inputs: Inputs, encoder: Encoder, net: MLP, squash: bool = True
    ) -> None:
        super().__init__()
        self.spec, self.inputs, self.encoder, self.net = spec, inputs, encoder, net
        self._squash = squash
        self.waypoints: Waypoints | None = None

    @property
    def device(self) -> torch.device:
        return next(self.net.parameters()).device

    def forward(self, o: Tensor, g: Tensor, ag: Tensor, *images: Tensor) -> Tensor:
        return self.head(
            self.outputs(o, self.waypoints(g, ag) if self.waypoints else g, ag, *images)
        )

    def outputs(self, o: Tensor, g: Tensor, ag: Tensor, *images: Tensor) -> Tensor:
        state, goal = self.inputs(o, g, ag)
        return self.net(*self._encoded(state, goal, images))

    def features(self, observation: Observation) -> tuple[Tensor, Tensor]:
        """The state and the goal that `net` takes, for acting."""
        encoder, (state, goal) = self.encoder, self.inputs.of(observation)
        if encoder.passes_through or not encoder.training:
            return self._encoded(state, goal, encoder.read_images(observation))
        encoder.eval()  # no dropout, and no statistics of the batch
        try:
            return self._encoded(state, goal, encoder.read_images(observation))
        finally:
            encoder.train()

    def _encoded(
        self, state: Tensor, goal: Tensor, images: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        device = self.device
        return self.encoder.encode_inputs(state.to(device), goal.to(device), images)

    def head(self, outputs: Tensor) -> Tensor:
        """The greedy action for the MLP's outputs."""
        if self.spec.actions.classes:
            return outputs.argmax(dim=-1, keepdim=True).float()
        mean = outputs[..., : self.spec.actions.width]
        return mean.tanh() if self._squash else mean.clamp(-1, 1)

    @torch.no_grad()
    def greedy(self, observation: Observation) -> Array:
        if self.waypoints:
            observation = observation._replace(g=self.waypoints.of(observation.g, observation.ag))
        return self.head(self.net(*self.features(observation))).cpu().numpy()

    def with_net(self, net: MLP) -> "Actor":
        """A policy with other weights, which shares this one's inputs and encoder."""
        return Actor(self.spec, self.inputs, self.encoder, net, self._squash)

    def copy_from(self, other: "Actor") -> None:
        ours, theirs = (
            {"layers": a.net.description, "encoder": a.encoder.description}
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
        return {
            "spec": self.spec.to_state(),
            "inputs": self.inputs.description,
            "encoder": self.encoder.description,
            "vision": self.encoder.vision_description,
            "net": self.net.description,
            "squash": self._squash,
            "weights": weights(self),
            "waypoints": self.waypoints.to_state() if self.waypoints else None,
        }

    @classmethod
    def from_state(cls, state: State) -> "Actor":
        spec = EnvSpec.from_state(state["spec"])
        inputs = Inputs(spec, **state["inputs"])
        with torch_rng.forked():  # initial weights must not use up the caller's
            encoder, net = make_encoder(**state["encoder"]), MLP(**state["net"])
            if state.get("vision"):
                encoder = Vision(spec, inputs, encoder, **state["vision"])
        actor = cls(spec, inputs, encoder, net, state["squash"])
        load_weights(actor, state["weights"])
        if state.get("waypoints"):
            actor.waypoints = Waypoints(**state["waypoints"])
        return actor


def weights(module: nn.Module) -> State:
    return {name: value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def load_weights(module: nn.Module, state: State) -> None:
    module.load_state_dict({name: torch.as_tensor(value) for name, value in state.items()})
