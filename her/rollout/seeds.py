"""Episode seeds. Training, tests and evaluation draw from ranges that do not overlap.

Those of one test are consecutive, so that a task can take turns by their remainders.
"""

import numpy as np

from her.core.data import Array


def training_seeds(rng: np.random.Generator, n: int) -> Array:
    return rng.integers(2**30, 2**31, size=n)


def seeds_for_test(seed: int, steps: int, n: int, draw: int = 0) -> Array:
    """A function of the run's seed and progress alone, so that tests have no state to save.

    Each `draw` gives other seeds.
    """
    return np.random.default_rng([seed, steps, draw]).integers(2**29, 2**30 - n) + np.arange(n)


def evaluation_seeds(seed: int, n: int) -> Array:
    return np.random.default_rng(seed).integers(2**20, 2**28) + np.arange(n)
