"""The native MLP as a function for autograd."""

import array
import ctypes
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from her.core.data import Array
from her.kernels.library import Library

ACTIVATIONS = ("relu", "tanh", "elu")  # in the order of kernels.h
Reference = Callable[[Tensor, Sequence[Tensor]], Tensor]
"""The same MLP in torch, as a function of its input and its parameters."""


class NativeMLP(ctypes.Structure):
    """The `MLP` of kernels.h."""

    _fields_ = (
        *((name, ctypes.c_int) for name in ("depth", "layer_norm", "activation")),
        ("sizes", ctypes.c_void_p),
        ("parameters", ctypes.c_void_p),
        ("gradient", ctypes.c_void_p),
    )


class Shape:
    """An MLP's sizes, and where each of its parameters lies in a flat vector."""

    def __init__(self, sizes: Sequence[int], layer_norm: bool, activation: str) -> None:
        self.sizes = list(sizes)
        self._kind = len(sizes) - 1, layer_norm, ACTIVATIONS.index(activation)
        self._sizes = array.array("i", sizes)
        self.shapes = [s for i, o in itertools.pairwise(sizes) for s in ((o, i), (o,))]
        self.shapes += [(width,) for width in sizes[1:-1] for _ in range(2 * layer_norm)]
        self.lengths = [math.prod(shape) for shape in self.shapes]
        self._offsets = [4 * n for n in itertools.accumulate(self.lengths[:-1], initial=0)]

    def native(self, parameters: Tensor, gradient: Tensor | None = None) -> NativeMLP:
        """Each tensor starts where a flat vector does. The caller keeps them alive."""
        address = None if gradient is None else gradient.data_ptr()
        return NativeMLP(*self._kind, self._sizes.buffer_info()[0], parameters.data_ptr(), address)

    def flat(self, parameters: Sequence[Tensor]) -> Tensor:
        """A tensor that starts the flat vector. An optimiser's parameters form one already."""
        start = parameters[0].data_ptr()
        if [address - start for address in map(Tensor.data_ptr, parameters)] == self._offsets:
            return parameters[0]
        return torch.cat([parameter.detach().reshape(-1) for parameter in parameters])

    def pieces(self, flat: Tensor) -> list[Tensor]:
        parts = zip(flat.split_with_sizes(self.lengths), self.shapes, strict=True)
        return [part.view(shape) if len(shape) > 1 else part for part, shape in parts]


def fused_mlp(
    library: Library, shape: Shape, reference: Reference, x: Tensor, parameters: Sequence[Tensor]
) -> Tensor:
    """`x` is [rows, inputs]. It and the parameters are float32, on the CPU."""
    if torch.is_grad_enabled():
        return _Fused.apply(library, shape, reference, x, *parameters)
    return _forward(library, shape, x, shape.flat(parameters), keep=False)[0]


def forward_array(library: Library, shape: Shape, x: Array, parameters: Sequence[Tensor]) -> Array:
    """As `fused_mlp`, for a float32 array and without gradients."""
    x, flat = np.ascontiguousarray(x), shape.flat(parameters)
    y, net = np.empty((len(x), shape.sizes[-1]), np.float32), ctypes.byref(shape.native(flat))
    tape = library.features(library.tape_length(net))
    library.forward(net, len(x), x.ctypes.data, y.ctypes.data, tape.data_ptr(), False)
    return y


def _forward(
    library: Library, shape: Shape, x: Tensor, flat: Tensor, keep: bool
) -> tuple[Tensor, Tensor]:
    """The output, and the tapes that a backward pass needs if they are kept."""
    x, rows, net = x.contiguous(), x.shape[0], ctypes.byref(shape.native(flat))
    blocks = math.ceil(rows / library.block) if keep else 1
    y, tapes = (
        x.new_empty(rows, shape.sizes[-1]),
        library.features(blocks * library.tape_length(net)),
    )
    library.forward(net, rows, x.data_ptr(), y.data_ptr(), tapes.data_ptr(), keep)
    return y, tapes


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        library: Library,
        shape: Shape,
        reference: Reference,
        x: Tensor,
        *parameters: Tensor,
    ) -> Tensor:
        ctx.library, ctx.shape, ctx.reference = library, shape, reference
        y, tapes = _forward(library, shape, x, shape.flat(parameters), keep=True)
        ctx.save_for_backward(tapes, x, *parameters)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        library, shape, needed = ctx.library, ctx.shape, ctx.needs_input_grad[3:]
        tapes, x, *parameters = ctx.saved_tensors
        # Torch takes over if the gradient will itself be differentiated, or is one of a batch.
        if torch.is_grad_enabled() or not torch._C._has_storage(dy):
            inputs = list(itertools.compress([x, *parameters], needed))
            with torch.enable_grad():
                y = ctx.reference(x, parameters)
            found = iter(torch.autograd.grad(y, inputs, dy, create_graph=torch.is_grad_enabled()))
            return None, None, None, *(next(found) if wanted else None for wanted in needed)
        dy, flat = dy.contiguous(), shape.flat(parameters)
        dx = x.new_empty(x.shape) if needed[0] else None
        gradient = x.new_zeros(sum(shape.lengths)) if any(needed[1:]) else None
        net = ctypes.byref(shape.native(flat, gradient))
        scratch = library.features(2 * max(shape.sizes))
        arrays = (None if a is None else a.data_ptr() for a in (dy, dx, tapes, scratch))
        library.backward(net, x.shape[0], *arrays)
        pieces = [None] * len(parameters) if gradient is None else shape.pieces(gradient)
        return None, None, None, dx, *pieces
