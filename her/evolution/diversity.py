"""Diversity via determinants (DvD), and the choice of its weight."""

import numpy as np

from her.core import Array, State

RECENT = 10  # iterations that a win has to beat
MEMORY = 0.9  # how much of its record a weight keeps per iteration


def determinant(embeddings: Array, length_scale: float) -> Array:
    """det K for populations [..., M, E], with K_ij = exp(-mean((e_i - e_j)^2) / (2 l^2)).

    It is 0 if two members behave alike, and nears 1 as all grow far apart.
    """
    squared = np.square(embeddings[..., :, None, :] - embeddings[..., None, :, :]).mean(axis=-1)
    return np.linalg.det(np.exp(-squared.astype(np.float64) / (2 * length_scale**2)))


def with_each(embeddings: Array, member: int, candidates: Array, length_scale: float) -> Array:
    """The population's determinant with each of `candidates` [N, E] in the place of `member`."""
    populations = np.repeat(embeddings[None], len(candidates), axis=0)
    populations[:, member] = candidates
    return determinant(populations, length_scale)


class Bandit:
    """Thompson sampling among weights. One wins if its use beats the recent best return.

    Records fade, because what helps changes: without that, the weight that won on the way into a
    dead end would be chosen there for ever.
    """

    def __init__(self, arms: list[float], rng: np.random.Generator) -> None:
        self._arms, self._rng = arms, rng
        self._counts = np.zeros((len(arms), 2))  # wins and losses
        self._chosen = 0
        self._recent: list[float] = []

    def choose(self, best_return: float) -> float:
        """Credit the last choice with `best_return`, and make the next."""
        if self._recent:
            self._counts = MEMORY * self._counts
            self._counts[self._chosen, int(best_return <= max(self._recent))] += 1
        self._recent = [*self._recent, best_return][-RECENT:]
        self._chosen = int(np.argmax(self._rng.beta(*(1 + self._counts.T))))
        return self._arms[self._chosen]

    def state(self) -> State:
        return {"counts": self._counts.copy(), "chosen": self._chosen, "recent": self._recent}

    def load(self, state: State) -> None:
        self._counts, self._chosen, self._recent = state["counts"], state["chosen"], state["recent"]
