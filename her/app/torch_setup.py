"""A run's threads and kernels."""

import contextlib
from collections.abc import Iterator

import torch

from her.app.devices import choose_device
from her.core.errors import HerError
from her.kernels import library
from her.kernels.mlp import ACTIVATIONS
from her.nn import torch_rng
from her.settings.schema import Settings
from her.system.parallel import Parallel

BUILD = "With gcc or clang installed, run: python -m her.kernels.build"


@contextlib.contextmanager
def for_small_networks(threads: int) -> Iterator[None]:
    cudnn = torch.backends.cudnn
    threads_before, deterministic_before = torch.get_num_threads(), cudnn.deterministic
    torch.set_num_threads(threads)
    cudnn.deterministic = True  # so that convolutions on a GPU repeat exactly
    try:
        with torch_rng.forked():
            yield
    finally:
        torch.set_num_threads(threads_before)
        cudnn.deterministic = deterministic_before


def choose_kernels(
    settings: Settings, parallel: Parallel
) -> tuple[library.Library | None, str | None]:
    """The native library, or None for torch; and a note, if `auto` falls back for want of one."""
    if settings.kernels == "torch":
        return None, None
    activation = settings.agent.given.get("activation", "relu")
    obstacle = None
    if settings.agent.name == "es":
        obstacle = "agent=es takes no gradients"
    elif choose_device(settings, parallel).type != "cpu":
        obstacle = f"they run on a CPU, and not with device={settings.device}"
    elif settings.threads > 1:
        obstacle = "they use one thread, and threads is more than 1"
    elif activation not in ACTIVATIONS:
        obstacle = f"they have {', '.join(ACTIVATIONS)}, and not agent.activation={activation}"
    found = _common(None if obstacle else library.load(), parallel)
    if settings.kernels == "native" and not found:
        cause = f"{obstacle}. Use kernels=auto." if obstacle else f"they are not built. {BUILD}"
        raise HerError(f"The native kernels cannot be used: {cause}")
    if found or obstacle:
        return found, None
    return None, f"The native kernels are not built, so updates run on torch, more slowly. {BUILD}"


def _common(own: library.Library | None, parallel: Parallel) -> library.Library | None:
    """The widest that all ranks have. They must round alike, or their weights would drift apart."""
    each = parallel.gather(library.supported() if own else [])
    shared = [name for name in each[0] if all(name in names for names in each)]
    return library.load(shared[-1]) if shared else None


def kernels_name() -> str:
    return f"native ({library.active.instruction_set})" if library.active else "torch"
