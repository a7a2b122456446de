"""A search in the views of several objects looks at the robot and one object alone.

The nearest neighbour changes in leaps, which no model explains. Its offset is a difference of
goals, so what a symmetry does to it follows from what it does to a goal.
"""

from dataclasses import replace

import numpy as np

from her.core.data import Array
from her.core.spec import EnvSpec
from her.replay.buffer import row_type
from her.replay.symmetry import Symmetry, Transform, Translation


def searched_part(view: EnvSpec) -> EnvSpec:
    kept = tuple(entry for entry in view.observations.o if entry.name not in ("neighbour", "which"))
    return replace(view, observations=replace(view.observations, o=kept), info=())


def narrowed(rows: Array, searched: EnvSpec, settling: int) -> Array:
    """A buffer's rows, without the last columns of `o` and `info` that `searched` lacks.

    Episodes begin after their `settling` steps, which would look like contacts.
    """
    rows = rows[rows["t"] >= settling]
    narrow = np.zeros(len(rows), row_type(searched))
    for name in narrow.dtype.names or ():
        narrow[name] = rows[name][tuple(map(slice, narrow[name].shape))]
    narrow["t"] -= settling
    return narrow


def widened(found: Symmetry | Translation, o_width: int) -> Symmetry | Translation:
    """For whole views. A translation leaves offsets as they are."""
    if isinstance(found, Translation) or len(found.observation) == o_width:
        return found
    of_offset = replace(found.goal, offset=np.zeros(len(found.goal)))
    rest = Transform.identity(o_width - len(found.observation) - len(of_offset))
    return replace(found, observation=Transform.side_by_side(found.observation, of_offset, rest))
