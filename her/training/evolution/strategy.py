"""The gradient estimate of evolution strategies (Salimans et al. 2017)."""

import numpy as np

from her.core.data import Array

TABLE_SIZE = 2**22


def noise_table(seed: int, width: int) -> Array:
    """Standard normal numbers. A perturbation is `width` of them in a row, known by its start."""
    return np.random.default_rng(seed).standard_normal(TABLE_SIZE + width, dtype=np.float32)


def mirrored(table: Array, weights: Array, starts: Array, sigma: float) -> Array:
    """theta + sigma * eps and theta - sigma * eps, as [pairs, 2, width]."""
    eps = noise(table, starts, weights.shape[-1])
    return np.stack([weights + sigma * eps, weights - sigma * eps], axis=1)


def noise(table: Array, starts: Array, width: int) -> Array:
    return np.lib.stride_tricks.sliding_window_view(table, width)[starts]


def standardised(x: Array) -> Array:
    return (x - x.mean()) / (x.std() or 1.0)


def gradient(scores: Array, eps: Array, sigma: float) -> Array:
    """mean over pairs of (F+ - F-) * eps / (2 sigma), for scores [pairs, 2], eps [pairs, width]."""
    return ((scores[:, :1] - scores[:, 1:]) * eps).mean(axis=0) / (2 * sigma)
