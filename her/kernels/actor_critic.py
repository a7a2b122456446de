"""An update's gradients in one native call. The structures are those of actor_critic.h."""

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

    def add_gradients(
        self,
        method: str,
        arrays: Sequence[Tensor | None],
        value_range: tuple[float, float],
        figures: int,
        *more: float,
    ) -> dict[str, Tensor]:
        """Call `<method>_gradients` with `more` as its last arguments; return the first `figures`.

        `arrays` are float32, in the order of ARRAYS.
        """
        kept = [None if array is None else array.contiguous() for array in arrays]
        addresses = (None if array is None else array.data_ptr() for array in kept)
        assert kept[0] is not None
        batch = ctypes.byref(_Batch(kept[0].shape[0], *addresses, *value_range))
        out = torch.empty(len(FIGURES), dtype=torch.float32)
        kernel = getattr(self._library, f"{method}_gradients")
        kernel(self._agent, batch, self._scratch.data_ptr(), out.data_ptr(), *more)
        return dict(zip(FIGURES[:figures], out.unbind(), strict=False))
