"""Distances between entries of a flat observation, and how well they explain what happened.

A candidate is a list of (achieved, desired) columns. In an offset, the desired column is the last
one, which is always zero.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from her.core.data import Array
from her.probe.flat_play import FlatPlay

Pairs = tuple[tuple[int, int], ...]

ZERO = -1
USUAL_WIDTH, MAX_WIDTH = 3, 8  # of a goal. A wider than usual one must vary in all its entries
MAX_ROWS, MAX_HITS, AT_ONCE = 600, 30, 512
BEAM = 8


@dataclass(frozen=True)
class Evidence:
    """Something that the distance to the goal should explain, at some `rows` of the play."""

    name: str
    rows: Array
    misfit: Callable[[Array], Array]  # from distances [rows, candidates]: 0 at best, and up to 1
    resolution: float  # misfits that differ by less are equally good


def offsets(play: FlatPlay, pairs: Pairs, rows: Array | slice = slice(None)) -> Array:
    """[rows, pairs]: what each step achieved, less the goal that it pursued."""
    achieved, desired = np.transpose(pairs)
    seen = play.judged[rows]
    return seen[:, achieved] - seen[:, desired]


def of_number(play: FlatPlay, name: str, other_term: Pairs = ()) -> Evidence:
    """The share of the distance's variance that a smooth function of a number leaves unexplained.

    The number may also hold a cost of actions, and a multiple of the distance `other_term`.
    """
    rows = _thinned(play.misses, MAX_ROWS)
    values, u = play.numbers[name][rows], play.u[rows]
    ranks = np.unique(values, return_inverse=True)[1]
    known = [np.ones(len(rows))]
    known += [np.linalg.norm(offsets(play, other_term, rows), axis=1)] if other_term else []
    scaled = ((x - x.mean()) / (x.std() or 1) for x in (values, ranks))
    powers = [x**power for x in scaled for power in (1, 2, 3)]
    without, within = residual(known), residual(known + powers + _costs(u))

    def misfit(distances: Array) -> Array:
        total, left = (np.square(f(distances)).sum(axis=0) for f in (without, within))
        varies = total > 1e-6 * np.square(distances).sum(axis=0)
        return np.where(varies, left / total.clip(min=1e-300), 1.0)

    return Evidence(name, rows, misfit, resolution=1e-20)


def two_terms(play: FlatPlay, evidence: Evidence) -> list[Pairs]:
    """The two distances whose weighted sum is most like a number, if no single one explains it.

    Once the number is regressed out of both, their residuals are opposed.
    """
    candidates = neighbouring(play, as_offsets=True)
    for k in range(2, USUAL_WIDTH + 1):
        both = itertools.combinations(runs(play.current, k), 2)
        candidates += [tuple(zip(a, b, strict=True)) for a, b in both if a[-1] < b[0]]
    rows, misfit = evidence.rows, misfits(play, candidates, evidence)
    likely = [candidates[i] for i in misfit.argsort()[:AT_ONCE] if misfit[i] < 1]
    if len(likely) < 2 or misfit.min() < 1e-6:
        return []
    distances = np.column_stack([np.linalg.norm(offsets(play, x, rows), axis=1) for x in likely])
    known = [np.ones(len(rows)), play.numbers[evidence.name][rows], *_costs(play.u[rows])]
    correlations = np.corrcoef(residual(known)(distances).T)
    i, j = np.unravel_index(correlations.argmin(), correlations.shape)
    return [likely[i], likely[j]] if correlations[i, j] < -0.95 else []


def _costs(u: Array) -> list[Array]:
    return [np.square(u).sum(axis=1), np.linalg.norm(u, axis=1)]


def of_success(play: FlatPlay) -> Evidence:
    """The share of failing steps that are nearer than a first success, on average."""
    hits, misses = _thinned(play.hits, MAX_HITS), _thinned(play.misses, 2 * MAX_ROWS)

    def misfit(distances: Array) -> Array:
        won, lost = distances[: len(hits)], distances[len(hits) :]
        return np.mean([(lost <= hit).mean(axis=0) for hit in won], axis=0)

    name = "success" if play.has_flag else "the sparse reward"
    return Evidence(name, np.concatenate([hits, misses]), misfit, resolution=5e-4)


def residual(columns: list[Array]) -> Callable[[Array], Array]:
    """What is left of each column of its argument after a linear regression on `columns`."""
    basis, sizes, _ = np.linalg.svd(np.column_stack(columns), full_matrices=False)
    basis = basis[:, sizes > 1e-10 * sizes[0]]
    return lambda x: x - basis @ (basis.T @ x)


def neighbouring(play: FlatPlay, as_offsets: bool) -> list[Pairs]:
    """Every run of entries as an offset, or paired with every run of entries that are at rest."""
    varies = np.ptp(play.starts, axis=0) > 0
    may_be_goal = play.resting & (play.current | ~play.after.any(axis=0))
    may_be_goal[ZERO] = False
    if as_offsets:
        widths = range(2, USUAL_WIDTH + 1)
        return [tuple((i, ZERO) for i in run) for k in widths for run in runs(play.current, k)]
    return [
        tuple(zip(achieved, desired, strict=True))
        for k in range(1, MAX_WIDTH + 1)
        for desired in runs(may_be_goal & (varies | (k <= USUAL_WIDTH)), k)
        if play.current[list(desired)].any()
        for achieved in runs(play.current, k)
        if not set(achieved) & set(desired)
    ]


def scattered(play: FlatPlay, evidence: Evidence) -> list[Pairs]:
    """For entries in any order: a beam search, which adds one pair at a time."""
    singles = [pairs for pairs in neighbouring(play, as_offsets=False) if len(pairs) == 1]
    found, beam = list[Pairs](), list[Pairs]([()])
    for _ in range(USUAL_WIDTH):
        longer = {
            tuple(sorted(pairs + one))
            for pairs, one in itertools.product(beam, singles)
            if not set(one[0]).intersection(itertools.chain(*pairs))
        }
        options = sorted(longer)
        beam = [options[i] for i in misfits(play, options, evidence).argsort()[:BEAM]]
        found += beam
    return found


def best(play: FlatPlay, candidates: list[Pairs], evidence: Evidence) -> tuple[Pairs, float]:
    """Of the candidates that fit about as well as the best, the one with the fewest entries."""
    if not candidates:
        return (), 1.0
    misfit = misfits(play, candidates, evidence)
    close = np.flatnonzero(misfit <= 1.5 * misfit.min() + evidence.resolution)
    chosen = min(close, key=lambda i: (len(candidates[i]), max(misfit[i], 1e-20)))
    return candidates[chosen], float(misfit[chosen])


def misfits(play: FlatPlay, candidates: list[Pairs], evidence: Evidence) -> Array:
    seen, found = play.judged[evidence.rows], [np.zeros(0)]
    for _, group in itertools.groupby(candidates, key=len):
        alike = np.array(list(group))
        for part in np.split(alike, range(AT_ONCE, len(alike), AT_ONCE)):
            differences = seen[:, part[..., 0]] - seen[:, part[..., 1]]
            found.append(evidence.misfit(np.linalg.norm(differences, axis=2)))
    return np.concatenate(found)


def runs(allowed: Array, width: int) -> Iterator[tuple[int, ...]]:
    """Of `width` neighbouring entries, all of which are allowed."""
    for start in range(len(allowed) - width + 1):
        if allowed[start : start + width].all():
            yield tuple(range(start, start + width))


def _thinned(rows: Array, limit: int) -> Array:
    return rows[np.linspace(0, len(rows) - 1, min(limit, len(rows))).astype(int)]
