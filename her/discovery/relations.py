"""Whether a transform keeps states among those that can occur.

Some entries follow from others: an arm's tip from its joints, or a difference from its terms. A
transform that breaks such a relation makes states that the environment never shows.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from her.core.data import Array
from her.discovery.steps import Steps
from her.replay.symmetry import Transform

MAX_ROWS, MAX_SOURCES = 3000, 8
TIGHT = 0.2  # a relation's usual error is below this share of its entry's deviation
BROKEN = 3  # times a relation's usual error
SLACK = 0.03  # further error that is allowed, as a share of the entry's deviation


@dataclass(frozen=True)
class Relation:
    """In standardised states, `entry` is a polynomial in the entries `sources`."""

    entry: int
    sources: list[int]
    degree: int
    weights: Array

    def error(self, z: Array) -> float:
        """The error that three quarters of the states stay within."""
        predicted = _terms(z[:, self.sources], self.degree) @ self.weights
        return float(np.quantile(np.abs(z[:, self.entry] - predicted), 0.75))


class Relations:
    def __init__(self, steps: Steps, rng: np.random.Generator) -> None:
        rows = rng.permutation(len(steps))[:MAX_ROWS]
        states, is_held = steps.after[rows], steps.window[rows] % 3 == 0
        self._mean, self._std = states.mean(axis=0), states.std(axis=0).clip(min=1e-12)
        self._held = states[is_held]
        fitted, held = self._standard(states[~is_held]), self._standard(self._held)
        covariance = fitted.T @ fitted / len(fitted)
        # An entry that mostly has one value would seem to follow from anything.
        low, high = np.quantile(states, [0.2, 0.8], axis=0)
        free = np.flatnonzero(high - low > np.maximum(steps.least_move, self._std / 2)).tolist()
        self._errors: list[tuple[Relation, float]] = []
        for entry in free[::-1]:
            sources = _sources(covariance, entry, [other for other in free if other != entry])
            fits = [_fit(fitted, entry, sources, degree) for degree in (1, 2)]
            relation = min(fits, key=lambda fit: fit.degree * (fit.error(held) + SLACK / 10))
            if (error := relation.error(held)) < TIGHT:
                self._errors.append((relation, error))
                free.remove(entry)  # or a copy of an entry would hide what both follow from

    def broken_by(self, transform: Transform) -> Relation | None:
        z = self._standard(transform.part(0, len(self._mean))(self._held))
        broken = (r for r, usual in self._errors if r.error(z) > BROKEN * usual + SLACK)
        return next(broken, None)

    def _standard(self, states: Array) -> Array:
        return (states - self._mean) / self._std


def _sources(covariance: Array, entry: int, candidates: list[int]) -> list[int]:
    """The candidates that best explain an entry, by forward selection."""
    left, chosen = covariance.copy(), list[int]()
    while candidates and len(chosen) < MAX_SOURCES and left[entry, entry] > 1e-8:
        gains = left[entry, candidates] ** 2 / left[candidates, candidates].clip(min=1e-8)
        if gains.max() < 0.02 * left[entry, entry]:
            break
        chosen.append(best := candidates[gains.argmax()])
        left -= np.outer(left[best], left[best]) / left[best, best]
    return sorted(chosen)


def _fit(z: Array, entry: int, sources: list[int], degree: int) -> Relation:
    weights = np.linalg.lstsq(_terms(z[:, sources], degree), z[:, entry], rcond=1e-4)[0]
    return Relation(entry, sources, degree, weights)


def _terms(x: Array, degree: int) -> Array:
    """All products of up to `degree` columns."""
    x = np.column_stack([np.ones(len(x)), x])
    factors = list(itertools.combinations_with_replacement(range(x.shape[1]), degree))
    return x[:, factors].prod(axis=2)
