"""Image encoders. Each maps standardised images [N, channels, height, width] to features."""

import math
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field
from torch import Tensor, nn

from her.core.components import Component, Count, Section
from her.nn.mlp import is_plain

LARGEST_MAP = 6  # pixels on a side, after the last convolution


@dataclass(frozen=True)
class ImageContext:
    channels: int  # of all stacked frames together
    height: int
    width: int


class ImageEncoder(nn.Module, Component):
    """Subclasses make their networks in `__init__`, and define `forward`."""

    required = ("forward",)

    def __init__(self, settings: Section, context: ImageContext) -> None:
        super().__init__()
        self.settings = settings

    def forward(self, images: Tensor) -> Tensor:
        """One row of features per image."""
        raise NotImplementedError


class Linear(ImageEncoder):
    """One layer over all pixels, for arrays whose neighbouring entries are unrelated."""

    class Settings(Section):
        features: Annotated[Count, Field(le=4096)] = 50

    def __init__(self, settings: Settings, context: ImageContext) -> None:
        super().__init__(settings, context)
        self.net = _bottleneck(context.channels * context.height * context.width, settings.features)

    def forward(self, images: Tensor) -> Tensor:
        return self.net(images)


class Convolutional(ImageEncoder):
    """The convolutions of Skew-Fit (Pong et al. 2020), with more of the last for larger images."""

    class Settings(Linear.Settings):
        pass

    def __init__(self, settings: Settings, context: ImageContext) -> None:
        super().__init__(settings, context)
        layers = [nn.Conv2d(context.channels, 16, 5, stride=3, padding=2), nn.ReLU(inplace=True)]
        channels, sides = 16, [math.ceil(side / 3) for side in (context.height, context.width)]
        while channels < 64 or max(sides) > LARGEST_MAP:
            wider = min(2 * channels, 64)
            layers += [nn.Conv2d(channels, wider, 3, stride=2, padding=1), nn.ReLU(inplace=True)]
            channels, sides = wider, [math.ceil(side / 2) for side in sides]
        self.net = nn.Sequential(
            *layers, _bottleneck(channels * math.prod(sides), settings.features)
        )
        self._as_made = layers

    def plain_layers(self) -> list[nn.Conv2d] | None:
        """The convolutions, unless a plug-in has replaced a layer or given one a hook."""
        kinds = [Convolutional, nn.Sequential, *[nn.Conv2d, nn.ReLU] * (len(self._as_made) // 2)]
        is_same = [*self.net][:-1] == self._as_made
        if is_same and all(map(is_plain, [self, self.net, *self._as_made], kinds)):
            return [layer for layer in self._as_made if isinstance(layer, nn.Conv2d)]
        return None

    def forward(self, images: Tensor) -> Tensor:
        return self.net(images)


def _bottleneck(inputs: int, features: int) -> nn.Module:
    """As in DrQ (Kostrikov et al. 2021)."""
    return nn.Sequential(
        nn.Flatten(), nn.Linear(inputs, features), nn.LayerNorm(features), nn.Tanh()
    )
