"""The multilayer perceptron behind every network."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional


class MLP(nn.Module):
    """Linear layers of the given sizes, with an activation after all but the last."""

    def __init__(
        self, sizes: Sequence[int], layer_norm: bool = False, activation: str = "relu"
    ) -> None:
        super().__init__()
        self.sizes = list(sizes)
        self.description = {"sizes": self.sizes, "layer_norm": layer_norm, "activation": activation}
        self.layers = nn.ModuleList(map(nn.Linear, sizes, sizes[1:]))
        self.norms = nn.ModuleList(map(nn.LayerNorm, sizes[1:-1] if layer_norm else []))
        self._activate = {"relu": Tensor.relu_, "tanh": Tensor.tanh_}[activation]
        # At these sizes, calling each layer as a module costs as much as a small product does.
        self._linear = [tuple(layer.parameters()) for layer in self.layers]
        self._norm = [dict(norm.named_parameters()) for norm in self.norms]

    def forward(self, x: Tensor) -> Tensor:
        for i, (weight, bias) in enumerate(self._linear[:-1]):
            x = functional.linear(x, weight, bias)
            if self._norm:
                x = functional.layer_norm(
                    x, bias.shape, self._norm[i]["weight"], self._norm[i]["bias"]
                )
            x = self._activate(x)
        return functional.linear(x, *self._linear[-1])
