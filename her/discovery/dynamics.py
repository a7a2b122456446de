"""A small model of the dynamics, which judges a transform on steps that it has not seen."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import huber_loss

from her.core.data import Array
from her.discovery.axes import DRIVEN, correlations
from her.discovery.steps import Steps
from her.nn import torch_rng
from her.nn.mlp import MLP
from her.nn.optim import Optimizer, flushing_denormals
from her.replay.symmetry import Transform
from her.system.parallel import Parallel

HIDDEN, BATCH = (64, 64), 256
SCHEDULE = ((220, 1e-2), (80, 2e-3))  # updates, and their learning rate
MOST_HELD_OUT = 2500
ALLOWED = 2.0  # times the model's own squared error, which also grows where data are thin


class Dynamics:
    """Predicts each entry's change, and what else a step brings: extra reward, an end, `info`."""

    def __init__(self, steps: Steps, rng: np.random.Generator) -> None:
        self._width, rows = steps.width, steps.rows
        x = np.hstack([steps.before, steps.u])
        y = np.column_stack([steps.change, rows["task_r"], rows["terminated"], rows["info"]])
        goal_moves = steps.moves[:, steps.goal_entries].any(axis=1)
        # Steps that move the achieved goal may be rare. Together they get half of the weight.
        weight = np.where(goal_moves, 1 + 1 / max(goal_moves.mean(), 0.02), 1)
        self._mean, self._std = x.mean(axis=0), np.where(np.ptp(x, axis=0), x.std(axis=0), 1)
        self._unit: Array = np.sqrt(np.average(y**2, axis=0, weights=weight))
        self._judged: Array = self._unit > 0
        self._judged[: steps.width] = steps.moves.any(axis=0)
        self._unit[~self._judged] = 1
        is_main = np.ones(y.shape[1], bool)
        with_actions = np.abs([correlations(steps.change, u) for u in steps.u.T]).max(axis=0)
        is_main[: steps.o_width] = with_actions[: steps.o_width] > DRIVEN
        self._is_main = is_main[self._judged]

        is_held = steps.window % 3 == 0
        self._fit(x[~is_held], y[~is_held] / self._unit, weight[~is_held], rng)
        errors = self._errors(Transform.identity(x.shape[1]), x, y)
        self.surprise = errors.max(axis=1)
        """Each step's largest squared error."""
        held = np.flatnonzero(is_held)[:MOST_HELD_OUT]
        self._x, self._y, self._weight = x[held], y[held], weight[held] / weight[held].sum()
        self._starts = np.unique(steps.window[held], return_index=True)[1]
        self._own_errors = errors[held]

    def excess(self, transform: Transform) -> float:
        """How much worse than allowed the transformed steps are predicted, as a share of the
        outputs' mean square, and less two standard errors.

        These are judged one by one: the achieved goal, entries that an action drives, the extra
        reward, the end and `info`. Minor entries, such as a finger that wobbles, count only in the
        mean of all.
        """
        difference = self._errors(transform, self._x, self._y) - ALLOWED * self._own_errors
        difference = np.column_stack([difference[:, self._is_main], difference.mean(axis=1)])
        mean = self._weight @ difference
        by_window = np.add.reduceat(self._weight[:, None] * (difference - mean), self._starts)
        return float((mean - 2 * np.linalg.norm(by_window, axis=0)).max(initial=-1))

    def _errors(self, transform: Transform, x: Array, y: Array) -> Array:
        """Predict from the transformed state and action, and transform the prediction back."""
        with torch.no_grad():
            predicted = self._net(self._inputs(transform(x))).numpy() * self._unit
        n = self._width
        predicted[:, transform.order[:n]] = predicted[:, :n] / transform.scale[:n]
        return np.minimum(((predicted - y) / self._unit)[:, self._judged] ** 2, 4)

    def _fit(self, x: Array, y: Array, weight: Array, rng: np.random.Generator) -> None:
        inputs, targets = self._inputs(x), torch.from_numpy(y).float()
        with torch_rng.forked(), flushing_denormals():
            torch.default_generator.manual_seed(int(rng.integers(2**31)))
            self._net = MLP([x.shape[1], *HIDDEN, y.shape[1]], layer_norm=True)
            for updates, lr in SCHEDULE:
                optimizer = Optimizer(self._net, lr, Parallel())
                drawn = rng.choice(len(x), (updates, BATCH), p=weight / weight.sum())
                for rows in torch.from_numpy(drawn):
                    optimizer.minimize(
                        huber_loss(self._net(inputs[rows]), targets[rows], delta=0.3)
                    )

    def _inputs(self, x: Array) -> Tensor:
        return torch.from_numpy(((x - self._mean) / self._std).clip(-5, 5)).float()
