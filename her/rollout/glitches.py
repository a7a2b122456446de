"""Wild readings: an entry that leaps far beyond all usual values, and is back within a few steps.

They are replaced in whole episodes, before anything learns from those. A value that stays, such as
that of an object that has fallen, is never wild.
"""

import logging
from dataclasses import dataclass, field

import numpy as np

from her.core.data import Array, Episodes, Observation
from her.core.spec import EnvSpec

log = logging.getLogger(__name__)

WINDOW = 7  # readings. Their median outvotes three wild ones
# The leap that is wild, in spans of the widest entry. An entry that rests or only jitters, such as
# a contact force, has not shown how large it may be.
WILD, WILD_AT_REST = 50, 10_000


@dataclass
class Glitches:
    """Works on rows of readings: `o`, `g` and `ag` side by side."""

    names: list[str]
    limits: Array  # the largest leap of each entry that is believed
    _named: set[str] = field(default_factory=set)

    @classmethod
    def judged_from(cls, played: Observation, spec: EnvSpec) -> "Glitches":
        """`played` holds consecutive steps of random play."""
        layout = spec.observations
        columns = [(e, i) for e in layout.o + layout.g + layout.ag for i in range(e.width)]
        is_image = np.array([entry.is_image for entry, _ in columns])
        rows = np.hstack(played)
        spans = np.where(is_image, 0, _span(rows))
        widest = spans.max()
        jitter = np.median(np.abs(np.diff(rows, axis=0, prepend=rows[:1])), axis=0)
        moves = spans > np.maximum(5 * jitter, widest / 100)
        limits = np.where(moves, WILD, WILD_AT_REST) * widest
        if spec.ag_width:
            limits[spec.o_width :] = WILD * _span(np.vstack([played.g, played.ag])).max()
        names = [f"{entry.name}[{i}]" for entry, i in columns]
        return cls(names, np.where(is_image | (limits == 0), np.inf, limits))

    def stand_ins(self, rows: Array) -> Array:
        """For each of an episode's rows, its own index, or that of a sound row to take its place.

        The row after a wild one is replaced too, since its reward may depend on both.
        """
        index, size = np.arange(len(rows)), min(WINDOW, len(rows) - 1 + len(rows) % 2)
        if not (np.ptp(rows, axis=0) > self.limits).any() or size < 3:
            return index
        starts = (index - size // 2).clip(0, len(rows) - size)
        usual = np.median(rows[starts[:, None] + np.arange(size)], axis=1)
        wild = np.abs(rows - usual) > self.limits
        for t, column in np.argwhere(wild):
            self._name(self.names[column], rows[t, column], usual[t, column])
        replaced = wild.any(axis=1)
        replaced[1:] |= wild[:-1].any(axis=1)
        sound = index[1:][~replaced[1:]]  # the first row has no reward to lend
        if not len(sound):
            return index
        return np.where(replaced, sound[(np.searchsorted(sound, index) - 1).clip(0)], index)

    def repair(self, episodes: Episodes, last_goals: Array | None = None) -> Episodes:
        """Changes `episodes` in place. Their successes and endings stay as they were reported.

        `last_goals` came with the last observations, and episodes do not hold them.
        """
        o, ag = episodes.o, episodes.ag
        g = np.concatenate([episodes.g, episodes.g[:, :1]], axis=1)
        last_goals = episodes.last(episodes.g) if last_goals is None else last_goals
        g[np.arange(len(g)), episodes.length] = last_goals
        g = g[..., : len(self.limits) - o.shape[2] - ag.shape[2]]  # without a task's own columns
        rows = np.concatenate([o, g, ag], axis=2)
        for i in np.flatnonzero((np.ptp(rows, axis=1) > self.limits).any(axis=1)):
            length = episodes.length[i]
            source = self.stand_ins(rows[i, : length + 1])
            for states in (o, ag):
                states[i, : length + 1] = states[i, source]
            for steps in (episodes.g, episodes.r, episodes.task_r, episodes.info):
                steps[i, :length] = steps[i, source[1:] - 1]
        return episodes

    def _name(self, entry: str, value: float, usual: float) -> None:
        if entry not in self._named:
            self._named.add(entry)
            log.warning(
                f"{entry} read {value:.3g}, among readings near {usual:.3g}. Training replaces "
                "such a wild step with the last sound one. Check that sensor."
            )


def _span(rows: Array) -> Array:
    """The range of each column, without its highest and lowest tenth."""
    return np.subtract(*np.quantile(rows, [0.9, 0.1], axis=0))
