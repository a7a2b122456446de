"""What an object does after it has left the robot is no longer a decision."""

from dataclasses import dataclass, replace

import numpy as np

from her.core import STATE_FIELDS, STEP_FIELDS, Array, Episode

SHORTEST_SLIDE = (
    8  # steps. Under exploration noise, a pushed object never slows evenly for as long.
)
AT_REST, JOLT = 0.02, 0.15  # a speed and a change of velocity, as shares of the episode's top speed


@dataclass(frozen=True)
class Coasting:
    """Joins the last step of a strike or a throw to the state in which the object comes to rest.

    Values then need not be passed back through every step of the flight, each of which blurs them,
    and hindsight goals are places where the object stayed, not places that it passed. `effector`
    and `target` index two positions in `o`.
    """

    effector: list[int]
    target: list[int]
    radius: float  # beyond this distance, the effector has no say
    still: float  # an object that moves less in a step is at rest

    def decisions(self, episode: Episode) -> Array:
        """Which steps start from a state in which the object is near or at rest."""
        target = episode.o[:, self.target]
        near = np.linalg.norm(target - episode.o[:, self.effector], axis=1) <= self.radius
        at_rest = np.linalg.norm(np.diff(target, axis=0), axis=1) <= self.still
        return near[:-1] | at_rest | (np.arange(len(episode)) == 0)


def outside_slides(episode: Episode) -> Array:
    """Like `Coasting.decisions`, from the achieved goal alone: it slides while it slows evenly."""
    velocity = np.diff(episode.ag, axis=0, prepend=episode.ag[:1])
    speed, jolt = (np.linalg.norm(x, axis=1) for x in (velocity, np.diff(velocity, axis=0)))
    top, before, speed = speed.max(), speed[:-1], speed[1:]
    pushed = (jolt > JOLT * top) | ((speed > before) & (speed > top / 2))
    slows = (speed > AT_REST * top) & ~pushed
    run = np.cumsum(~slows)  # the same number for steps that slow one after the other
    return ~(slows & (np.bincount(run, slows)[run] >= SHORTEST_SLIDE))


def only_steps(episode: Episode, kept: Array) -> Episode:
    """Each kept step leads to the state of the next kept one, and the last to the final state.

    It also takes over the `task_r` of the steps between, such as a penalty for a collision.
    """
    states = {name: getattr(episode, name)[np.append(kept, True)] for name in STATE_FIELDS}
    steps = {name: getattr(episode, name)[kept] for name in STEP_FIELDS}
    steps["task_r"] = np.add.reduceat(episode.task_r, np.flatnonzero(kept))
    return replace(episode, **states, **steps)
