"""Goal encoders. Each maps the goal part of the inputs to `width` features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from her.core import registry
from her.core.components import Component, Named, Section
from her.core.data import Array, Batch, Observation, State
from her.core.errors import HerError


class View(NamedTuple):
    """The images of some rows. With `draws` [N, 2], all of a row's are shifted alike, at random."""

    images: Sequence[Tensor]
    draws: Array | None = None


NO_VIEW = View(())


class Images(NamedTuple):
    """Those of a batch, before and after its actions, and its achieved goals before them."""

    before: View
    after: View  # without the desired goal's
    ag: Tensor


class Encoder(nn.Module):
    """Passes vector goals through. `Vision` is the subclass that also reads images."""

    state_features = 0  # that it adds to the state
    vision_description: State | None = None

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.description: State = {"kind": "none", "width": width}

    def forward(self, goal: Tensor) -> Tensor:
        return goal

    def read_images(self, seen: Observation) -> list[Tensor]:
        return []

    def read_step(self, batch: Batch, rng: np.random.Generator) -> Images:
        raise NotImplementedError

    def encode_inputs(
        self, state: Tensor, goal: Tensor, view: View = NO_VIEW, earlier: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The state and the goal that an agent's networks take.

        After an action, `earlier` is the goal that this gave before it.
        """
        return state, self(goal).float()

    def own_losses(self, state: Tensor, ag: Tensor) -> dict[str, Tensor]:
        """These train the encoder, besides the critic's."""
        return {}

    @property
    def passes_through(self) -> bool:
        return type(self).forward is Encoder.forward


@dataclass(frozen=True)
class EncoderContext:
    goal_width: int


class GoalEncoder(Encoder, Component):
    """A user's own. It defines `forward`, and the critic's loss trains it."""

    required = ("forward",)

    def __init__(self, settings: Section, context: EncoderContext) -> None:
        super().__init__(context.goal_width)
        self.settings = settings


def own_encoder(choice: State, goal_width: int) -> Encoder:
    named = Named.model_validate(choice)
    encoder = registry.build("encoder", named, EncoderContext(goal_width))
    with torch.no_grad():
        shape = encoder.eval()(torch.zeros(3, goal_width)).shape
    if len(shape) != 2 or shape[0] != 3:
        raise HerError(
            f"{named.name} must give one row of features per goal. For 3 goals it gave the shape "
            f"{tuple(shape)}."
        )
    encoder.width = shape[1]
    encoder.description = {"kind": "own", "choice": choice, "goal_width": goal_width}
    return encoder.train()


class SentenceEncoder(Encoder):
    """Encodes rows of word indices, padded with zeros. Each distinct sentence is encoded once."""

    def __init__(self, kind: str, words: int, width: int) -> None:
        super().__init__(width)
        self.description = {"kind": kind, "words": words, "width": width}
        self.embedding = nn.Embedding(words, width, padding_idx=0)

    def forward(self, goal: Tensor) -> Tensor:
        words = goal.long()
        if torch.compiler.is_exporting():
            return self.encode(words)
        # Sorting one number per sentence is far quicker than `unique` over rows. The powers may
        # overflow, and then serve as a 64-bit hash.
        base = 2 * self.embedding.num_embeddings + 1
        keys = (words * base ** torch.arange(words.shape[1], device=words.device)).sum(dim=1)
        distinct, inverse = keys.unique(return_inverse=True)
        examples = words.new_zeros(len(distinct), words.shape[1]).index_put_((inverse,), words)
        longest = max(1, int((examples > 0).sum(dim=1).max()))
        encoded = self.encode(examples[:, :longest])
        # On a GPU, index_select sums its gradient in an order that varies from run to run.
        return encoded[inverse] if encoded.is_cuda else encoded.index_select(0, inverse)

    def encode(self, words: Tensor) -> Tensor:
        raise NotImplementedError


class BagOfWords(SentenceEncoder):
    def __init__(self, words: int, width: int) -> None:
        super().__init__("bag", words, width)

    def encode(self, words: Tensor) -> Tensor:
        return self.embedding(words).sum(dim=1) / (words > 0).sum(dim=1, keepdim=True).clamp(min=1)


class Recurrent(SentenceEncoder):
    """A GRU's state after the last word."""

    def __init__(self, words: int, width: int) -> None:
        super().__init__("gru", words, width)
        self.gru = nn.GRU(width, width, batch_first=True)

    def encode(self, words: Tensor) -> Tensor:
        states, _ = self.gru(self.embedding(words))
        last = ((words > 0).sum(dim=1) - 1).clamp(min=0)
        return states.gather(1, last[:, None, None].expand(-1, 1, self.width))[:, 0]


def make_encoder(kind: str, **arguments: Any) -> Encoder:
    kinds: dict[str, Callable[..., Encoder]] = {
        "none": Encoder,
        "bag": BagOfWords,
        "gru": Recurrent,
        "own": own_encoder,
    }
    return kinds[kind](**arguments)
