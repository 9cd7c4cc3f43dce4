"""A convolution layer whose backward pass uses synclab's own *local gradient*: that of the input.

Pushing and pulling that gradient follow "Efficient mapping of the training of Convolutional Neural Networks
to a CUDA-based cluster" (2012). This module chooses between the implementations in ``conv_triton`` and
``conv_torch``.
"""

from types import ModuleType
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.functional import conv2d, pad

from synclab._checks import require, require_count, unknown
from synclab.kernels import conv_torch
from synclab.kernels.availability import triton_unavailable_reason
from synclab.kernels.conv_torch import Pair

LOCAL_GRADIENTS = ("pull", "push")
_TRITON_DTYPES = (torch.float32, torch.bfloat16, torch.float16)
# The kernels index with 32 bits, and a tile may reach past the end.
_MOST_TRITON_ELEMENTS = 1 << 30


class Conv2d(nn.Conv2d):
    """``torch.nn.Conv2d`` with its own local gradient: the gradient with respect to the input.

    The forward pass, the gradients of weight and bias, the initial values and the ``state_dict`` are
    PyTorch's. Dilation, groups and padding other than zeros raise ValueError, and a second derivative
    raises RuntimeError.

    Args:
        local_gradient: With ``"pull"``, each input unit gathers from the outputs that read it. With
            ``"push"``, each output unit adds to the inputs that it read.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Pair,
        stride: int | Pair = 1,
        padding: int | Pair | Literal["valid", "same"] = 0,
        dilation: int | Pair = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: Literal["zeros"] = "zeros",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        local_gradient: str = "pull",
    ) -> None:
        if local_gradient not in LOCAL_GRADIENTS:
            raise ValueError(unknown("local_gradient", local_gradient, LOCAL_GRADIENTS))
        for name, count in (("in_channels", in_channels), ("out_channels", out_channels)):
            require_count(name, count)
        for name, size in (("kernel_size", kernel_size), ("stride", stride)):
            require(_is_size(size, 1), name, size, "one or two whole numbers of 1 or more")
        usable = padding in ("valid", "same") or _is_size(padding, 0)
        require(usable, "padding", padding, "one or two whole numbers of 0 or more, 'valid' or 'same'")
        for name, value, supported in (
            ("dilation", dilation, dilation in (1, (1, 1), [1, 1])),
            ("groups", groups, groups == 1),
            ("padding_mode", padding_mode, padding_mode == "zeros"),
            ("dtype", dtype, dtype is None or dtype.is_floating_point),
        ):
            if not supported:
                raise ValueError(f"synclab.kernels.Conv2d cannot take {name}={value!r}. Use torch.nn.Conv2d.")
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, bias=bias, device=device, dtype=dtype
        )
        self.local_gradient = local_gradient

    def forward(self, input: Tensor) -> Tensor:
        if not (input.requires_grad and torch.is_grad_enabled()):
            return super().forward(input)
        if input.dim() == 3:
            return self.forward(input.unsqueeze(0)).squeeze(0)
        if input.is_complex():
            raise ValueError("synclab.kernels.Conv2d cannot take complex numbers. Use torch.nn.Conv2d.")
        padding: Any = (0, 0) if self.padding == "valid" else self.padding
        if padding == "same":
            height, width = self.kernel_size
            padding = (height - 1) // 2, (width - 1) // 2
            if height % 2 == 0 or width % 2 == 0:
                input = pad(input, (0, 1 - width % 2, 0, 1 - height % 2))
        tensors = map(_as_autocast_would, (input, self.weight, self.bias))
        output: Tensor = _Convolution.apply(*tensors, self.stride, padding, self.local_gradient)
        return output

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, local_gradient={self.local_gradient!r}"


def input_gradient(
    way: str, gradient: Tensor, weight: Tensor, size: Pair, stride: Pair, padding: Pair
) -> Tensor:
    """The gradient for input maps of ``size``, from the output's. ``way`` is "pull" or "push"."""
    shape = (len(gradient), weight.shape[1], *size)
    if not gradient.numel():
        return gradient.new_zeros(shape)
    implementation: ModuleType = conv_torch
    if (
        triton_unavailable_reason(gradient.device) is None
        and gradient.dtype in _TRITON_DTYPES
        and max(gradient.numel(), weight.numel(), torch.Size(shape).numel()) <= _MOST_TRITON_ELEMENTS
        # The push kernel's atomic additions land in any order, so it is not deterministic.
        and not (way == "push" and torch.are_deterministic_algorithms_enabled())
    ):
        from synclab.kernels import conv_triton

        implementation = conv_triton
    result: Tensor = getattr(implementation, way)(gradient, weight, size, stride, padding)
    return result


class _Convolution(torch.autograd.Function):
    """PyTorch's convolution, with ``input_gradient`` in its backward pass."""

    @staticmethod
    def forward(
        ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor | None, stride: Pair, padding: Pair, way: str
    ) -> Tensor:
        ctx.save_for_backward(maps, weight)
        ctx.settings = stride, padding, way
        return conv2d(maps, weight, bias, stride, padding)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        maps, weight = ctx.saved_tensors
        stride, padding, way = ctx.settings
        weight_gradient = None
        bias_gradient = None
        wanted = (False, *ctx.needs_input_grad[1:3])
        if any(wanted):
            _, weight_gradient, bias_gradient = torch.ops.aten.convolution_backward(
                gradient, maps, weight, weight.shape[:1], stride, padding, (1, 1), False, (0, 0), 1, wanted
            )
        maps_gradient = input_gradient(way, gradient, weight, maps.shape[2:], stride, padding)
        if not wanted[1]:
            weight_gradient = None
        if not wanted[2]:
            bias_gradient = None
        return maps_gradient, weight_gradient, bias_gradient, None, None, None


def _as_autocast_would(tensor: Tensor | None) -> Tensor | None:
    """Cast a tensor as autocast would. Done outside ``_Convolution``, so autograd casts gradients back."""
    if tensor is None or tensor.dtype == torch.float64:
        return tensor
    kind = tensor.device.type
    casting = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
    return tensor.to(torch.get_autocast_dtype(kind)) if casting else tensor


def _is_size(value: object, least: int) -> bool:
    """Whether ``value`` is an integer of at least ``least``, or a pair of such."""
    sides = value if isinstance(value, tuple | list) and len(value) == 2 else [value]
    return all(isinstance(side, int) and not isinstance(side, bool) and side >= least for side in sides)
