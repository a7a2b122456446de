"""Torch's devices and threads."""

import contextlib
from collections.abc import Iterator

import torch

from her.core.errors import HerError
from her.system import torch_rng


def claim_gpu(device: str, rank_on_host: int) -> str | None:
    """The GPU that the setting `device` allows this rank. The ranks of a host take theirs in turn.

    From now on, "cuda" means that one, to simulators and plug-ins too.
    """
    kind, _, index = device.partition(":")
    count = torch.cuda.device_count() if kind != "cpu" and torch.cuda.is_available() else 0
    if kind in ("auto", "cuda") and int(index or 0) < count:
        torch.cuda.set_device(gpu := f"cuda:{index or rank_on_host % count}")
        return gpu
    if kind in ("auto", "mps") and torch.backends.mps.is_available():
        return "mps"
    if kind not in ("auto", "cpu"):
        raise HerError(f"device={device} is not available to this build of torch. Use device=cpu.")
    return None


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
