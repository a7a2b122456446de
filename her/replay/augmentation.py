"""Mirroring and shifting sampled transitions by the symmetries of their task."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from her.core.data import Array, Batch
from her.kernels import library, rows
from her.replay.symmetry import Symmetry, Transform, Translation

FIELDS = {"o": 0, "o2": 0, "g": 1, "ag": 1, "ag2": 1, "u": 2}  # an observation, a goal or an action


class Augmentation:
    """Applies each mirror in turn to each transition with probability one half. Then each
    translation shifts each transition by a distance of its own.
    """

    def __init__(self, symmetries: Sequence[Symmetry | Translation], widths: Sequence[int]) -> None:
        """`widths` are those of an observation, a goal and an action."""
        self._mirrors = [entry for entry in symmetries if isinstance(entry, Symmetry)]
        self._shifts = [entry for entry in symmetries if isinstance(entry, Translation)]
        self._of_transition = _SideBySide(self._mirrors, self._shifts, widths, [*FIELDS.values()])
        self._of_past = _SideBySide(self._mirrors, self._shifts, widths, [0, 1, 2])

    def __call__(self, batch: Batch, rng: np.random.Generator) -> Batch:
        if not (self._mirrors or self._shifts):
            return batch
        mirrored = rng.random((len(self._mirrors), len(batch))) < 0.5
        limits = np.array([shift.most for shift in self._shifts])[:, None]
        distances = limits * rng.uniform(-1, 1, (len(limits), len(batch)))
        parts = [getattr(batch, name) for name in FIELDS]
        # Columns that a task has added to the goal stay as they are.
        g, added = np.hsplit(batch.g, [batch.ag.shape[1]])
        wide = self._of_transition([*parts[:2], g, *parts[3:]], mirrored, distances)
        changed = dict(zip(FIELDS, np.hsplit(wide, self._of_transition.ends[:-1]), strict=True))
        if added.size:
            changed["g"] = np.hstack([changed["g"], added])
        if batch.past.size:
            decisions = batch.past.reshape(-1, batch.past.shape[-1])
            drawn = (x.repeat(len(decisions) // len(batch), axis=1) for x in (mirrored, distances))
            changed["past"] = self._of_past([decisions], *drawn).reshape(batch.past.shape)
        return replace(batch, **changed)


class _SideBySide:
    """The symmetries of several vectors as those of one, since NumPy is slow on narrow arrays."""

    def __init__(
        self,
        mirrors: Sequence[Symmetry],
        shifts: Sequence[Translation],
        widths: Sequence[int],
        kinds: Sequence[int],
    ) -> None:
        self.ends = np.cumsum([widths[kind] for kind in kinds])
        each = [(mirror.observation, mirror.goal, mirror.action) for mirror in mirrors]
        self._mirrors = [Transform.side_by_side(*(parts[i] for i in kinds)) for parts in each]
        self._tables = (
            np.array([mirror.order for mirror in self._mirrors], np.int64),
            np.array([mirror.scale for mirror in self._mirrors], np.float64),
            np.array([mirror.offset for mirror in self._mirrors], np.float64),
        )
        self._rates = np.zeros((len(shifts), self.ends[-1]))
        for row, shift in zip(self._rates, shifts, strict=True):
            rates = *shift.rates(widths[0], widths[1]), np.zeros(widths[2])
            row[:] = np.concatenate([rates[kind] for kind in kinds])

    def __call__(self, parts: Sequence[Array], mirrored: Array, distances: Array) -> Array:
        """`mirrored` is [mirrors, N], and `distances` [translations, N]."""
        if library.active:
            drawn = mirrored, self._rates, distances
            return rows.transform(library.active, parts, self._tables, *drawn)
        wide = np.concatenate(parts, axis=1, dtype=np.float64)
        for mirror, chosen in zip(self._mirrors, mirrored, strict=True):
            wide[chosen] = mirror(wide[chosen])
        return wide + distances.T @ self._rates
