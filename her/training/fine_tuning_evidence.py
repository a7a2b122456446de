"""The evidence on which fine-tuning gives up its supports."""

from collections.abc import Callable

import numpy as np

from her.core.data import Array, Batch, Observation
from her.core.past import with_past

Value = Callable[[Observation, Array | None], Array]
"""The critic's values of some actions, or of the actor's if there are none."""

FEATURES, RIDGE = 64, 10.0  # of the regression: its random features, and its penalty


def critic_skill(value: Value, batch: Batch, discount: Array) -> float:
    """The share of the critic's squared TD error that knowing the action removes, from -1 to 1:

        y     = r + discount * Q(state2, pi(state2))
        skill = 1 - mean((y - Q(state, u))^2) / mean((y - Q(state, pi(state)))^2)

    It is above zero only if the critic knows what difference an action makes.
    """
    before = with_past(Observation(batch.o, batch.g, batch.ag), batch.past[:, 0])
    after = with_past(Observation(batch.o2, batch.g, batch.ag2), batch.past[:, 1])
    y = batch.r + discount * value(after, None)
    knowing, not_knowing = (float(np.mean((y - value(before, u)) ** 2)) for u in (batch.u, None))
    return max(-1.0, 1 - knowing / not_knowing) if not_knowing else 0.0


def old_steps_help(old: Array, own: Array, newest: int) -> bool:
    """Whether the buffer rows `old` help to predict the `newest` of the rows `own`.

    A ridge regression on random features predicts each step's change. It is fitted to the other
    rows of `own`, with and without `old`. The achieved goal is judged apart from the observation,
    where a change in how the object alone moves would be lost among the many entries.
    """
    rows = np.concatenate([old, own])
    states, steps = np.hstack([rows["o"], rows["ag"]]), np.flatnonzero(rows["left"] > 0)
    # The action before counts too, since actions may be late. An episode's last row has zeros.
    x = _standardised(np.hstack([states[steps], rows["u"][steps], rows["u"][steps - 1]]))
    y = _standardised(states[steps + 1] - states[steps])
    mixing = np.random.default_rng(0).normal(size=(x.shape[1], FEATURES)) / np.sqrt(x.shape[1])
    x = np.hstack([x, np.maximum(x @ mixing, 0), np.ones((len(x), 1))])
    tested = steps >= len(rows) - newest

    def errors(fitted: Array) -> Array:
        a, b = x[fitted], y[fitted]
        w = np.linalg.solve(a.T @ a + RIDGE * np.eye(a.shape[1]), a.T @ b)
        of_entries = np.square(x[tested] @ w - y[tested]).mean(axis=0)
        return np.array([part.sum() for part in np.split(of_entries, [rows["o"].shape[1]])])

    return bool(np.all(errors(~tested) <= errors(~tested & (steps >= len(old)))))


def _standardised(x: Array) -> Array:
    return (x - x.mean(axis=0)) / np.maximum(x.std(axis=0), 1e-6)
