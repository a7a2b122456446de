"""From axes to the mirrors, swaps and translations that might hold."""

from collections.abc import Iterator

import numpy as np

from her.core.data import Array
from her.discovery.axes import Axis, correlations, onsets
from her.discovery.movement import SELDOM, actions_are_targets
from her.discovery.steps import Steps
from her.replay.symmetry import Transform

SAME_UNIT = 0.15  # two goal entries may share a unit if their ranges differ by less than this share
SAME_LEVEL = 0.02  # as a share of the range of starts and goals
MIN_EPISODES = 10  # fewer do not show where starts and goals lie
LIKENESS = 0.6  # two entries are swapped only if their `_roles` are nearer than this


def planes(steps: Steps, axis: Axis) -> list[float]:
    """Where a mirror might stand: amid the goals and starts, or amid all that was reached.

    None is offered that would lead away from the goals or from the states that training visits,
    or if goals always lie the same way from the start. Such a mirror may be true, but is no help.
    """
    to_goal = steps.start_to_goal[:, axis.anchor - steps.o_width]
    if len(to_goal) >= MIN_EPISODES and abs(to_goal.mean()) > 1.3 * to_goal.std():
        return []
    reached = steps.after[:, axis.anchor]
    goals = steps.rows["g"][:, axis.anchor - steps.o_width]
    found = []
    for values in (steps.places_of(axis.anchor), reached):
        middle = float(values.min() + values.max()) / 2
        plane = 0.0 if abs(middle) < 0.03 * np.ptp(values) else middle
        if all(abs(x.mean() - plane) <= x.std() for x in (reached, goals)):
            found.append(plane)
    return list(dict.fromkeys(found))


def may_translate(steps: Steps, axis: Axis) -> bool:
    """Not if starts and goals all lie at one level, or if actions are targets for the position."""
    before, after = steps.before[:, [axis.anchor]], steps.after[:, [axis.anchor]]
    has_room = np.ptp(steps.places_of(axis.anchor)) > before.std()
    is_pulled = actions_are_targets(before, after, steps.u)
    return bool(axis.slope_is_sure and has_room and not is_pulled)


def starts_on_a_floor(steps: Steps, anchor: int) -> bool:
    """Whether all episodes start at one level, with no goal beyond it.

    An object there may rest on something, and early steps cannot show that it would fall.
    """
    starts, places = steps.starts[:, anchor], steps.places_of(anchor)
    if len(starts) < MIN_EPISODES:
        return False
    level = SAME_LEVEL * np.ptp(places)
    return any((np.abs(starts - end) <= level).all() for end in (places.min(), places.max()))


def left_behind(steps: Steps, owners: Array, transform: Transform) -> Array:
    """The positions of things that the transform may have to move, and does not.

    Such an entry differs among the starts of episodes, and mostly lies still: an object, or a door.
    Few steps touch it, so no model shows that it was left behind. It must move with the rest of its
    axis, and if it is on no known axis, no transform is safe. Where there are crashes or penalties,
    the same holds of an entry that moves by itself, since it may be what the robot runs into.
    """
    if not len(steps.starts):
        return np.zeros(0, int)
    is_moved = np.isin(np.arange(steps.width), transform.moved)
    is_placed = steps.starts.std(axis=0) > steps.least_move
    may_be_hit = (owners == -1) & steps.outcomes[:, :2].any()
    is_thing = is_placed & ((steps.moves.mean(axis=0) < SELDOM) | may_be_hit)
    may_belong = np.isin(owners, [-1, *owners[is_moved & is_placed]])
    return np.flatnonzero(is_thing & may_belong & ~is_moved)


def mirror(steps: Steps, axis: Axis, plane: float) -> Transform:
    flipped = [*axis.entries, steps.width + axis.action]
    transform = Transform.identity(steps.width + steps.u.shape[1])
    transform.scale[flipped] = -1
    transform.offset[axis.entries] = 2 * axis.centre(plane)
    return transform


def swaps(steps: Steps, axes: tuple[Axis, Axis], at: tuple[float, float]) -> Iterator[Transform]:
    """Ways for two axes to trade places about their planes `at`, the likeliest last."""
    a, b = axes
    pairs = _alike(steps, a, b)
    if (a.anchor, b.anchor) not in pairs:
        return
    (first, second), signs = np.array(list(pairs)).T, np.array(list(pairs.values()))
    centre = np.zeros(steps.width)
    centre[a.entries], centre[b.entries] = a.centre(at[0]), b.centre(at[1])
    units = _units(steps, axes)
    measured = units[first] / units[second]
    may_share_units = abs(np.log(units[a.anchor] / units[b.anchor])) < SAME_UNIT
    for ratios in [measured, np.ones(len(pairs))] if may_share_units else [measured]:
        transform = Transform.identity(steps.width + steps.u.shape[1])
        actions = [steps.width + a.action, steps.width + b.action]
        transform.order[actions] = actions[::-1]
        for to, source, scale in ((first, second, signs * ratios), (second, first, signs / ratios)):
            transform.order[to], transform.scale[to] = source, scale
            transform.offset[to] = centre[to] - scale * centre[source]
        yield transform


def _alike(steps: Steps, a: Axis, b: Axis) -> dict[tuple[int, int], float]:
    """Pairs of entries that play the same role on their axes, each with its relative sign."""
    (signed_a, plain_a), (signed_b, plain_b) = _roles(steps, a), _roles(steps, b)
    same, opposite = (
        np.linalg.norm(signed_a[:, None] - sign * signed_b, axis=2) for sign in (1, -1)
    )
    distance = np.minimum(same, opposite) + np.linalg.norm(plain_a[:, None] - plain_b, axis=2)
    pairs = {}
    while distance.min() < LIKENESS:
        i, j = np.unravel_index(distance.argmin(), distance.shape)
        pairs[int(a.entries[i]), int(b.entries[j])] = 1.0 if same[i, j] < opposite[i, j] else -1.0
        distance[i], distance[:, j] = np.inf, np.inf
    return pairs


def _roles(steps: Steps, axis: Axis) -> tuple[Array, Array]:
    """How each entry behaves on its axis: its correlations with the action and with the object's
    movement, which have a sign; then how often it moves, and whether it is a goal entry.
    """
    u, rows = steps.u[:, axis.action], onsets(steps, axis.anchor)
    forward = np.sign(correlations(steps.change[rows, axis.anchor], u[rows]))
    drivers = u, forward * steps.change[:, axis.anchor]
    signals = steps.change[:, axis.entries], steps.after[:, axis.entries]
    signed = np.column_stack([correlations(x, driver) for x in signals for driver in drivers])
    is_goal = np.isin(axis.entries, steps.goal_entries)
    return signed, np.column_stack([steps.moves[:, axis.entries].mean(axis=0) / 2, is_goal])


def _units(steps: Steps, axes: tuple[Axis, Axis]) -> Array:
    """The same length in each entry's own unit, estimated by the entry's mean change.

    An object moves too seldom for that, so its position is measured by the range of the goals.
    """
    units = np.abs(steps.change).mean(axis=0)
    for axis in axes:
        with_anchor = correlations(steps.after[:, axis.entries], steps.after[:, axis.anchor])
        extent = np.ptp(steps.places_of(axis.anchor))
        units[axis.entries[np.abs(with_anchor) > 0.999]] *= extent / units[axis.anchor]
    return np.maximum(units, 1e-30)
