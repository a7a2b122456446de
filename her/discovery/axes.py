"""Which entries move along the axis of which action, and where their centres lie.

A mirror that negated one of two signals and kept the other would change the sign of their
correlation. So signals that correlate must be mirrored together.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from her.core.data import Array
from her.discovery.movement import follows
from her.discovery.steps import Steps

WEAK_LINK, STRONG_LINK = 2.5, 3.5  # in standard errors
MIN_CORRELATION = 0.35
DRIVEN = 0.6  # an action drives an entry if its correlation with the entry's change is higher
GAIN, JOINED = 1.25, 5  # see `contacts`: factors of the earlier speed, and of the median step
SLOPES = np.array([0.0, 1.0, -1.0])  # of an offset, of a position, and of one with the other sign
MIN_WINDOWS = 4  # an entry that moves in fewer windows is linked only by exact relations


@dataclass(frozen=True)
class Axis:
    """When the goal entry `anchor` is at p, the `entries` centre on `base + slope * p`."""

    action: int
    entries: Array
    anchor: int
    base: Array
    slope: Array
    slope_is_sure: bool

    def centre(self, plane: float) -> Array:
        return self.base + self.slope * plane


def find_axes(steps: Steps, owners: Array) -> list[Axis]:
    """One for each action that moves the achieved goal. `owners` are from `find_owners`."""
    axes = []
    for action in range(steps.u.shape[1]):
        entries = np.flatnonzero(owners == action)
        anchors = [int(i) for i in steps.goal_entries if i in entries and steps.moves[:, i].any()]
        if anchors:
            axes.append(_centred(steps, action, entries, anchors))
    return axes


def onsets(steps: Steps, entry: int) -> Array:
    """The first three steps of each movement of an entry, and three in every 12 after them.

    An object lies still in most steps, and shows what pushed it only as it starts to move.
    """
    moves, index = steps.moves[:, entry], np.arange(len(steps))
    goes_on = np.roll(moves, 1) & (np.roll(steps.window, 1) == steps.window)
    since = index - np.maximum.accumulate(np.where(goes_on, 0, index))
    return np.flatnonzero(moves & (since % 12 < 3))[:600]


def contacts(steps: Steps, entries: Sequence[int] | Array) -> Array:
    """The `onsets` of these goal entries, without the steps in which an object only slides on.

    Friction slows an object, so it has been touched only where it clearly gains speed. A step that
    is far longer than the others has a whole slide joined to it, and ends far from the effector.
    """
    is_known = follows(steps.before, steps.after) | (steps.rows["t"] == 0)
    moving, touched = [], []
    for entry in entries:
        speed, rows = np.abs(steps.change[:, entry]), onsets(steps, int(entry))
        earlier = np.where(steps.rows["t"] > 0, np.roll(speed, 1), 0)
        moving.append(rows)
        touched.append(rows[(is_known & (speed > GAIN * earlier))[rows]])
    if not len(rows := np.unique(np.concatenate(touched))):
        return np.unique(np.concatenate(moving))
    length = np.linalg.norm(steps.change[rows][:, steps.goal_entries], axis=1)
    return rows[length <= JOINED * np.median(length)]


def driven_entries(steps: Steps, least: float = DRIVEN) -> Array:
    """The entries of the observation whose changes the actions explain, alone or together."""
    change = steps.change[:, : steps.o_width]
    explained = steps.u @ np.linalg.lstsq(steps.u, change, rcond=None)[0]
    pairs = zip(change.T, explained.T, strict=True)
    return np.flatnonzero([correlations(real, fitted)[0] > least for real, fitted in pairs])


def correlations(signals: Array, other: Array) -> Array:
    """Of each column with `other`. A tanh limits the weight of outliers."""
    both = np.column_stack([signals, other])
    centred = both - both.mean(axis=0)
    tame = np.tanh(centred / (2 * np.abs(centred).mean(axis=0) + 1e-30))
    z = (tame - tame.mean(axis=0)) / (tame.std(axis=0) + 1e-30)
    return z[:, :-1].T @ z[:, -1] / len(z)


def _links(steps: Steps) -> Array:
    """[entries, entries + actions]: the evidence that two of them go together."""
    n, middle = steps.width, (steps.before + steps.after) / 2
    links = np.zeros((n, n + steps.u.shape[1]))
    for entry in range(n):
        rows = onsets(steps, entry)
        count = len(np.unique(steps.window[rows]))
        if count < MIN_WINDOWS:
            continue
        signals = np.hstack([steps.change[rows], middle[rows], steps.u[rows]])
        with_change = _evidence(correlations(signals, steps.change[rows, entry]), count)
        changes, rates, actions = np.split(with_change, [n, 2 * n])
        values = _evidence(correlations(middle[rows], middle[rows, entry]), count)
        positions = np.abs(changes + values) / np.sqrt(2) * (changes * values > 0)
        links[entry] = [*np.max([np.abs(changes), np.abs(rates), positions], axis=0), *abs(actions)]
    links[:, :n] = np.where(_exactly_related(steps.before), np.inf, links[:, :n])
    return links


def _evidence(correlation: Array, count: int) -> Array:
    """Fisher's z, in standard errors."""
    z = np.arctanh(correlation.clip(-0.99, 0.99)) * np.sqrt(count - 2)
    return np.where(np.abs(correlation) < MIN_CORRELATION, 0, z)


def _exactly_related(states: Array) -> Array:
    """Which pairs of entries are in one linear equation, such as a difference and its terms."""
    spread = states.std(axis=0)
    varies = spread > 1e-3 * np.abs(states).mean(axis=0)
    z = np.where(varies, states - states.mean(axis=0), 0) / np.where(varies, spread, 1)
    variances, directions = np.linalg.eigh(z.T @ z / len(z))
    equations = directions[:, variances < 1e-8]
    return np.abs(equations @ equations.T) > 0.02


def find_owners(steps: Steps) -> Array:
    """The action of each entry, or -1: a maximum spanning forest that grows from the actions.

    An action that has no goal entry yet takes weaker links, since some action must move the goal.
    """
    links, n, goal_entries = _links(steps), steps.width, steps.goal_entries
    links[:, :n] = np.maximum(links[:, :n], links[:, :n].T)
    owner = np.concatenate([np.full(n, -1), np.arange(links.shape[1] - n)])
    while True:
        least = np.where(np.isin(owner, owner[goal_entries]), STRONG_LINK, WEAK_LINK)
        open_links = np.where(np.outer(owner[:n] < 0, owner >= 0) & (links >= least), links, 0)
        if not open_links.any():
            return owner[:n]
        entry, other = np.unravel_index(open_links.argmax(), open_links.shape)
        owner[entry] = owner[other]


def _centred(steps: Steps, action: int, entries: Array, anchors: list[int]) -> Axis:
    """Find the entries' centres from the steps in which the effector is at a moving object.

    Where the data allow it, a position shares the first anchor's origin and unit, and a velocity or
    a difference centres on zero. Other entries are regressed on that anchor and on those that
    centre on zero, which keeps every exact relation. Further anchors are further objects.
    """
    is_driven = np.abs(correlations(steps.change[:, entries], steps.u[:, action])) > DRIVEN
    slope, gap, settled = _simple_slopes(steps, entries, anchors[0], is_driven)
    effector = is_driven & settled & (slope != 0)
    for other in anchors[1:]:
        its_slope, its_gap, fits = _simple_slopes(steps, entries, other, is_driven)
        if (effector & fits & (its_slope == slope)).any():  # so both have one origin and unit
            better = fits & (~settled | (its_gap < gap))
            slope[better], gap[better], settled[better] = its_slope[better], its_gap[better], True
    moving = steps.after[contacts(steps, anchors[:1])]
    x, at = moving[:, entries], moving[:, anchors[0]]
    terms = np.column_stack([np.ones(len(x)), at, x[:, settled & (slope == 0)]])
    weights = np.linalg.lstsq(terms, x, rcond=None)[0]
    is_exact = (x - terms @ weights).std(axis=0) < 1e-3 * x.std(axis=0)
    base, slope = np.where(settled, 0, weights[0]), np.where(settled, slope, weights[1])
    is_sure = (settled | is_exact).all() and slope[is_driven].any()
    return Axis(action, entries, anchors[0], base, slope, bool(is_sure))


def _simple_slopes(
    steps: Steps, entries: Array, anchor: int, is_driven: Array
) -> tuple[Array, Array, Array]:
    """As the anchor starts to move, whether each entry is nearest to 0, 1 or -1 times its value.

    Returns that slope, the median gap that it leaves, and whether it fits.
    """
    moving = steps.after[contacts(steps, [anchor])]
    x, at = moving[:, entries], moving[:, anchor]
    gaps = np.median(np.abs(x - SLOPES[:, None, None] * at[:, None]), axis=1)
    gaps[0, ~is_driven] /= 2  # favour slope 0, or a velocity may pass for a position
    slope = SLOPES[gaps.argmin(axis=0)]
    rest = x - slope * at[:, None]
    is_centred = np.abs(rest.mean(axis=0)) <= 1.5 * rest.std(axis=0)
    # A policy may favour one side of the object, and seldom touch the other.
    is_centred |= np.prod(np.quantile(rest, [0.05, 0.95], axis=0), axis=0) < 0
    unrelated = np.abs(correlations(rest, at)) < 0.85  # otherwise it is a position in another unit
    return slope, gaps.min(axis=0), is_centred & unrelated
