"""Whether transformed steps behave like recorded ones, by what models of the dynamics predict."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from her.core.data import Array
from her.discovery.axes import driven_entries
from her.discovery.bias import LinearFit, certain_square
from her.discovery.dynamics import Dynamics, ModelInputs, ModelOutputs
from her.discovery.steps import Steps
from her.replay.symmetry import Transform
from her.system.parallel import Parallel

UPDATES, BATCH = 300, 256
MAX_HELD_OUT = 2500
ALLOWED = 2.0  # times the model's own squared error, which also grows where data are thin
EXCESS = 0.01  # further squared error that is allowed, as a share of an output's mean square
PASSING = 0.1  # the same for an error that averages out over a window, such as a wrong gain


class Misfit(NamedTuple):
    output: int | None  # None stands for the mean of all
    size: float  # as a share of the output's root mean square


class Predictions:
    """Those of the learned model and of a linear fit: each entry's change, then the outcomes.

    Both are fitted here, to steps that no symmetry has transformed.
    The main outputs are tested one by one: the achieved goal, the entries that actions drive,
    and the outcomes. Others, such as a finger that wobbles, count only in the mean of all.
    """

    def __init__(self, steps: Steps, rng: np.random.Generator) -> None:
        self._width = steps.width
        x, y = np.hstack([steps.before, steps.u]), np.hstack([steps.change, steps.outcomes])
        weight = steps.weight
        self._mean, self._std = x.mean(axis=0), np.where(np.ptp(x, axis=0), x.std(axis=0), 1)
        self._unit: Array = np.sqrt(np.average(y**2, axis=0, weights=weight))
        self._varies: Array = self._unit > 0
        self._varies[: steps.width] = steps.moves.any(axis=0)
        self._unit[~self._varies] = 1
        is_main = self._varies.copy()
        is_main[: steps.o_width] &= np.isin(np.arange(steps.o_width), driven_entries(steps))
        self._main = np.flatnonzero(is_main)

        is_held = steps.window % 3 == 0
        seed, chances = int(rng.integers(2**31)), weight * ~is_held
        self._model = Dynamics(ModelInputs.of(steps), ModelOutputs.of(steps), seed, Parallel())
        drawn = rng.choice(len(x), UPDATES * BATCH, p=chances / chances.sum())
        self._model.fit(steps.before[drawn], steps.u[drawn], y[drawn], UPDATES)
        y = y / self._unit
        causes = np.flatnonzero(np.append(is_main[: steps.width], np.ones(steps.u.shape[1])))
        self._linear_fit = LinearFit(self._inputs(x), y, causes, steps.window)
        missed = self._linear(x).mean(axis=0) - y
        self.surprise = _squared(missed)[:, causes[causes < steps.width]].max(axis=1, initial=0)
        """Each step's largest squared error in the linear fit, which cannot learn a wall."""
        held = np.flatnonzero(is_held)[:MAX_HELD_OUT]
        self._x, self._y, self._weight = x[held], y[held], weight[held] / weight[held].sum()
        self._starts = np.unique(steps.window[held], return_index=True)[1]
        self._predicted = self._predict(self._network, Transform.identity(x.shape[1]), self._x)

    def added_error(self, transform: Transform) -> Misfit | None:
        """On steps that the network has not seen. It must exceed the allowance by two standard
        errors.
        """
        errors = self._errors(self._predict(self._network, transform, self._x))
        usual = self._errors(self._predicted)
        difference = errors - ALLOWED * usual
        mean = self._weight @ difference
        by_window = np.add.reduceat(self._weight[:, None] * (difference - mean), self._starts)
        excess = mean - 2 * np.linalg.norm(by_window, axis=0)
        if not excess.max() > EXCESS:
            return None
        worst = excess.argmax()
        added = self._weight @ (errors - usual)[:, worst]
        return Misfit([*self._main.tolist(), None][worst], float(np.sqrt(added)))

    def added_bias(self, transform: Transform) -> Misfit | None:
        """In an outcome, or in an entry that the transform moves. Both models must show it: the
        network errs where data are thin, and the linear fit where the dynamics are not linear.
        """
        same = Transform.identity(len(transform))
        changed, usual = (self._predict(self._linear, t, self._x) for t in (transform, same))
        by_network = self._predict(self._network, transform, self._x) - self._predicted
        outputs = self._main[(self._main >= self._width) | np.isin(self._main, transform.moved)]
        errors = (changed - usual)[..., outputs], by_network[:, outputs]
        steady = _shown_by_both(*map(self._window_means, errors))
        for squares, allowed in ((steady, EXCESS), (_shown_by_both(*errors), PASSING)):
            if squares.max(initial=0) > allowed:
                return Misfit(int(outputs[squares.argmax()]), float(np.sqrt(squares.max())))
        return None

    def _window_means(self, x: Array) -> Array:
        """Each held-out step gets the mean of its window."""
        lengths = np.diff(self._starts, append=len(self._x))
        means = np.add.reduceat(x, self._starts, axis=-2) / lengths[:, None]
        return means.repeat(lengths, axis=-2)

    def _errors(self, predicted: Array) -> Array:
        """Each held-out step's squared errors in the main outputs, and then their mean in all."""
        errors = _squared(predicted - self._y)
        return np.column_stack([errors[:, self._main], errors[:, self._varies].mean(axis=1)])

    def _predict(self, model: Callable[[Array], Array], transform: Transform, x: Array) -> Array:
        """Predict from the transformed state and action, and transform the prediction back."""
        predicted, n = model(transform(x)) * self._unit, self._width
        predicted[..., transform.order[:n]] = predicted[..., :n] / transform.scale[:n]
        return predicted / self._unit

    def _network(self, x: Array) -> Array:
        return self._model(*np.hsplit(x, [self._width])) / self._unit

    def _linear(self, x: Array) -> Array:
        return self._linear_fit(self._inputs(x))

    def _inputs(self, x: Array) -> Array:
        return ((x - self._mean) / self._std).clip(-5, 5)


def _shown_by_both(by_fits: Array, by_network: Array) -> Array:
    """[outputs]: the mean square of the error that is certain, and that the two have in common."""
    in_common = np.mean(by_fits.mean(axis=0) * by_network, axis=0)
    return np.minimum(certain_square(by_fits), in_common)


def _squared(errors: Array) -> Array:
    """Capped, so that a few hard steps do not decide. Rare events have a test of their own."""
    return np.minimum(errors**2, 4)
