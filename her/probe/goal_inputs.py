"""What the networks see of an observation whose goals are mapped."""

from dataclasses import replace

import numpy as np

from her.core.data import Array
from her.core.goal_map import GoalMap
from her.probe.flat_play import FlatPlay
from her.probe.goal_candidates import ZERO, offsets, residual, runs
from her.probe.goal_search import is_object

BETTER = 10  # how many times better an entry is explained by its own goal than by another episode's
DRIVEN = 0.2  # the share of an effector's movement that the step's own action explains
NEARBY = 4  # an effector is within this many times the goal's distance from the object
SET_WITH_THE_GOAL = 0.35  # the share of a constant's variance between episodes that goals explain


def with_inputs(mapping: GoalMap, play: FlatPlay) -> GoalMap:
    """The mapping with its `hidden`, `previous` and `effector` entries."""
    free = np.arange(play.after.shape[1]) < mapping.observation_width
    free[[*mapping.achieved, *mapping.desired]] = False
    hidden = free & _depend_on_the_goal(mapping, play)
    visible = free & ~hidden
    shown = {*np.flatnonzero(visible), *(() if mapping.is_offset else mapping.achieved)}
    previous = tuple((i, j) for j, i in play.newer.items() if visible[j] and i in shown)
    visible[[older for _, older in previous]] = False
    return replace(
        mapping,
        hidden=tuple(np.flatnonzero(hidden).tolist()),
        previous=previous,
        effector=_effector(mapping, play, visible),
    )


def _depend_on_the_goal(mapping: GoalMap, play: FlatPlay) -> Array:
    """Whether each entry follows from the goal and the achieved goal, or from the goal and one
    other entry. Of two entries that follow from each other so, one is the robot's or an object's.
    """
    x, achieved = play.after, list(mapping.achieved)
    ag, g = x[:, achieved] + (mapping.shift or 0), x[:, list(mapping.desired)]
    position = _position(play, achieved) if mapping.is_offset else None
    if mapping.is_offset:
        ag = np.zeros_like(ag) if position is None else position
        g = ag - x[:, achieved]
    goals = g[play.firsts]
    other_g = g + (goals[play.episode - 1] - goals[play.episode])
    ones, variance = np.ones(len(x)), x.var(axis=0)

    def only_by_its_goal(own: Array, other: Array) -> Array:
        return (BETTER * own < other) & (other > 1e-6 * variance.max())

    def left_by_the_offset(goal: Array, values: Array) -> Array:
        v = goal - ag
        d = np.linalg.norm(v, axis=1).clip(min=1e-12)
        forms = [ones, *v.T, *(v.T / d), d, d**2, d <= mapping.radius]
        forms += [np.arctan2(v[:, 1], v[:, 0])] if v.shape[1] > 1 else []
        return residual(forms)(values).var(axis=0)

    def left_by_another(goal: Array) -> Array:
        """[entries, others]. The last of the others is the constant, which explains nothing."""
        covariance = np.cov(residual([ones, *goal.T])(x).T, bias=True)
        own = covariance.diagonal()
        return own[:, None] - covariance**2 / np.where(own > 1e-9 * variance + 1e-300, own, np.inf)

    found = only_by_its_goal(left_by_the_offset(g, x), left_by_the_offset(other_g, x))
    for run in runs(variance > 0, len(achieved)):  # the offset in another frame keeps its length
        length = np.linalg.norm(x[:, run], axis=1)
        own, other = (np.square(length - np.linalg.norm(y - ag, axis=1)) for y in (g, other_g))
        found[list(run)] |= BETTER**2 * own.mean() < other.mean() and len(run) > 1
    related = only_by_its_goal(left_by_another(g), left_by_another(other_g))
    found |= related[:, ZERO]

    # An episode's goal may be drawn near its object, and so be correlated with all that is there.
    apart = residual([np.ones(len(goals)), *ag[play.firsts].T])
    suspicion = _explained(apart(play.starts), apart(goals)) * (np.ptp(play.starts, axis=0) > 0)
    if mapping.is_offset and position is None:
        found |= (play.deviations.max(axis=0) == 0) & (suspicion > SET_WITH_THE_GOAL)
        # The offset of a goal from the hand follows the actions alone. That of an object does not.
        suspicion = np.where(play.resting, 1, _driven(play))
    suspicion[achieved] = -np.inf
    related[:, found] = False
    return found | (related & (suspicion[:, None] > suspicion)).any(axis=1)


def _position(play: FlatPlay, offset: list[int]) -> Array | None:
    """The achieved goal's place, in the offset's sense, if entries move just as the offset does."""
    change = play.after - play.before
    columns = []
    for i in offset:
        gaps = np.array([np.square(change - sign * change[:, [i]]).sum(axis=0) for sign in (1, -1)])
        gaps[:, offset] = np.inf
        is_opposed, entry = np.unravel_index(gaps.argmin(), gaps.shape)
        if gaps.min() > 0.1 * np.square(change[:, i]).sum():
            return None
        columns.append((1 - 2 * is_opposed) * play.after[:, entry])
    return np.column_stack(columns)


def _driven(play: FlatPlay) -> Array:
    """The share of the variance of each entry's change that the actions explain."""
    return _explained(play.after - play.before, play.u)


def _explained(values: Array, causes: Array) -> Array:
    left, variance = residual([np.ones(len(causes)), *causes.T])(values), values.var(axis=0)
    varies = np.ptp(values, axis=0) > 0
    return varies * (1 - left.var(axis=0) / np.where(varies, variance, 1))


def _effector(mapping: GoalMap, play: FlatPlay, visible: Array) -> tuple[int, ...]:
    """If the achieved goal is an object, the nearest run of entries that the actions move."""
    pairs = tuple(zip(mapping.achieved, mapping.desired, strict=False))
    if not pairs or not is_object(play, pairs):
        return ()
    place = play.after[:, list(mapping.achieved)]
    options = runs(visible & (_driven(play) > DRIVEN), len(pairs))
    gaps = {run: np.linalg.norm(play.after[:, run] - place, axis=1).mean() for run in options}
    limit = NEARBY * np.linalg.norm(offsets(play, pairs), axis=1).mean()
    return min((run for run in gaps if gaps[run] < limit), key=gaps.__getitem__, default=())
