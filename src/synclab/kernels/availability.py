"""Decides whether the Triton kernels can run on a device. If not, callers use PyTorch's operations."""

import warnings
from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor


@cache
def triton_unavailable_reason(device: torch.device) -> str | None:
    """Why ``device`` cannot run the Triton kernels, as a phrase like "needs Triton", or None if it can."""
    if device.type != "cuda" or torch.version.cuda is None:
        return "needs an NVIDIA GPU"
    if find_spec("triton") is None:
        return "needs Triton: pip install triton"
    if torch.cuda.get_device_capability(device) < (8, 0):
        return "needs a GPU of compute capability 8.0 or later"
    return _build_failure_reason(device)


def can_fuse(*tensors: Tensor) -> bool:
    """Whether a codec's kernel can take these tensors: contiguous, non-empty fp32 on a device with Triton."""
    return triton_unavailable_reason(tensors[0].device) is None and all(
        tensor.dtype == torch.float32 and tensor.is_contiguous() and tensor.numel() for tensor in tensors
    )


def _build_failure_reason(device: torch.device) -> str | None:
    """Launch one small kernel, and return why that failed, or None.

    Triton imports without a C compiler, and fails only at the first launch.
    """
    try:
        from synclab.kernels.codecs_triton import quantise

        values, error, scales = torch.zeros(3, 256, dtype=torch.float32, device=device)
        quantise(values, error, scales, torch.empty_like(values, dtype=torch.int8), 8, 256, feedback=True)
    except torch.OutOfMemoryError:
        raise
    except Exception as failure:
        cause = str(failure).strip().partition("\n")[0][:200]
        reason = f"needs a C compiler and Python's headers, and Triton could not build one ({cause})"
        warnings.warn(f"PyTorch's slower forms take the kernels' place. A kernel {reason}.", stacklevel=2)
        return reason
    return None
