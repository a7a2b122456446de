"""The multilayer perceptron behind every network."""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from her.core.data import Array
from her.kernels import library
from her.kernels.mlp import ACTIVATIONS as NATIVE_ACTIVATIONS
from her.kernels.mlp import Shape, forward_array, fused_mlp

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": Tensor.relu_,
    "tanh": Tensor.tanh_,
    "elu": functional.elu,
    "silu": functional.silu,
    "gelu": functional.gelu,
}


class MLP(nn.Module):
    """Linear layers of the given sizes, with an activation after all but the last.

    During a run on native kernels, the whole of it is one operation for autograd.
    """

    def __init__(
        self, sizes: Sequence[int], layer_norm: bool = False, activation: str = "relu"
    ) -> None:
        nn.Module.__init__(self)
        self.sizes = list(sizes)
        self.layers = nn.ModuleList(map(nn.Linear, sizes, sizes[1:]))
        self.norms = nn.ModuleList(map(nn.LayerNorm, sizes[1:-1] if layer_norm else []))
        self._activate = ACTIVATIONS[activation]
        native = activation in NATIVE_ACTIVATIONS
        self.native_shape = Shape(sizes, layer_norm, activation) if native else None
        self._shapes = [parameter.shape for parameter in self.parameters()]

    def forward(self, x: Tensor, *more: Tensor) -> Tensor:
        """Several inputs are joined, row by row."""
        x = torch.cat([x, *more], dim=-1) if more else x
        parameters = self.plain_parameters()
        if parameters is None:
            return self._by_modules(x)
        if library.active and self.native_shape and self._suits_kernels(x, parameters):
            return fused_mlp(library.active, self.native_shape, self._in_torch, x, parameters)
        return self._in_torch(x, parameters)

    def of_array(self, x: Array) -> Array:
        """Without gradients. On the kernels, this spares torch's cost per call."""
        parameters, shape = self.plain_parameters(), self.native_shape
        fits = x.dtype == np.float32 and x.shape[1:] == (self.sizes[0],)
        if library.active and shape and parameters and fits and _are_native(parameters):
            return forward_array(library.active, shape, x, parameters)
        with torch.no_grad():
            return MLP.forward(self, torch.from_numpy(x).to(next(self.parameters()))).cpu().numpy()

    def plain_parameters(self) -> list[Tensor] | None:
        """None if a layer has been changed, as by a hook or a spectral norm, and must be called.

        Otherwise that is avoided: at these sizes, calling a module costs as much as its product.
        """
        found = []
        for kind, modules in ((nn.Linear, self.layers), (nn.LayerNorm, self.norms)):
            for module in modules:
                if not is_plain(module, kind) or vars(module).get("eps", 1e-5) != 1e-5:
                    return None
                found += [module._parameters.get("weight"), module._parameters.get("bias")]
        shapes = [getattr(parameter, "shape", None) for parameter in found]
        return cast(list[Tensor], found) if shapes == self._shapes else None

    def _by_modules(self, x: Tensor) -> Tensor:
        for i, layer in enumerate(self.layers[:-1]):
            x = layer(x)
            x = self._activate((self.norms[i](x) if self.norms else x).clone())
        return self.layers[-1](x)

    def _in_torch(self, x: Tensor, parameters: Sequence[Tensor]) -> Tensor:
        pairs = list(zip(parameters[::2], parameters[1::2], strict=True))
        depth = len(self.sizes) - 1
        linear, norms = pairs[:depth], pairs[depth:]
        for i, (weight, bias) in enumerate(linear[:-1]):
            x = functional.linear(x, weight, bias)
            if norms:
                x = functional.layer_norm(x, bias.shape, *norms[i])
            x = self._activate(x)
        return functional.linear(x, *linear[-1])

    def _suits_kernels(self, x: Tensor, parameters: list[Tensor]) -> bool:
        """Torch computes anything else, or says what is wrong with it."""
        return (
            x.shape[1:] == (self.sizes[0],)
            and _are_native([x, *parameters])
            and not (torch.compiler.is_compiling() or torch._C._is_tracing())
            and not torch._C._are_functorch_transforms_active()  # such as vmap and jacrev
        )


def is_plain(module: nn.Module, kind: type[nn.Module]) -> bool:
    """Whether it is of that very class and has no hooks, so that other code may stand in for it."""
    hooked = module._forward_hooks or module._forward_pre_hooks or module._backward_hooks
    return type(module) is kind and not hooked


def _are_native(tensors: Sequence[Tensor]) -> bool:
    return all(tensor.dtype is torch.float32 and tensor.is_cpu for tensor in tensors)
