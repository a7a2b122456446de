"""Sending tensors to a device."""

import torch
from torch import Tensor


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Networks compute in float32, and Apple's GPUs have no float64, so none is sent."""
    if tensor.dtype == torch.float64 and device.type != "cpu":
        tensor = tensor.float()
    if device.type == "cuda" and tensor.is_cpu:  # an ordinary copy would wait for all queued work
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
