"""Which entries are the effector, and how near it must be to move the object."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from her.core.data import Array
from her.discovery.axes import correlations, driven_entries
from her.discovery.movement import follows
from her.discovery.steps import Steps
from her.replay.coasting import Coasting

MIN_CONTACTS = 60
LOOSELY = 0.3  # actions correlate only this well with a tip, as their effects vary with the pose
ON_ITS_OWN = 0.3  # an effector moves in over this share of the steps in which the object does not,
AS_FAR = 0.7  # or moves in those at least this share of how far it does in the others
OFFSET = 0.5  # see `likely_effector`: a correlation
NEARER = 0.6  # at a contact, an effector is nearer than this share of its mean distance


def find_effector(steps: Steps, contact: Array) -> Array | None:
    """For each goal entry, the entry that actions drive and that is nearest to it in the steps
    `contact`. So the effector must be observed in the goal's units.
    """
    driven, target = driven_entries(steps, least=LOOSELY), steps.goal_entries
    moves = steps.moves[~steps.goal_moves][:, driven]
    often, as_far = moves.sum(axis=0) > ON_ITS_OWN * len(moves), steps.change_at_rest > AS_FAR
    driven = driven[often | as_far[driven]]  # unlike the object's own entries
    if len(driven) < len(target):
        return None
    touching = steps.after[contact]
    gaps = np.median(np.abs(touching[:, target, None] - touching[:, None, driven]), axis=0)
    effector = driven[linear_sum_assignment(gaps)[1]]
    distance = np.linalg.norm(steps.after[:, effector] - steps.after[:, target], axis=1)
    return effector if np.median(distance[contact]) < NEARER * distance.mean() else None


def likely_effector(steps: Steps) -> list[int]:
    """As `find_effector`, but a guess that needs no contact.

    Entries whose starts follow the object's are offsets, and no places.
    """
    driven, target = driven_entries(steps, least=LOOSELY), steps.goal_entries
    if len(steps.starts) > 2:
        with_object = [correlations(steps.starts[:, driven], steps.starts[:, i]) for i in target]
        driven = driven[np.abs(with_object).max(axis=0) < OFFSET]
    if len(driven) < len(target):
        return []
    gaps = np.abs(steps.after[:, target, None] - steps.after[:, None, driven]).mean(axis=0)
    return driven[linear_sum_assignment(gaps)[1]].tolist()


def find_reach(steps: Steps) -> Coasting | None:
    """From the steps in which the object began to move. Farther away, it only coasts."""
    target = steps.goal_entries
    still = float(np.linalg.norm(steps.least_move[target]))
    moves = np.linalg.norm(steps.change[:, target], axis=1) > still
    contact = np.flatnonzero(follows(steps.before, steps.after) & ~np.roll(moves, 1) & moves)
    if len(contact) < MIN_CONTACTS or (effector := find_effector(steps, contact)) is None:
        return None
    distance = np.linalg.norm(steps.before[:, effector] - steps.before[:, target], axis=1)
    stride = np.median(np.linalg.norm(steps.change[:, effector], axis=1))
    radius = float(np.median(distance[contact]) + stride)
    return Coasting(effector.tolist(), target.tolist(), radius, still)
