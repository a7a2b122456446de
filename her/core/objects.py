"""Which entries belong to which of several objects."""

from dataclasses import dataclass

import numpy as np

from her.core.data import Array

Entries = tuple[int, ...]
ABSENT = -1  # pads the goal of an object that has fewer entries than others, and reads as zero


@dataclass(frozen=True)
class Objects:
    """The networks see one object at a time, in its *view*. A view's goal is that object's entries.

    Its observation is the `shared` entries, the object's `own`, the offsets from it of the effector
    and of the nearest other object, and, unless the objects are alike, which of them this is.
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
    def view_widths(self) -> dict[str, int]:
        """The parts of a view's observation."""
        return {
            "shared": len(self.shared),
            "object": len(self.own[0]),
            "offset": len(self.effector),
            "neighbour": self.goal_width,
            "which": 0 if self.alike else len(self),
        }
