"""Finding the steps in which an object moves out of the robot's reach, which need no decision."""

from dataclasses import dataclass

import numpy as np

from her.core.data import Array


@dataclass(frozen=True)
class Coasting:
    """Joins the last step of a strike or a throw to the state in which the object comes to rest.

    Values then need not be passed back through every step of the flight, each of which blurs them,
    and hindsight goals are places where the object stayed, not places that it passed. `effector`
    and `target` index two positions in `o`.
    """

    effector: list[int]
    target: list[int]  # the entries of the achieved goal count on from the observation's
    radius: float  # beyond this distance, the effector cannot move the object
    still: float  # an object that moves less in a step is at rest

    def decisions(self, rows: Array) -> Array:
        """Which of a buffer's rows start from a state in which the object is near or at rest."""
        states = np.hstack([rows["o"], rows["ag"]])
        target = states[:, self.target]
        near = np.linalg.norm(target - states[:, self.effector], axis=1) <= self.radius
        at_rest = np.linalg.norm(np.roll(target, -1, axis=0) - target, axis=1) <= self.still
        return near | at_rest
