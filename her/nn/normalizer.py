"""Running means and deviations."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from her.core import Array
from her.parallel import Parallel

Moments = tuple[float, Array, Array]
"""A count, the mean, and the sum of squared differences from the mean."""


def moments(x: Array) -> Moments:
    x = np.asarray(x, np.float64)
    if not len(x):
        return 0.0, np.zeros(x.shape[1:]), np.zeros(x.shape[1:])
    mean = x.mean(axis=0)
    return float(len(x)), mean, np.square(x - mean).sum(axis=0)


def merge(a: Moments, b: Moments) -> Moments:
    """The moments of two samples together (Chan et al. 1979), exact far from the origin too."""
    count = a[0] + b[0]
    delta, share = b[1] - a[1], b[0] / max(count, 1.0)
    return count, a[1] + delta * share, a[2] + b[2] + delta**2 * a[0] * share


class Normalizer(nn.Module):
    """Clips to `raw_clip`, standardises, and clips to `clip`. The statistics are float64."""

    count: Tensor
    mean: Tensor
    squares: Tensor
    std: Tensor

    def __init__(
        self, width: int, min_std: float = 0.01, clip: float = 5.0, raw_clip: float | None = None
    ) -> None:
        super().__init__()
        self._min_std, self._clip, self._raw_clip = min_std, clip, raw_clip or math.inf
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(width, dtype=torch.float64))
        self.register_buffer("squares", torch.zeros(width, dtype=torch.float64))
        self.register_buffer("std", torch.ones(width, dtype=torch.float64))

    def forward(self, x: Tensor) -> Tensor:
        if self._raw_clip < math.inf:
            x = x.clamp(-self._raw_clip, self._raw_clip)
        return (x - self.mean).div_(self.std).float().clamp_(-self._clip, self._clip)

    def update(self, x: Array, parallel: Parallel) -> None:
        """Add every rank's rows [N, width]."""
        self.add(parallel.gather(moments(np.clip(x, -self._raw_clip, self._raw_clip))))

    def add(self, parts: list[Moments]) -> None:
        total: Moments = float(self.count), self.mean.numpy(), self.squares.numpy()
        for part in parts:
            total = merge(total, part)
        count, mean, squares = total
        if count:
            self.count.fill_(count)
            self.mean.copy_(torch.from_numpy(mean))
            self.squares.copy_(torch.from_numpy(squares))
            self.std.copy_(torch.from_numpy(np.sqrt(squares / count).clip(min=self._min_std)))
