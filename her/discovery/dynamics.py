"""The learned model of the dynamics. It imagines steps, and tests symmetries."""

from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from her.core.data import Array, State
from her.discovery.axes import contacts
from her.discovery.reach import find_effector
from her.discovery.steps import Steps
from her.nn.mlp import MLP
from her.nn.optim import Optimizer, Target, flushing_denormals
from her.system import torch_rng
from her.system.parallel import Parallel

HIDDEN, LR, WEIGHT_DECAY = (64, 64, 64), 5e-3, 0.1
AVERAGED = 0.03  # the share of the way that the averaged weights move in an update
SQUARED_BELOW = 0.05  # larger errors count by their size, so the model predicts medians
STATE_WEIGHT = 0.6  # of a state's entries among the inputs, beside the action and the offset
MAIN_WEIGHT = 6.0  # in the loss, of the effector's place, the object's, and the outcomes
MOVES_WEIGHT = 0.3  # of the logit, beside all the outputs together
QUIET = 0.1  # an entry is the object's if its `Steps.change_at_rest` is less
EXACT = 1e-3  # an output follows from others if they explain all but this share of it
BEYOND = 1.5  # a prediction is at most this many times as large as any that was seen


@dataclass(frozen=True)
class ModelInputs:
    """Whether an object moves depends on the effector's offset from it, which is small beside
    either position. So that offset is an input of its own.
    """

    positions: Array  # [2, N]: the effector's entries and the object's, if there are such
    mean: Array
    scale: Array

    @classmethod
    def of(cls, steps: Steps) -> "ModelInputs":
        positions = np.zeros((2, 0), int)
        if steps.goal_moves.any():
            effector = find_effector(steps, contacts(steps, steps.goal_entries))
            positions = positions if effector is None else np.array([effector, steps.goal_entries])
        x = _with_offset(steps.before, steps.u, positions)
        mean = steps.weight @ x
        std = np.sqrt(steps.weight @ (x - mean) ** 2)
        for column in range(-positions.shape[1], 0):
            std[column] = max(x[steps.goal_moves, column].std(), std[column] / 10)
        scale = 1 / np.where(np.ptp(x, axis=0), std, 1)
        scale[: steps.width] *= STATE_WEIGHT
        return cls(positions, mean, scale)

    def __call__(self, states: Array, u: Array) -> Array:
        """The inverse hyperbolic sine tames outliers."""
        x = (_with_offset(states, u, self.positions) - self.mean) * self.scale
        return np.arcsinh(x.astype(np.float32))


@dataclass(frozen=True)
class ModelOutputs:
    """The network predicts the `free` outputs, and last the logit that the achieved goal moves.

    A policy would learn to use any error that never occurs in reality. So the other outputs keep
    their exact relations to the free ones, and an object at rest stays exactly where it is.
    """

    free: Array
    implied: Array  # [free, outputs]: all outputs, from the free ones in their `usual` units
    # These have an entry for each free output.
    usual: Array
    largest: Array
    least_move: Array  # beyond which the achieved goal has moved
    of_object: Array  # whether it is 0 while the achieved goal rests

    @classmethod
    def of(cls, steps: Steps) -> "ModelOutputs":
        y, goal = np.hstack([steps.change, steps.outcomes]), steps.goal_entries
        largest = np.abs(y).max(axis=0)
        usual = np.append(steps.weight @ np.abs(steps.change), largest[steps.width :])
        free = _independent(y, first=goal)
        implied = np.linalg.lstsq(y[:, free] / usual[free], y, rcond=None)[0]
        least_move, of_object = np.full(y.shape[1], np.inf), np.zeros(y.shape[1], bool)
        least_move[goal] = steps.least_move[goal]
        of_object[: steps.width] = steps.change_at_rest < QUIET
        return cls(free, implied, *(x[free] for x in (usual, largest, least_move, of_object)))

    def targets(self, y: Array) -> tuple[Array, Array]:
        """For the network's outputs, and for its logit."""
        free = y[:, self.free]
        return np.arcsinh(free / self.usual), np.max(np.abs(free) > self.least_move, axis=1)

    def __call__(self, predicted: Array) -> Array:
        limit, rests = np.arcsinh(BEYOND * self.largest / self.usual), predicted[:, -1:] < 0
        free = np.sinh(predicted[:, :-1].clip(-limit, limit)) * ~(rests & self.of_object)
        return free @ self.implied


class Dynamics:
    """From a state and an action, predicts each entry's change and then the step's outcomes.

    A state is an observation followed by its achieved goal. See `Steps` for the outcomes.
    """

    def __init__(
        self, inputs: ModelInputs, outputs: ModelOutputs, seed: int, parallel: Parallel
    ) -> None:
        self._inputs, self._outputs = inputs, outputs
        with torch_rng.forked():
            torch.default_generator.manual_seed(seed)
            self._net = MLP([len(inputs.mean), *HIDDEN, len(outputs.free) + 1], True, "elu")
        self._optimizer = Optimizer(self._net, LR, parallel)
        self._averaged = Target(self._net)

    def __call__(self, states: Array, u: Array) -> Array:
        return self._outputs(self._averaged.net.of_array(self._inputs(states, u)))

    def fit(
        self,
        states: Array,
        u: Array,
        y: Array,
        updates: int,
        pause: Callable[[], None] | None = None,
    ) -> None:
        """Each update takes an equal part of the rows, and follows a call of `pause`.

        All ranks call this together.
        """
        targets, moves = self._outputs.targets(y)
        free = self._outputs.free
        is_main = np.isin(free, self._inputs.positions) | (free >= states.shape[1])
        weights = np.where(is_main, MAIN_WEIGHT, 1)
        weights = weights / weights.sum() * (moves[:, None] | ~self._outputs.of_object)
        arrays = self._inputs(states, u), targets, weights, moves
        batches = (torch.from_numpy(x.astype(np.float32)).chunk(updates) for x in arrays)
        with flushing_denormals():
            for x, target, weight, moved in zip(*batches, strict=True):
                if pause:
                    pause()
                predicted, logit = self._net(x).split([target.shape[1], 1], dim=1)
                errors = smooth_l1_loss(predicted, target, reduction="none", beta=SQUARED_BELOW)
                of_logit = binary_cross_entropy_with_logits(logit[:, 0], moved)
                self._optimizer.minimize((errors * weight).sum() / len(x) + MOVES_WEIGHT * of_logit)
                self._optimizer.flat.mul_(1 - LR * WEIGHT_DECAY)
                self._averaged.flat.lerp_(self._optimizer.flat, AVERAGED)

    def state(self) -> State:
        return {
            "inputs": asdict(self._inputs),
            "outputs": asdict(self._outputs),
            "optimizer": self._optimizer.state(),
            "averaged": self._averaged.flat.numpy().copy(),
        }

    @classmethod
    def from_state(cls, state: State, parallel: Parallel) -> "Dynamics":
        model = cls(ModelInputs(**state["inputs"]), ModelOutputs(**state["outputs"]), 0, parallel)
        model._optimizer.load(state["optimizer"])
        model._averaged.flat.copy_(torch.as_tensor(state["averaged"]))
        return model


def _independent(y: Array, first: Array) -> Array:
    """The columns that do not follow linearly from earlier ones, with the columns `first` first."""
    order = np.append(first, np.setdiff1d(np.arange(y.shape[1]), first))
    order = order[y[:, order].any(axis=0)]
    tall = np.pad(y[:, order], [(0, len(order)), (0, 0)])  # each column needs a diagonal entry
    unexplained = np.abs(np.diag(np.linalg.qr(tall, mode="r")))
    return order[unexplained > EXACT * np.linalg.norm(y[:, order], axis=0)]


def _with_offset(states: Array, u: Array, positions: Array) -> Array:
    return np.hstack([states, u, states[:, positions[0]] - states[:, positions[1]]])
