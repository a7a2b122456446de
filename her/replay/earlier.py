"""What a sampled transition needs of the rows before it. The buffer holds each step once."""

import numpy as np

from her.core import past
from her.core.data import Array
from her.core.spec import EnvSpec
from her.replay.buffer import EpisodeBuffer


def past_of(spec: EnvSpec, buffer: EpisodeBuffer, positions: Array) -> Array:
    """[*positions.shape, *spec.past_shape]: what the policy remembered at those rows."""
    back, t = np.arange(1, spec.history), buffer.column("t", positions)[..., None]
    rows = buffer.rows(positions[..., None] - np.minimum(back, t))
    return past.decision(spec, rows["o"], rows["ag"], rows["u"], happened=back <= t)


def requested(
    spec: EnvSpec, buffer: EpisodeBuffer, positions: Array, rng: np.random.Generator
) -> Array:
    """Actions that `max_change` would have turned into the stored ones.

    Every request beyond the limit has the same effect. A critic that saw only the actions that were
    taken would have to guess the value of such requests, and the actor would follow its guesses.
    """
    actions, u = spec.actions, buffer.column("u", positions)
    is_first = buffer.column("t", positions)[:, None] == 0
    change = u - np.where(is_first, actions.idle_u, buffer.column("u", positions - 1))
    at_limit = np.isclose(np.abs(change), actions.max_u_change, atol=1e-6)
    return (u + at_limit * rng.random(u.shape) * (np.sign(change) - u)).astype(np.float32)
