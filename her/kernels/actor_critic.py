"""Updates in native code. The structures are those of actor_critic.h and updates.c."""

import ctypes
from collections.abc import Sequence

import torch
from torch import Tensor

from her.kernels.library import Library
from her.kernels.mlp import NativeMLP

FIGURES = ("critic_loss", "mean_q", "actor_loss", "entropy")
ARRAYS = ("state", "goal", "u", "r", "discount", "state2", "goal2", "noise2", "noise", "d_goal")
_Net = ctypes.POINTER(NativeMLP)


class _Critic(ctypes.Structure):
    _fields_ = (("f", _Net), ("h", _Net))


class _Agent(ctypes.Structure):
    _fields_ = (
        *((name, _Net) for name in ("actor", "target_actor")),
        *((name, ctypes.POINTER(_Critic)) for name in ("critics", "target_critics")),
        *((name, ctypes.c_int) for name in ("critic_count", "states", "goals", "actions")),
    )


class _Batch(ctypes.Structure):
    _fields_ = (
        ("rows", ctypes.c_int),
        *((name, ctypes.c_void_p) for name in ARRAYS),
        *((name, ctypes.c_float) for name in ("low", "high")),
    )


class _Optimizer(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("w", "gradient", "m", "v", "steps")),
        ("size", ctypes.c_size_t),
    )


class _Target(ctypes.Structure):
    _fields_ = (("w", ctypes.c_void_p), ("source", ctypes.c_void_p), ("size", ctypes.c_size_t))


class _Weights(ctypes.Structure):
    _fields_ = (
        ("optimizers", ctypes.POINTER(_Optimizer)),
        ("targets", ctypes.POINTER(_Target)),
        *((name, ctypes.c_int) for name in ("optimizer_count", "target_count")),
    )


class NativeActorCritic:
    def __init__(
        self,
        library: Library,
        actors: Sequence[NativeMLP],
        critics: Sequence[Sequence[Sequence[NativeMLP]]],
        widths: tuple[int, int, int],
    ) -> None:
        """`actors` and `critics` each hold the trained ones and then their targets.

        A critic is its f and its h, or its f alone.
        """
        count = len(critics[0])
        arrays = (
            (_Critic * count)(*(_Critic(*map(ctypes.pointer, nets)) for nets in side))
            for side in critics
        )
        self._agent = ctypes.byref(_Agent(*map(ctypes.pointer, actors), *arrays, count, *widths))
        self._library, self._scratch = (
            library,
            library.features(library.scratch_length(self._agent)),
        )

    def call(
        self,
        name: str,
        arrays: Sequence[Tensor | None],
        value_range: tuple[float, float],
        count: int,
        *more: object,
    ) -> Tensor:
        """Call a kernel with `more` as its last arguments, and return [count, FIGURES].

        `arrays` are float32, in the order of ARRAYS, with the rows of `count` batches.
        """
        kept = [None if array is None else array.contiguous() for array in arrays]
        addresses = (None if array is None else array.data_ptr() for array in kept)
        assert kept[0] is not None
        batch = ctypes.byref(_Batch(kept[0].shape[0] // count, *addresses, *value_range))
        figures = torch.empty(count, len(FIGURES), dtype=torch.float32)
        kernel = getattr(self._library, name)
        kernel(self._agent, batch, self._scratch.data_ptr(), figures.data_ptr(), *more)
        return figures


def native_weights(
    optimizers: Sequence[Sequence[Tensor]], targets: Sequence[Sequence[Tensor]]
) -> object:
    """The `Weights` of updates.c, from the tensors of each `Optimizer` and `Target` there."""

    def table(kind: type[ctypes.Structure], entries: Sequence[Sequence[Tensor]]) -> object:
        rows = (kind(*map(Tensor.data_ptr, tensors), len(tensors[0])) for tensors in entries)
        return (kind * len(entries))(*rows)

    tables = table(_Optimizer, optimizers), table(_Target, targets)
    return ctypes.byref(_Weights(*tables, len(optimizers), len(targets)))
