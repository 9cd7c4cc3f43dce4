"""A table of tensors' addresses on a GPU, through which one kernel launch reaches all of a model's tensors.

A launch takes the host about as long as a GPU needs for a million values, so a launch for each tensor would
leave the GPU idle.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from synclab._tensors import is_plain_tensor, on_device

VALUES_PER_PROGRAM = 4096
_DTYPES = torch.float32, torch.bfloat16, torch.float16
_ALIGNMENT = 16


class TensorList:
    """The table for some tensors of one ``dtype``. It does not keep them alive.

    Each of ``members`` is a tensor's address and size, followed by any numbers that the kernel needs. Its row
    of ``table`` holds the first of the tensor's programs, and then those. ``row_of_program`` tells each
    program its row.
    """

    def __init__(self, members: Sequence[tuple[int, ...]], dtype: torch.dtype, device: torch.device) -> None:
        table = []
        row_of_program: list[int] = []
        for row, (address, size, *others) in enumerate(members):
            table += [len(row_of_program), address, size, *others]
            row_of_program += [row] * math.ceil(size / VALUES_PER_PROGRAM)
        self.type_name = str(dtype).removeprefix("torch.")
        """The dtype's name in ``triton.language``."""
        self.table = on_device(table, torch.int64, device)
        self.row_of_program = on_device(row_of_program, torch.int32, device)


def can_list(tensor: Tensor) -> bool:
    """Whether a kernel can load the tensor's values from its address, in words of 16 bytes."""
    # A subclass, such as that of a quantised weight, may keep its values elsewhere, and have the address 0.
    return is_plain_tensor(tensor) and tensor.dtype in _DTYPES and tensor.data_ptr() % _ALIGNMENT == 0
