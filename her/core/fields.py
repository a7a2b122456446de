"""The table of what an episode records. The collector's arrays and the buffer's rows follow it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from her.core.data import STATE_FIELDS
from her.core.spec import EnvSpec


class Field(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: DTypeLike
    buffer_dtype: DTypeLike | None = None  # where the buffer keeps it in less space

    @property
    def per_state(self) -> bool:
        """An episode of T steps has T+1 rows of such a field, and T of any other."""
        return self.name in STATE_FIELDS


def episode_fields(spec: EnvSpec) -> list[Field]:
    """The widest types come first, so that a row of the buffer needs no padding."""
    return [
        Field("ag", (spec.ag_width,), np.float64),
        Field("g", (spec.g_width,), np.float64),
        Field("info", (spec.info_width,), np.float64),
        Field("o", (spec.o_width,), spec.o_dtype),
        Field("u", (spec.actions.width,), np.float32),
        Field("r", (), np.float64, np.float32),
        Field("task_r", (), np.float64, np.float32),
        Field("goal_r", (), np.float64, np.float32),
        Field("success", (), np.float32, np.float16),
    ]
