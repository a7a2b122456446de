"""Diversity via determinants (DvD), and the choice of its weight."""

import numpy as np

from her.core.data import Array, State

SPELL = 25  # iterations for which a chosen weight is used
MEMORY = 0.7  # the counts of wins and losses are multiplied by this after each spell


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
    """Thompson sampling among weights. One wins if its spell beats the best return so far.

    A weight is kept for a spell of iterations, since members need many steps to leave a local
    optimum. Old wins are discounted, or the weight that led there would be chosen for ever.
    """

    def __init__(self, arms: list[float], rng: np.random.Generator) -> None:
        self._arms, self._rng = arms, rng
        self._counts = np.zeros((len(arms), 2))  # wins and losses
        self._chosen = 0
        self._record = -np.inf
        self._spell: list[float] = []  # the best return at each of its iterations

    def choose(self, best_return: float) -> float:
        """The weight for this iteration. `best_return` is the outcome of the one before."""
        self._spell.append(best_return)
        if len(self._spell) > SPELL:
            self._counts = MEMORY * self._counts
            self._counts[self._chosen, int(max(self._spell) <= self._record)] += 1
            self._record, self._spell = max(self._record, *self._spell), [best_return]
        if len(self._spell) == 1:
            self._chosen = int(np.argmax(self._rng.beta(*(1 + self._counts.T))))
        return self._arms[self._chosen]

    def state(self) -> State:
        return {
            "counts": self._counts.copy(),
            "chosen": self._chosen,
            "record": self._record,
            "spell": list(self._spell),
        }

    def load(self, state: State) -> None:
        self._counts, self._chosen = state["counts"], state["chosen"]
        self._record, self._spell = state["record"], list(state["spell"])
