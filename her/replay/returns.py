"""Discounted sums of rewards."""

import numpy as np

from her.core.data import Array


def n_step_return(
    r: Array, terminated: Array, left: Array, gamma: float
) -> tuple[Array, Array, Array]:
    """Sum up to n rewards, stopping at a terminal state or at the end of the episode.

        target = sum_{k<m} gamma^k r_k + discount * Q(state m)

    `r` and `terminated` are [B, n], and `left` [B] counts the steps that the episode still has.
    Returns the sum, the discount (gamma^m, or 0 after a terminal state) and m, each [B].
    """
    k = np.arange(r.shape[1])
    alive = np.cumsum(terminated, axis=1) - terminated == 0
    counted = alive & (k < left[:, None])
    m = counted.sum(axis=1)
    discount = gamma**m * ~(terminated & counted).any(axis=1)
    return (r * counted * gamma**k).sum(axis=1), discount, m


def discounted_returns(r: Array, gamma: float) -> Array:
    """G_t = r_t + gamma * G_{t+1} for one episode's rewards [T], with G_T = 0."""
    returns, following = np.zeros(len(r)), 0.0
    for t in reversed(range(len(r))):
        returns[t] = following = r[t] + gamma * following
    return returns
