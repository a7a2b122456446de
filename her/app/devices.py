"""Which device a rank's networks run on."""

import itertools

import torch

from her.core.errors import HerError
from her.settings.schema import BATCH_SIZE, Settings
from her.system.parallel import Parallel

# Multiplications in one pass of a batch through the hidden layers. With fewer, a core finishes an
# update in a few milliseconds, about what launching its kernels on a GPU takes.
WORTH_A_GPU = 10**8


def choose_device(settings: Settings, parallel: Parallel, has_images: bool = False) -> torch.device:
    """The ranks of a machine take its GPUs in turn."""
    name = settings.device
    if name == "auto" and (has_images or _multiplications(settings) >= WORTH_A_GPU):
        name = next(filter(_is_available, ("cuda", "mps")), "cpu")
    if name in ("auto", "cpu"):
        return torch.device("cpu")
    device, gpus = torch.device(name), max(1, torch.cuda.device_count())
    if not _is_available(device.type) or (device.index or 0) >= gpus:
        raise HerError(f"device={name} is not available to this build of torch. Use device=cpu.")
    return torch.device("cuda", parallel.rank_on_host % gpus) if name == "cuda" else device


def claim_gpu(settings: Settings, parallel: Parallel) -> None:
    """Make "cuda" mean this rank's GPU, to simulators and plug-ins too."""
    if settings.device != "cpu" and torch.cuda.is_available():
        device = choose_device(settings, parallel, has_images=True)
        if device.type == "cuda":
            torch.cuda.set_device(device)


def _is_available(kind: str) -> bool:
    return torch.cuda.is_available() if kind == "cuda" else torch.backends.mps.is_available()


def _multiplications(settings: Settings) -> int:
    rows = BATCH_SIZE if settings.batch_size == "auto" else settings.batch_size
    layers = (settings.agent.given.get(key, []) for key in ("actor_hidden", "critic_hidden"))
    return rows * sum(a * b for widths in layers for a, b in itertools.pairwise(widths))
