"""Finding a guide, which leads exploration to an object that is seldom touched."""

from collections.abc import Sequence

import numpy as np

from her.core.data import Array
from her.discovery.axes import DRIVEN, SLOPES, Axis, contacts, correlations
from her.discovery.reach import find_effector
from her.discovery.steps import Steps
from her.rollout.exploration import Guide

SHARE = 0.4  # of exploration's steps, at most
ENOUGH = 0.8  # no guide is needed once this share of windows has a contact
CONCENTRATED = 0.75  # a steered entry varies less at contacts than this share of its usual spread
# What is fitted to one or two pushes may lead away from the object, and so from more contacts.
MIN_TOUCHES = 3  # windows with a contact
ALONE = 0.75  # an action drives an entry alone if it has this share of all squared effects on it
WEAK = 0.15  # of the strongest effect of an action on the effector; less is no effect


def share_touched(steps: Steps) -> float:
    """The share of windows in which the achieved goal moves."""
    return len(np.unique(steps.window[steps.goal_moves])) / len(np.unique(steps.window))


def find_guide(steps: Steps, axes: list[Axis], effector: Sequence[int] = ()) -> Guide | None:
    """None unless contacts are scarce, and happen only with an effector in a certain place.

    The `effector`'s entries may be known already.
    """
    touched = share_touched(steps)
    if not 0 < touched < ENOUGH:
        return None
    contact = contacts(steps, steps.goal_entries)
    share = SHARE * (1 - touched)
    if effector:
        return _to_the_object(steps, np.array(effector), contact, share)
    return _through_joints(steps, contact, share) or _along_axes(steps, axes, contact, share)


def _through_joints(steps: Steps, contact: Array, share: float) -> Guide | None:
    """Where several actions move the effector along one axis, they steer it together."""
    effector = find_effector(steps, contact)
    if effector is None or not (guide := _to_the_object(steps, effector, contact, share)):
        return None
    effects = np.square(guide.gain)
    return None if (effects.max(axis=1) > ALONE * effects.sum(axis=1)).all() else guide


def _to_the_object(steps: Steps, effector: Array, contact: Array, share: float) -> Guide | None:
    """It aims at the object's centre, except along an axis on which all contacts lie to one side.

    The actions' effects may depend on the arm's pose, so they are measured near the object.
    """
    offset = steps.after[:, effector] - steps.after[:, steps.goal_entries]
    distance = np.linalg.norm(offset, axis=1)
    near = distance <= np.median(distance)
    gain = np.linalg.lstsq(steps.u[near], steps.change[near][:, effector], rcond=None)[0].T
    if np.linalg.matrix_rank(gain, WEAK * np.linalg.norm(gain, 2)) < len(effector):
        return None
    effects = np.linalg.norm(gain, axis=0)
    actions = np.flatnonzero(effects > WEAK * effects.max())
    base = np.median(offset[contact], axis=0)
    is_known = len(np.unique(steps.window[contact])) >= MIN_TOUCHES
    base *= is_known & (np.abs(base) >= 2 * offset[contact].std(axis=0))
    return Guide(
        action=actions.tolist(),
        entry=effector.tolist(),
        anchor=list(range(len(effector))),
        base=base.tolist(),
        slope=[1.0] * len(effector),
        gain=gain[:, actions].tolist(),
        share=share,
    )


def _along_axes(steps: Steps, axes: list[Axis], contact: Array, share: float) -> Guide | None:
    """Each action steers the entry, of those that it drives, that varies least at contacts."""
    found = []
    for action, u in enumerate(steps.u.T):
        axis = next((axis for axis in axes if axis.action == action), None)
        driven = np.abs(correlations(steps.change[:, : steps.o_width], u)) > DRIVEN
        options = []
        for entry in np.flatnonzero(driven).tolist():
            anchor, slope = steps.o_width, 0.0
            if axis and entry in axis.entries:
                anchor, slope = axis.anchor, float(axis.slope[axis.entries == entry][0])
                if len(np.unique(steps.window[contact])) < MIN_TOUCHES:
                    x, at = steps.after[contact][:, [entry, anchor]].T
                    slope = SLOPES[np.abs(x - SLOPES[:, None] * at).mean(axis=1).argmin()].item()
            rest = steps.after[:, entry] - slope * steps.after[:, anchor]
            base = float(np.median(rest[contact]))
            spread = np.median(np.abs(rest[contact] - base)) / np.abs(rest - base).mean()
            gain = float(steps.change[:, entry] @ u / (u @ u))
            options.append((spread, action, entry, anchor - steps.o_width, base, slope, gain))
        if options and min(options)[0] < CONCENTRATED:
            found.append(min(options)[1:])
    if not found:
        return None
    actions, entries, anchors, bases, slopes, gains = map(list, zip(*found, strict=True))
    return Guide(actions, entries, anchors, bases, slopes, np.diag(gains).tolist(), share)
