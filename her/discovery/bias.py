"""Whether a transform adds a steady error, as a mirror across a wind does.

Noise raises a model's usual error, and can hide a bias in it. A linear fit averages the noise out.
"""

import numpy as np

from her.core.data import Array

GROUPS = 10  # of windows. Leaving each out in turn shows how uncertain the fit is (a jackknife)
RIDGE = 1e-3


class LinearFit:
    """Of standardised outputs `y` to some `columns` of standardised inputs `x`."""

    def __init__(self, x: Array, y: Array, columns: Array, window: Array) -> None:
        self._columns, x = columns, _with_ones(x[:, columns])
        groups = [window % GROUPS == group for group in range(GROUPS)]
        squares = np.array([x[rows].T @ x[rows] for rows in groups])
        products = np.array([x[rows].T @ y[rows] for rows in groups])
        ridge = RIDGE * len(x) * np.eye(x.shape[1])
        self._weights = np.linalg.solve(
            squares.sum(axis=0) - squares + ridge, products.sum(axis=0) - products
        )

    def __call__(self, x: Array) -> Array:
        """[GROUPS, N, outputs]: the predictions of each fit."""
        return _with_ones(x[:, self._columns]) @ self._weights


def certain_square(differences: Array) -> Array:
    """[outputs]: the mean square of the fits' mean, less that of three standard errors."""
    variance = (GROUPS - 1) * differences.var(axis=0).mean(axis=0)
    return (differences.mean(axis=0) ** 2).mean(axis=0) - 9 * variance


def _with_ones(x: Array) -> Array:
    return np.column_stack([np.ones(len(x)), x])
