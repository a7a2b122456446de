"""Running means and deviations."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from her.core.data import Array
from her.kernels import rows
from her.kernels.library import Library
from her.system.parallel import Parallel

Moments = tuple[float, Array, Array]
"""A count, the mean, and the sum of squared differences from the mean."""


def moments(x: Array) -> Moments:
    x = np.asarray(x, np.float64)
    if not len(x):
        return 0.0, np.zeros(x.shape[1:]), np.zeros(x.shape[1:])
    mean = x.mean(axis=0)
    return float(len(x)), mean, np.square(x - mean).sum(axis=0)


def merge(first: Moments, *others: Moments) -> Moments:
    """The moments of several samples together (Chan et al. 1979), exact far from the origin too."""
    count, mean, squares = first
    for other_count, other_mean, other_squares in others:
        delta, share = other_mean - mean, other_count / max(count + other_count, 1.0)
        squares = squares + other_squares + delta**2 * count * share
        count, mean = count + other_count, mean + delta * share
    return count, mean, squares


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

    def in_numpy(self, x: Array) -> Array:
        """The same as `forward`, to the bit."""
        if self._raw_clip < math.inf:
            x = x.clip(-self._raw_clip, self._raw_clip)
        standardised = (x - self.mean.numpy()) / self.std.numpy()
        return standardised.astype(np.float32).clip(-self._clip, self._clip)

    def natively(
        self, library: Library, parts: Sequence[Array], width: int, differences: tuple[Array, Array]
    ) -> Array:
        """The same again, for columns that are `differences` of the `width` entries of `parts`."""
        moments, limits = (self.mean.data_ptr(), self.std.data_ptr()), (self._raw_clip, self._clip)
        return rows.normalise(library, parts, width, differences, moments, limits)

    def update(self, x: Array, parallel: Parallel) -> None:
        """Add every rank's rows [N, width]."""
        self.add(parallel.gather(moments(np.clip(x, -self._raw_clip, self._raw_clip))))

    def add(self, parts: list[Moments]) -> None:
        so_far = float(self.count), self.mean.numpy(), self.squares.numpy()
        count, mean, squares = merge(so_far, *parts)
        if count:
            self.count.fill_(count)
            self.mean.copy_(torch.from_numpy(mean))
            self.squares.copy_(torch.from_numpy(squares))
            self.std.copy_(torch.from_numpy(np.sqrt(squares / count).clip(min=self._min_std)))
