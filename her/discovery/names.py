"""Findings in words, with entries under the observation's own keys."""

import itertools
from collections.abc import Iterable

import numpy as np

from her.core.spec import EnvSpec
from her.replay.symmetry import Transform


class Names:
    """Of a transform's entries: the observation's, the achieved goal's and the action's."""

    def __init__(self, spec: EnvSpec) -> None:
        arrays = [(e.name, e.width) for e in spec.observations.o + spec.observations.ag]
        arrays.append(("action", spec.actions.width))
        self._entries = [(key, i) for key, width in arrays for i in range(width)]

    def __call__(self, entries: Iterable[int]) -> str:
        """For example, "observation[0, 3], action[0]"."""
        groups = itertools.groupby((self._entries[i] for i in entries), key=lambda pair: pair[0])
        return ", ".join(f"{key}{[i for _, i in group]}" for key, group in groups)

    def describe(self, transform: Transform) -> str:
        order, index = transform.order, np.arange(len(transform))
        flipped = (order == index) & (transform.scale < 0)
        shifted = (order == index) & ~flipped & (transform.offset != 0)
        kinds = {"mirrors": index[flipped], "shifts": index[shifted]}
        parts = [f"{verb} {self(entries)}" for verb, entries in kinds.items() if len(entries)]
        if len(first := index[order > index]):
            parts.append(f"swaps {self(first)} with {self(order[first])}")
        return "; ".join(parts)
