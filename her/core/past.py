"""The earlier decisions that a policy with a `history` sees.

Each is a row of the observation, the achieved goal and the action that followed, which is one-hot
if it is discrete. The newest comes first. Before an episode's start, they repeat its first state,
with zeros for the action. On the way to a network, they follow the columns of `o`.
"""

import numpy as np

from her.core.data import Array, Observation
from her.core.spec import EnvSpec


def decision(spec: EnvSpec, o: Array, ag: Array, u: Array, happened: Array | bool = True) -> Array:
    """The arrays may have any leading axes."""
    action = u == np.arange(spec.actions.classes) if spec.actions.classes else u
    return np.concatenate([o, ag, action * np.expand_dims(happened, -1)], axis=-1, dtype=np.float64)


def at_start(spec: EnvSpec, seen: Observation) -> Array:
    """[rows, *spec.past_shape], for episodes that begin with `seen`."""
    first = decision(spec, seen.o, seen.ag, np.zeros((len(seen.o), spec.actions.width)), False)
    return first[:, None].repeat(spec.history - 1, axis=1)


def with_past(seen: Observation, past: Array) -> Observation:
    if not past.size:
        return seen
    return seen._replace(o=np.hstack([seen.o, past.reshape(len(past), -1)]))
