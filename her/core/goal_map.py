"""Goals in an observation that does not name them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from her.core.data import Array
from her.core.errors import HerError
from her.core.observations import Entry


@dataclass(frozen=True)
class GoalMap:
    """Where the goals lie in an observation that does not name them.

    The indices are columns of `flat`. Without `desired`, the `achieved` columns are the offset
    between the two goals, and the desired goal is zero.
    """

    observation: tuple[Entry, ...]
    info: tuple[Entry, ...] = ()
    achieved: tuple[int, ...] = ()
    desired: tuple[int, ...] = ()
    radius: float = 0.0  # of success, when the run began
    aim: float = 1.0  # the share of that radius within which the learned reward pays
    shift: tuple[float, ...] = ()  # added to the achieved goal
    hidden: tuple[int, ...] = ()  # these depend on the goal
    previous: tuple[tuple[int, int], ...] = ()  # each entry with the one that holds its last value
    effector: tuple[int, ...] = ()

    @property
    def is_offset(self) -> bool:
        return not self.desired

    @cached_property
    def observation_width(self) -> int:
        return sum(entry.width for entry in self.observation)

    @property
    def width(self) -> int:
        return self.observation_width + sum(entry.width for entry in self.info)

    @cached_property
    def unseen(self) -> frozenset[int]:
        """The columns that tell the episode's own goal, and so would belie a relabelled one."""
        return frozenset([*self.hidden, *(self.desired or self.achieved)])

    def flat(self, observation: Any, info: Any, batch: tuple[int, ...] = ()) -> Array:
        """All numbers side by side, and then a zero."""
        parts = [entry.read(observation, batch) for entry in self.observation]
        for entry in self.info:
            if entry.path[0] not in info:
                raise HerError(
                    f"The goal is in info['{entry.path[0]}'], which is missing. A policy needs it "
                    "as each episode begins: call policy(observation, info=info)."
                )
            parts.append(entry.read(info, batch))
        return np.concatenate([*parts, np.zeros((*batch, 1))], axis=-1)

    def split(self, flat: Any, shift: Any = None) -> dict[str, Any]:
        """A goal dictionary, of arrays; or of tensors, if `shift` is given as one.

        Its observation keeps the indices of the environment's. Unseen entries are zero, a previous
        value becomes the change since, and the effector's offset from the object comes last.
        """
        plus, minus = self._differences
        shift = np.array(self.shift or 0.0) if shift is None else shift
        return {
            "observation": flat[..., plus] - flat[..., minus],
            "achieved_goal": flat[..., list(self.achieved)] + shift,
            "desired_goal": flat[..., list(self.desired or [self.width] * len(self.achieved))],
        }

    def joined(self, o: Array, g: Array, ag: Array) -> Array:
        """The inverse of `split`, for the observation's columns. Hidden ones stay zero."""
        flat = np.zeros((len(o), self.width))
        flat[:, : self.observation_width] = o[:, : self.observation_width]
        flat[:, list(self.achieved)] = ag - np.array(self.shift or 0.0)
        flat[:, list(self.desired)] = g[:, : len(self.desired)]
        for _ in self.previous:  # an entry may be the newer one of another pair
            newer, older = np.transpose(self.previous)
            flat[:, older] = flat[:, newer] - o[:, older]
        return flat[:, : self.observation_width]

    @cached_property
    def _differences(self) -> tuple[list[int], list[int]]:
        zero = self.width
        pairs = [(i, zero) for i in range(self.observation_width)]
        for newer, older in self.previous:
            pairs[older] = newer, older
        pairs += zip(self.effector, self.achieved, strict=False)
        pairs = [(zero, zero) if self.unseen.intersection(pair) else pair for pair in pairs]
        return [plus for plus, _ in pairs], [minus for _, minus in pairs]
