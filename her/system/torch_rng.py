"""Torch's global generators: the CPU's, and one for each GPU."""

from contextlib import AbstractContextManager

import torch

from her.core.data import State


def forked() -> AbstractContextManager[None]:
    """Afterwards the CPU's generator is as it was. So are the GPUs', if CUDA had started."""
    gpus = torch.cuda.device_count() if torch.cuda.is_initialized() else 0
    return torch.random.fork_rng(devices=range(gpus))


def state(device: torch.device) -> State:
    saved = {"torch_rng": torch.get_rng_state().numpy()}
    if device.type == "cuda":
        saved["cuda_rng"] = torch.cuda.get_rng_state(device).numpy()
    return saved


def load(saved: State, device: torch.device) -> None:
    """`saved` may come from a run on another device."""
    if saved["torch_rng"] is not None:
        torch.set_rng_state(torch.tensor(saved["torch_rng"]))
    if "cuda_rng" in saved and device.type == "cuda":
        torch.cuda.set_rng_state(torch.tensor(saved["cuda_rng"]), device)
