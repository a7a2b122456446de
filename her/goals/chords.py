"""Episodes as chains of straight pieces, and where such pieces cross."""

import numpy as np

from her.core.data import Array

TINY = 1e-6  # as a share of a chord


def corners(path: Array, spacing: float) -> Array:
    """Points of `path` [T, D] about `spacing` apart along it, with its first and its last."""
    travelled = np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1))
    passes = np.diff(travelled // spacing, prepend=0) > 0
    passes[-1:] = True
    return path[np.append(True, passes)]


def crossings(chords: Array, gates: Array, gap: float) -> tuple[Array, Array]:
    """Which `gates` [M, 2, D] the chain `chords` [N, 2, D] crosses, in order, and where.

    The place is the chord's number plus the share of it that lies before the crossing. In more than
    two dimensions, a chord may pass over or under a gate by `gap`.
    """
    reach = (lengths(chords)[:, None] + lengths(gates)) / 2 + gap
    chord, gate = np.nonzero(distances(chords.mean(axis=1), gates.mean(axis=1)) <= reach)
    a, b = (x[:, 1] - x[:, 0] for x in (chords[chord], gates[gate]))
    offset = gates[gate, 0] - chords[chord, 0]
    aa, bb, ab, ao, bo = (
        np.sum(x * y, axis=1) for x, y in ((a, a), (b, b), (a, b), (a, offset), (b, offset))
    )
    # The lines come closest at the shares s of the chord and t of the gate.
    determinant = aa * bb - ab**2
    parallel = determinant <= TINY * aa * bb
    with np.errstate(divide="ignore", invalid="ignore"):
        s = np.where(parallel, np.clip((ao + ab / 2) / aa, 0, 1), (bb * ao - ab * bo) / determinant)
        t = (s * ab - bo) / bb
        sine = np.sqrt(np.maximum(determinant, 0) / (aa * bb))
    miss = np.linalg.norm(offset + t[:, None] * b - s[:, None] * a, axis=1)
    within = np.maximum(np.abs(s - 0.5), np.abs(t - 0.5)) <= 0.5 + TINY
    crosses = within & (miss <= gap * (sine + TINY))
    places = (chord + s.clip(0, 1))[crosses]
    order = np.argsort(places, kind="stable")
    return gate[crosses][order], places[order]


def lengths(chords: Array) -> Array:
    return np.linalg.norm(chords[:, 1] - chords[:, 0], axis=1)


def distances(a: Array, b: Array) -> Array:
    """[len(a), len(b)]"""
    return np.sqrt(sum((a[:, None, i] - b[:, i]) ** 2 for i in range(a.shape[1])))
