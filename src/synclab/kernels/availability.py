"""Where the Triton kernels can run. Everywhere else, a PyTorch form takes their place."""

from functools import cache
from importlib.util import find_spec

import torch


@cache
def triton_obstacle(device: torch.device) -> str | None:
    """Why tensors on ``device`` cannot use the Triton kernels, if they cannot."""
    if device.type != "cuda" or torch.version.cuda is None:
        return "needs an NVIDIA GPU"
    if find_spec("triton") is None:
        return "needs Triton: pip install triton"
    if torch.cuda.get_device_capability(device) < (8, 0):
        return "needs a GPU of compute capability 8.0 or later"
    return None
