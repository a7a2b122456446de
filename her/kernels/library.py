"""Finding the compiled kernels, and switching them on."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from pathlib import Path

import torch

from her.kernels import build
from her.system.parallel import Parallel

HOW_TO_BUILD = "With gcc or clang installed, run: python -m her.kernels.build"
_POINTER, _INT, _FLOAT, _DOUBLE = ctypes.c_void_p, ctypes.c_int, ctypes.c_float, ctypes.c_double
ARGUMENTS = {
    "tape_length": [_POINTER],
    "widest_layer": [_POINTER],
    "forward": [_POINTER, _INT, _POINTER, _POINTER, _POINTER, _INT],
    "backward": [_POINTER, _INT, *[_POINTER] * 4],
    "adam": [*[_POINTER] * 5, ctypes.c_size_t, _DOUBLE],
    "scratch_length": [_POINTER],
    "ddpg_gradients": [*[_POINTER] * 4, _INT, _FLOAT],
    "sac_gradients": [*[_POINTER] * 4, _INT, _FLOAT, _FLOAT],
    "dqn_gradients": [_POINTER] * 4,
    "run_updates": [*[_POINTER] * 5, _INT, _POINTER, _FLOAT],
    "convolve": [_POINTER, _POINTER, _INT, _POINTER],
    "convolve_backward": [_POINTER, _POINTER, _INT, *[_POINTER] * 3],
    "draw_positions": [_POINTER, _POINTER, _INT, _DOUBLE, _POINTER, _POINTER],
    "future_goals": [_POINTER, _POINTER, _INT, _POINTER, _DOUBLE, _DOUBLE, _INT, *[_POINTER] * 2],
    "transform_rows": [_POINTER, *[_INT] * 3, *[_POINTER] * 4, _INT, *[_POINTER] * 4],
    "normalise_rows": [_POINTER, *[_INT] * 3, *[_POINTER] * 4, _DOUBLE, _DOUBLE, *[_POINTER] * 2],
}


class Library(ctypes.CDLL):
    """The kernels, compiled for one instruction set."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self.instruction_set = path.stem.partition("-")[0]
        for name, types in ARGUMENTS.items():
            getattr(self, name).argtypes = types
        self.block, self._feature_bytes = self.rows_per_block(), self.bytes_per_feature()

    def features(self, count: int) -> torch.Tensor:
        """Memory for `count` features. Torch aligns it to 64 bytes, as vectors need."""
        return torch.empty(count * self._feature_bytes, dtype=torch.uint8)


active: Library | None = None
"""The library that sampling, MLPs and optimisers use. With none, they use NumPy and torch."""


@contextlib.contextmanager
def using(library: Library | None) -> Iterator[None]:
    global active
    before, active = active, library
    try:
        yield
    finally:
        active = before


def supported() -> list[str]:
    """The instruction sets that this processor has, the widest last."""
    names, widest = list(build.INSTRUCTION_SETS), torch.backends.cpu.get_cpu_capability().lower()
    return names[: names.index(widest) + 1] if widest in names else names[:1]


@functools.cache
def load(instruction_set: str | None = None) -> Library | None:
    """By default the widest that is supported. None if it has not been built."""
    for name in [instruction_set] if instruction_set else reversed(supported()):
        if (path := build.FOLDER / build.library_name(name)).exists():
            return Library(path)
    return None


def common(parallel: Parallel) -> str | None:
    """The widest instruction set that is built and that all ranks have.

    Ranks must round alike, or their weights would drift apart.
    """
    each = parallel.gather([name for name in supported() if load(name)])
    return next((name for name in each[0][::-1] if all(name in own for own in each)), None)
