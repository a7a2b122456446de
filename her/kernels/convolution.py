"""The native convolutions as a function for autograd. The structures are those of convolution.c."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from her.core.data import Array
from her.kernels.library import Library

Shape = tuple[int, ...]


class _Geometry(NamedTuple):
    """The numbers and the tables that begin a `Convolution`."""

    numbers: Shape
    tables: tuple[Tensor, ...]


def convolve(
    library: Library,
    layers: Sequence[nn.Conv2d],
    images: Tensor,
    offsets: Array,
    mean: Tensor,
    scale: Tensor,
) -> Tensor:
    """Shift uint8 `images` [N, channels, height, width] by `offsets` [N, 2], standardise them, and
    pass them through the `layers`, each with a ReLU.

    A layer's window must be square and odd, its padding half of that, and its number of output
    channels a multiple of 16.
    """
    kinds = tuple((layer.kernel_size[0], layer.stride[0], layer.out_channels) for layer in layers)
    shifts = torch.tensor(offsets, dtype=torch.int64).reshape(len(images), 2).contiguous()
    moments = (x.view(images.shape[1]).float().repeat(images.shape[3]) for x in (mean, scale))
    parameters = (parameter for layer in layers for parameter in (layer.weight, layer.bias))
    return _Convolved.apply(library, kinds, [images.contiguous(), shifts, *moments], *parameters)


class _Convolved(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, library: Library, kinds: tuple[Shape, ...], given: list[Tensor], *weights: Tensor
    ) -> Tensor:
        count, channels, height, width = given[0].shape
        geometry, last_map, tape_size = _geometry((height, width, channels), kinds)
        border, line = kinds[0][0] // 2, width * channels
        padded = torch.zeros(height + 2 * border, width + 2 * border, channels)
        arrays = [*given, torch.empty(line, dtype=torch.int64), given[0].new_empty(line), padded]
        images = np.array([*given[0].shape, border, *map(Tensor.data_ptr, arrays)], np.int64)
        of_layers = [_arrays(*pair) for pair in zip(weights[::2], weights[1::2], strict=True)]
        layers = np.array(
            [
                [*numbers, *map(Tensor.data_ptr, (*tables, *own))]
                for (numbers, tables), own in zip(geometry, of_layers, strict=True)
            ],
            np.int64,
        )
        tapes = torch.empty(count, tape_size)
        ctx.arguments = images.ctypes.data, layers.ctypes.data, len(layers), tapes.data_ptr()
        ctx.library, ctx.of_layers, ctx.tape_size = library, of_layers, tape_size
        ctx.kept = arrays, images, layers, tapes  # which the arguments point to
        library.convolve(*ctx.arguments)
        last = tapes[:, -math.prod(last_map) :].view(count, *last_map)
        return last.permute(0, 3, 1, 2).clone(memory_format=torch.contiguous_format)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [gradient.zero_() for own in ctx.of_layers for gradient in own[-2:]]
        d_last, d = dy.permute(0, 2, 3, 1).contiguous(), torch.empty(ctx.tape_size)
        ctx.library.convolve_backward(*ctx.arguments, d_last.data_ptr(), d.data_ptr())
        in_torchs_order = (g.permute(3, 2, 0, 1) if g.dim() > 1 else g for g in gradients)
        return None, None, None, *(gradient.clone() for gradient in in_torchs_order)


def _arrays(weight: Tensor, bias: Tensor) -> list[Tensor]:
    """Those that end a `Convolution`, from torch's [outputs, inputs, side, side]."""
    own, transposed = (weight.permute(order).contiguous() for order in ((2, 3, 1, 0), (0, 2, 3, 1)))
    return [own, transposed, bias.contiguous(), torch.empty(own.shape), torch.empty(bias.shape)]


@functools.cache
def _geometry(shape: Shape, kinds: tuple[Shape, ...]) -> tuple[list[_Geometry], Shape, int]:
    """For an image [height, width, channels]: each layer's, the last map's shape, a tape's size."""
    layers, start = [], 0
    borders = [side // 2 for side, _, _ in kinds] + [0]
    for (side, stride, channels), border, next_border in zip(
        kinds, borders, borders[1:], strict=False
    ):
        inputs = _positions(shape, border)
        corners = inputs[: shape[0] : stride, : shape[1] : stride, 0]
        window = inputs[:side, :side].flatten()
        shape = *corners.shape, channels
        outputs = _positions(shape, next_border)
        places = outputs[next_border:, next_border:, 0][: shape[0], : shape[1]]
        counting = torch.arange(channels)
        rows = torch.arange(len(window)) * channels, counting * len(window)
        tables = corners, window, places, *rows, counting
        numbers = start, outputs.numel(), corners.numel(), channels, side, len(window)
        layers.append(_Geometry(numbers, tuple(table.contiguous() for table in tables)))
        start += outputs.numel()
    return layers, shape, start


def _positions(shape: Shape, border: int) -> Tensor:
    """Where each entry of a map lies, with its border."""
    padded = shape[0] + 2 * border, shape[1] + 2 * border, shape[2]
    return torch.arange(math.prod(padded)).view(padded)
