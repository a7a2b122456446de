"""Adam and Polyak averaging on one flat vector per network."""

import contextlib
import copy
import math
import sys
from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from her.core.data import State
from her.core.errors import Diverged
from her.kernels import library
from her.system.parallel import Parallel

M = TypeVar("M", bound=nn.Module)


def flatten(module: nn.Module) -> Tensor:
    """Move a module's parameters into one vector, of which they become views.

    Never call an RNN's `flatten_parameters` afterwards, though torch advises it on a GPU. It would
    move the weights out of the vector that is trained.
    """
    parameters = list(module.parameters())
    flat = nn.utils.parameters_to_vector(parameters).detach()
    nn.utils.vector_to_parameters(flat, parameters)
    return flat


@contextlib.contextmanager
def flushing_denormals() -> Iterator[None]:
    """Adam's averages decay into denormals, which are slow. Environments must still see them."""
    was_on = sys.float_info.min / 2 == 0  # torch has no way to ask
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_on)


def gradient_pieces(
    output: Tensor, parameters: Sequence[Tensor], d_output: Tensor | None = None, keep: bool = False
) -> list[Tensor]:
    """This rank's gradient, flat, and zero for frozen parameters. `keep` retains the graph."""
    free = [parameter for parameter in parameters if parameter.requires_grad]
    parts = iter(torch.autograd.grad(output, free, d_output, keep, materialize_grads=True))
    return [
        (next(parts) if p.requires_grad else torch.zeros_like(p)).reshape(-1) for p in parameters
    ]


class Optimizer:
    """Adam on gradients that are averaged over ranks. It starts from rank 0's weights.

    It calls torch's functional Adam, because the class imports the compiler, which takes a second.
    """

    def __init__(self, module: nn.Module, lr: float, parallel: Parallel) -> None:
        self.parameters = list(module.parameters())
        self._lr, self._parallel = lr, parallel
        self.flat = flatten(module)
        self.flat.copy_(torch.from_numpy(parallel.broadcast(self.flat.cpu().numpy())))
        first, second = torch.zeros_like(self.flat), torch.zeros_like(self.flat)
        self.moments = first, second, self.flat.new_zeros(())  # and the number of steps in them

    def minimize(self, loss: Tensor) -> None:
        """One step down `loss`. No gradient is computed for the weights of any other network."""
        gradient = torch.cat(gradient_pieces(loss, self.parameters))
        average(gradient, self._parallel)
        self.step(gradient)
        if not self.flat.isfinite().all():
            raise Diverged("A weight", math.nan)

    def step(self, gradient: Tensor, lr: float | None = None) -> None:
        """`gradient` must be equal on all ranks."""
        lr, (first, second, steps) = lr or self._lr, self.moments
        if library.active and self.flat.is_cpu and self.flat.dtype == gradient.dtype == torch.float:
            gradient = gradient.view_as(self.flat).contiguous()
            tensors = self.flat, gradient, first, second, steps
            library.active.adam(*map(Tensor.data_ptr, tensors), gradient.numel(), lr)
            return
        adam(
            *([self.flat], [gradient], [first], [second], [], [steps]),
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=lr,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )

    def _tensors(self) -> dict[str, Tensor]:
        return dict(zip(("w", "m", "v", "steps"), (self.flat, *self.moments), strict=True))

    def state(self) -> State:
        """The weights too."""
        return {name: tensor.cpu().numpy().copy() for name, tensor in self._tensors().items()}

    def load(self, state: State) -> None:
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.as_tensor(state[name]))


def average(gradient: Tensor, parallel: Parallel) -> None:
    """Replace `gradient` with its mean over ranks."""
    if parallel.size > 1:
        on_cpu = gradient.cpu()
        parallel.average(on_cpu.numpy())
        gradient.copy_(on_cpu)


class Target(Generic[M]):
    """A copy of `source` that follows it slowly: `net`, moved once in `every` updates."""

    def __init__(self, source: M, every: int = 1) -> None:
        self.source, self.every = source, every
        self.net = copy.deepcopy(source).requires_grad_(False)
        self.flat = flatten(self.net)
