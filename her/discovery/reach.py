"""How near the effector must be to move the object. Farther away, a moving object only coasts."""

import numpy as np

from her.discovery.axes import DRIVEN, correlations
from her.discovery.steps import JITTER, Steps
from her.replay.coasting import Coasting

FEWEST_CONTACTS = 60
NEARER = 0.6  # the most that the distance at a contact may be, as a share of the mean distance


def find_reach(steps: Steps) -> Coasting | None:
    """From the steps in which the object began to move.

    The effector is made of the entries that actions drive, and that then equal the achieved goal's
    most nearly. So it must be observed in the goal's units.
    """
    target = steps.goal_entries
    speed = np.linalg.norm(steps.change[:, target], axis=1)
    still = JITTER * float(np.sqrt(np.mean(speed**2)))
    follows = np.all(steps.before[1:] == steps.after[:-1], axis=1)
    contact = 1 + np.flatnonzero(follows & (speed[:-1] <= still) & (speed[1:] > still))
    by_action = [correlations(steps.change[:, : steps.o_width], u) for u in steps.u.T]
    driven = np.flatnonzero(np.abs(by_action).max(axis=0) > DRIVEN)
    if len(contact) < FEWEST_CONTACTS or not len(driven):
        return None
    touching = steps.after[contact]
    gaps = np.median(np.abs(touching[:, driven, None] - touching[:, None, target]), axis=0)
    effector = driven[gaps.argmin(axis=0)]
    distance = np.linalg.norm(steps.before[:, effector] - steps.before[:, target], axis=1)
    if np.median(distance[contact]) > NEARER * distance.mean():
        return None
    stride = np.median(np.linalg.norm(steps.change[:, effector], axis=1))
    radius = float(np.median(distance[contact]) + stride)
    return Coasting(effector.tolist(), target.tolist(), radius, still)
