"""Finding the objects in a goal, their entries in the observation, and whether they are alike.

An object lies still until it is touched, and then all of its entries move together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components

from her.core.data import Array, Observation
from her.discovery import movement
from her.discovery.movement import TaskScale
from her.discovery.reach import NEARER

Groups = list[list[int]]  # the entries of each object

# Two entries are one object's if one moves in this share of the other's moves, and nearly as often
# as any third does.
TOGETHER, NEARLY = 0.4, 0.75
FEW, MANY = 3, 8  # episodes in which an object moves: to tell it apart, and to compare it
MOVES = 10  # and the steps, to tell it apart
EXPLAINED = 0.2  # the share of an entry's variance among starts that its object explains
FOLLOWS = 0.7  # or the share of its changes beyond the actions' that its object's explain,
CLEARLY = 3  # times as much as any other object does
KEEP_ORDER = 0.3  # the cost of matching two entries whose ranks differ, in units of a correlation
SOME = 0.05  # of the goals
NOISE_MARGIN = 4.5  # less than usual, since missed moves hide objects
UNLIKE, FARTHER = 1.0, 2.5  # limits for like objects; see `are_alike`
BEFORE, AFTER = slice(None, -1), slice(1, None)  # the states of a path, for each step


class Path(NamedTuple):
    """An episode's T+1 states and T actions."""

    o: Array
    ag: Array
    u: Array


class ObjectSteps:
    """The steps of some episodes, after the objects have settled, and the `starts` of many more."""

    def __init__(self, paths: Sequence[Path], starts: Observation, scale: TaskScale) -> None:
        self.starts, self.settling = starts, _settling(paths, scale)
        paths = [Path(*(x[self.settling :] for x in p)) for p in paths if len(p.u) > self.settling]
        self.at_rest = np.array([path.ag[0] for path in paths])
        ag, ag2 = (np.vstack([path.ag[part] for path in paths]) for part in (BEFORE, AFTER))
        tame = ~movement.wild_steps(ag, ag2, scale)
        self.o, self.o2 = (np.vstack([p.o[part] for p in paths])[tame] for part in (BEFORE, AFTER))
        self.u, self.ag2 = np.vstack([path.u for path in paths])[tame], ag2[tame]
        self.change = self.ag2 - ag[tame]
        self.episode = np.repeat(np.arange(len(paths)), [len(path.u) for path in paths])[tame]
        least = movement.least_goal_move(ag[tame], ag2[tame], scale, NOISE_MARGIN)
        self.moves = np.abs(self.change) > least
        self.starts_vary = starts.ag.std(axis=0) > least

    def moving(self, entries: list[int]) -> Array:
        return self.moves[:, entries].any(axis=1)

    def gain(self, entries: list[int]) -> Array:
        """[entries of the observation, actions]: the change of each under each full action."""
        return np.linalg.lstsq(self.u, (self.o2 - self.o)[:, entries], rcond=None)[0].T

    def touches(self, entries: list[int]) -> int:
        """The number of episodes in which these entries move, more than once as noise might."""
        return int((np.bincount(self.episode[self.moving(entries)]) > 1).sum())


def _settling(paths: Sequence[Path], scale: TaskScale) -> int:
    """The first steps in which something moves the same way in most episodes, as when it drops."""
    length = int(np.quantile([len(path.u) for path in paths], 0.5))
    changes = np.array([np.diff(p.ag[: length + 1], axis=0) for p in paths if len(p.u) >= length])
    low, high = np.quantile(changes[:, : length // 4 + 1], [0.25, 0.75], axis=0)
    drops = (np.maximum(low, -high) > (high - low) + scale.slowest_move).any(axis=1)
    return int(np.argmin(drops))


def find_groups(play: ObjectSteps, linked: Array) -> Groups | None:
    """The goal's entries by object, given pairs that are `linked` anyway. None if it is too soon.

    An entry that seldom moves, such as a height, joins the object that it has moved with, or else
    the first that lacks entries.
    """
    moves, width = play.moves.astype(float), len(linked)
    shares = moves.T @ moves / moves.sum(axis=0).clip(min=1)[:, None] * (1 - np.eye(width))
    together = shares > np.maximum(TOGETHER, NEARLY * shares.max(axis=1, keepdims=True))
    is_known = (moves.sum(axis=0) >= MOVES) & [play.touches([i]) >= FEW for i in range(width)]
    if not is_known.any() or (play.starts_vary & ~is_known).any():
        return None
    labels = connected_components(together & is_known[:, None] | linked, directed=False)[1]
    groups = [np.flatnonzero(labels == label).tolist() for label in np.unique(labels[is_known])]
    rest = np.flatnonzero(~np.isin(labels, labels[is_known])).tolist()
    partners = {i: [group for group in groups if together[i, group].any()] for i in rest}
    for entry in sorted(rest, key=lambda i: len(partners[i]) != 1):
        lacking = [group for group in groups if len(group) < width / len(groups)]
        (partners[entry] if len(partners[entry]) == 1 else lacking)[0].append(entry)
    return sorted(map(sorted, groups))


def matched(play: ObjectSteps, groups: Groups) -> Groups:
    """Each group in the order in which its entries answer to actions as the first group's do."""
    if not _equally_long(groups):
        return groups
    first = _responses(play, groups[0])
    return [[group[i] for i in _assignment(first, _responses(play, group))] for group in groups]


def are_alike(play: ObjectSteps, groups: Groups) -> bool:
    """Unless their entries differ, or many touches show that they answer differently or farther."""
    if not _equally_long(groups):
        return False
    known = [group for group in groups if play.touches(group) >= MANY]
    responses = np.array([_responses(play, group) for group in known])
    strides = [np.abs(play.change[play.moving(group)][:, group]).mean() for group in known]
    return not known or bool(
        np.ptp(responses, axis=0).max() < UNLIKE and max(strides) < FARTHER * min(strides)
    )


def upwards(play: ObjectSteps, goals: Groups, radii: Array) -> Array:
    """The direction in which some goals lie beyond a floor, and none on its other side.

    Objects start on a floor, and come to rest on it after they have been moved.
    """
    if not _equally_long(goals):
        return np.zeros(len(radii))
    starts, wanted = (x[:, goals].reshape(-1, len(radii)) for x in (play.at_rest, play.starts.g))
    floor, moving = np.median(starts, axis=0), np.column_stack([*map(play.moving, goals)])
    stops = np.vstack([floor, play.ag2[1:, goals][moving[:-1] & ~moving[1:]]])
    gaps = (
        np.quantile(np.abs(starts - floor), 0.8, axis=0),
        np.median(np.abs(stops - floor), axis=0),
    )
    above, below = ((sign * (wanted - floor) > radii / 4).mean(axis=0) > SOME for sign in (1, -1))
    return (np.maximum(*gaps) < radii / 8) * (1.0 * above - below) + 0.0


def own_entries(play: ObjectSteps, goals: Groups) -> Groups:
    """Each object's entries of the observation, in matching order. Unmatched ones stay out."""
    owner = _owners_by_start(play.starts, goals)
    owner = np.where(owner < 0, _owners_by_motion(play, goals), owner)
    owner = np.where(owner < 0, _owners_by_push(play, goals), owner)
    owned = _completed([np.flatnonzero(owner == k).tolist() for k in range(len(goals))], owner)
    if not _equally_long(goals) or not all(owned):
        return [[] for _ in goals]
    roles = [_roles(play, entries, goal) for entries, goal in zip(owned, goals, strict=True)]
    fewest = min(roles, key=len)
    pairs = zip(owned, roles, strict=True)
    return [[entries[i] for i in _assignment(fewest, role)] for entries, role in pairs]


def find_effector(play: ObjectSteps, goals: Groups, shared: list[int]) -> list[int]:
    """For each entry of an object's goal, the position in `shared` that comes near it at contacts.

    So the effector is found only if it is observed in the goal's units.
    """
    if not _equally_long(goals) or len(shared) < len(goals[0]):
        return []
    gaps = np.abs(play.ag2[:, goals, None] - play.o2[:, None, None, shared])
    moving = np.column_stack([play.moving(goal) for goal in goals])
    if not (begins := moving & ~np.roll(moving, 1, axis=0)).any():
        return []
    at_contact, usually = np.median(gaps[begins], axis=0), np.median(gaps, axis=(0, 1))
    entries, effector = linear_sum_assignment(at_contact**2 / usually.clip(min=1e-30))
    near, far = (np.linalg.norm(x[entries, effector]) for x in (at_contact, usually))
    return effector.tolist() if near < NEARER * far else []


def _owners_by_start(starts: Observation, goals: Groups) -> Array:
    """Positions and offsets differ among starts as their object's place does. -1 is no owner."""

    def unexplained(without: list[int]) -> Array:
        x = np.delete(_standard(starts.ag), without, axis=1)
        return (o - x @ np.linalg.lstsq(x, o, rcond=None)[0]).var(axis=0)

    o = _standard(starts.o)
    gains = np.array([unexplained(goal) for goal in goals]) - unexplained([])
    return _clear_owners(gains, EXPLAINED / CLEARLY)


def _owners_by_motion(play: ObjectSteps, goals: Groups) -> Array:
    """Angles and speeds change while their own object moves, and hardly at other times."""
    sizes, moving = np.abs(play.o2 - play.o), np.array([play.moving(goal) for goal in goals])

    def mean(steps: Array) -> Array:
        return sizes[steps].sum(axis=0) / max(steps.sum(), 1)

    alone = moving & (moving.sum(axis=0) == 1)
    return _clear_owners(np.array([mean(steps) for steps in alone]), mean(moving.sum(axis=0) == 0))


def _owners_by_push(play: ObjectSteps, goals: Groups) -> Array:
    """An offset follows the actions, and while its own object moves, that movement as well."""
    change, moving = play.o2 - play.o, np.array([play.moving(goal) for goal in goals])
    rest = moving.sum(axis=0) == 0
    surplus = change - play.u @ np.linalg.lstsq(play.u[rest], change[rest], rcond=None)[0]
    fits = []
    for alone, goal in zip(moving & (moving.sum(axis=0) == 1), goals, strict=True):
        size, usual = (np.linalg.norm(x[alone], axis=0) for x in (surplus, change - surplus))
        fit = np.square(_cosines(surplus[alone], play.change[alone][:, goal])).max(axis=1)
        fits.append(fit * (size > usual / CLEARLY))
    return _clear_owners(np.array(fits), FOLLOWS / CLEARLY)


def _clear_owners(scores: Array, chance: Array | float) -> Array:
    second, best = np.sort(scores, axis=0)[-2:]
    return np.where(best > CLEARLY * np.maximum(second, chance), scores.argmax(axis=0), -1)


def _completed(owned: Groups, owner: Array) -> Groups:
    """A few touches do not move every entry. Where objects are laid out alike, the others tell."""
    if _equally_long(owned) or not all(owned):
        return owned
    layout = sorted({entry - entries[0] for entries in owned for entry in entries})
    full = np.array([entries[0] for entries in owned])[:, None] + layout
    if full.max() >= len(owner) or len(np.unique(full)) < full.size:
        return owned
    fits = (owner[full] < 0) | (owner[full] == np.arange(len(owned))[:, None])
    return full.tolist() if fits.all() else owned


def _responses(play: ObjectSteps, goal: list[int]) -> Array:
    """[entries, features]: how each follows each action, and whether starts differ in it."""
    moving = play.moving(goal)
    follows = _cosines(play.change[moving][:, goal], play.u[moving])
    starts_vary = play.starts_vary[goal, None]
    return np.hstack([follows * (starts_vary | ~starts_vary.any()), starts_vary])


def _roles(play: ObjectSteps, entries: list[int], goal: list[int]) -> Array:
    """[entries, features]: whether each is a position, an offset or a speed, and along which axis.

    The powers leave little of the weak correlations that chance makes.
    """
    moving, starts = play.moving(goal), play.starts
    position = _cosines(_standard(starts.o[:, entries]), _standard(starts.ag[:, goal]))
    offset = _cosines((play.o2 - play.o)[~moving][:, entries], play.u[~moving])
    speed = _cosines(play.o2[moving][:, entries], play.change[moving][:, goal])
    return np.hstack([position, offset**3, speed**7])


def _assignment(wanted: Array, offered: Array) -> list[int]:
    """For each row of `wanted`, the row of `offered` that matches it."""
    cost = np.linalg.norm(wanted[:, None] - offered, axis=2)
    return linear_sum_assignment(cost + KEEP_ORDER * (1 - np.eye(*cost.shape)))[1].tolist()


def _cosines(a: Array, b: Array) -> Array:
    """Between each column of `a` and each of `b`."""
    return a.T @ b / np.outer(*(np.linalg.norm(x, axis=0) for x in (a, b))).clip(min=1e-30)


def _standard(x: Array) -> Array:
    """A column that varies only by rounding becomes zero."""
    spread = x.std(axis=0, dtype=float)
    varies = spread > 1e-6 * np.abs(x).mean(axis=0)
    return (x - x.mean(axis=0, dtype=float)) * varies / np.where(varies, spread, 1)


def _equally_long(groups: Groups) -> bool:
    return len(set(map(len, groups))) == 1
