"""What an object does after it has left the robot is no longer a decision."""

from dataclasses import dataclass, replace

import numpy as np

from her.core.data import STATE_FIELDS, STEP_FIELDS, Array, Episode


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

    def decisions(self, episode: Episode) -> Array:
        """Which steps start from a state in which the object is near or at rest."""
        states = np.hstack([episode.o, episode.ag])
        target = states[:, self.target]
        near = np.linalg.norm(target - states[:, self.effector], axis=1) <= self.radius
        at_rest = np.linalg.norm(np.diff(target, axis=0), axis=1) <= self.still
        return near[:-1] | at_rest | (np.arange(len(episode)) == 0)


def only_steps(episode: Episode, kept: Array) -> Episode:
    """Each kept step leads to the state of the next kept one, and the last to the final state.

    It also takes over the `task_r` of the steps between, such as a penalty for a collision, and
    the `success` and `info` of the last of them, which belong to the state that it now leads to.
    """
    states = {name: getattr(episode, name)[np.append(kept, True)] for name in STATE_FIELDS}
    steps = {name: getattr(episode, name)[kept] for name in STEP_FIELDS}
    steps["task_r"] = np.add.reduceat(episode.task_r, np.flatnonzero(kept))
    last = np.append(kept[1:], True)
    steps |= {"success": episode.success[last], "info": episode.info[last]}
    return replace(episode, **states, **steps)
