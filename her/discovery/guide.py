"""Where an object seldom moves, exploration goes back to where it was seen to move."""

import numpy as np

from her.discovery.axes import DRIVEN, Axis, correlations, onsets
from her.discovery.steps import Steps
from her.rollout.exploration import Guide

SHARE = 0.4  # of exploration's steps, at most
ENOUGH = 0.8  # the share of windows with a contact from which exploration needs no help
CONCENTRATED = 0.75  # an entry's spread at contact, as a share of its spread elsewhere


def find_guide(steps: Steps, axes: list[Axis]) -> Guide | None:
    """None unless contacts are scarce, and happen only with an effector in a certain place."""
    moved = steps.moves[:, steps.goal_entries].any(axis=1)
    touched = len(np.unique(steps.window[moved])) / len(np.unique(steps.window))
    if not 0 < touched < ENOUGH:
        return None
    contact = np.unique(
        np.concatenate([onsets(steps, entry) for entry in steps.goal_entries.tolist()])
    )
    found = []
    for action, u in enumerate(steps.u.T):
        axis = next((axis for axis in axes if axis.action == action), None)
        driven = np.abs(correlations(steps.change[:, : steps.o_width], u)) > DRIVEN
        options = []
        for entry in np.flatnonzero(driven).tolist():
            anchor, slope = steps.o_width, 0.0
            if axis and entry in axis.entries:
                anchor, slope = axis.anchor, float(axis.slope[axis.entries == entry][0])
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
    return Guide(actions, entries, anchors, bases, slopes, gains, SHARE * (1 - touched))
