"""Which entries belong to which of several objects."""

from dataclasses import dataclass

import numpy as np

from her.core.data import Array

Entries = tuple[int, ...]
WEAK = 0.15  # of a stride
CLEARANCE = 2.0  # strides
ABSENT = -1  # pads the goal of an object that has fewer entries than others, and reads as zero


@dataclass(frozen=True)
class Objects:
    """The networks see one object at a time, in its *view*. A view's goal is that object's entries.

    Its observation is the `shared` entries, the object's `own`, the effector's offset from it, the
    offset of the other object that is nearest to the effector, and, unless the objects are alike,
    which of them this is. Where no effector is known, this object takes its place.
    """

    goals: tuple[Entries, ...]  # of each object; the same position means the same for all
    own: tuple[Entries, ...]  # likewise, in the observation
    shared: Entries  # the rest of the observation, such as the robot's entries
    effector: Entries  # the positions in `shared` of what moves the objects, if that is known
    gain: tuple[tuple[float, ...], ...]  # the change of each of those under each full action
    alike: bool
    up: tuple[float, ...]  # the direction in which goals leave the floor, or zeros
    settling: int  # the first steps of an episode, in which objects drop into place
    radii: tuple[float, ...]  # along each entry, within which an object is at its goal
    radii_are_guessed: bool  # a dense reward does not show them
    aim: float  # the share of the radii within which the policy takes an object to be placed

    def __len__(self) -> int:
        return len(self.goals)

    def split(self, g: Array) -> Array:
        """[..., a whole goal] to [..., objects, an object's goal]"""
        return np.concatenate([g, np.zeros((*g.shape[:-1], 1))], axis=-1)[..., self.goals]

    @property
    def goal_width(self) -> int:
        return len(self.radii)

    @property
    def as_setting(self) -> list[list[int]]:
        return [[entry for entry in goal if entry != ABSENT] for goal in self.goals]

    @property
    def effector_entries(self) -> list[int]:
        """In the whole observation."""
        return [self.shared[i] for i in self.effector]

    @property
    def stride(self) -> float:
        """How far a full action moves the effector."""
        return float(np.linalg.norm(self.gain, axis=0).max())

    @property
    def grips(self) -> Array:
        """For each action, whether it hardly moves the effector, and so may work a gripper."""
        return np.linalg.norm(self.gain, axis=0) < WEAK * self.stride

    @property
    def are_lifted(self) -> bool:
        """Whether some goals are off the floor, and the effector may be able to grip."""
        return bool(self.effector and any(self.up) and self.grips.any())

    @property
    def clearance(self) -> float:
        """An object may still be in the grip of an effector that is nearer than this."""
        return CLEARANCE * self.stride if self.are_lifted else 0.0

    @property
    def offset_columns(self) -> slice:
        """Where a view has the effector's offset from its object."""
        start = len(self.shared) + len(self.own[0])
        return slice(start, start + len(self.effector))

    @property
    def view_widths(self) -> dict[str, int]:
        """The parts of a view's observation."""
        return {
            "shared": len(self.shared),
            "object": len(self.own[0]),
            "offset": len(self.effector),
            "neighbour": self.goal_width,
            "which": 0 if self.alike else len(self),
        }
