"""How near the effector must be to move the object. Farther away, a moving object only coasts."""

from dataclasses import asdict, dataclass

import numpy as np

from her.core import Array, Episode, State
from her.discovery.approach import Approach, approach_to
from her.discovery.axes import Axis
from her.discovery.steps import JITTER, Steps

FEWEST_CONTACTS = 60
SLOW = 0.5  # of its spread: a position changes less in a step, and a velocity more


@dataclass(frozen=True)
class Reach:
    approach: Approach
    radius: float  # in steps of a full action
    still: float  # an achieved goal that moves less in a step is at rest

    def decisions(self, episode: Episode) -> Array:
        """Which steps start from a state in which the object is within reach or at rest."""
        away = np.linalg.norm(self.approach.steps_away(episode.o[:-1], episode.ag[:-1]), axis=1)
        at_rest = np.linalg.norm(np.diff(episode.ag, axis=0), axis=1) <= self.still
        return (away <= self.radius) | at_rest | (np.arange(len(episode)) == 0)

    def to_state(self) -> State:
        return asdict(self)

    @classmethod
    def from_state(cls, state: State) -> "Reach":
        return cls(Approach(**state["approach"]), state["radius"], state["still"])


def find_reach(steps: Steps, axes: list[Axis]) -> Reach | None:
    """From the steps in which the object began to move."""
    speed = np.linalg.norm(steps.change[:, steps.goal_entries], axis=1)
    still = JITTER * float(np.sqrt(np.mean(speed**2)))
    follows = np.all(steps.before[1:] == steps.after[:-1], axis=1)
    contact = 1 + np.flatnonzero(follows & (speed[:-1] <= still) & (speed[1:] > still))
    if len(contact) < FEWEST_CONTACTS:
        return None
    is_position = steps.change.std(axis=0) < SLOW * steps.after.std(axis=0)
    approach = approach_to(steps, axes, contact, is_position[: steps.o_width])
    if approach is None:
        return None
    before = steps.rows[contact]
    away = np.linalg.norm(approach.steps_away(before["o"], before["ag"]), axis=1)
    return Reach(approach, float(np.quantile(away, 0.9)), still)
