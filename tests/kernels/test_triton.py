import os
import subprocess
import sys
from importlib.util import find_spec

import pytest
import torch
from torch.testing._internal.two_tensor import TwoTensor

from synclab.kernels.tensor_list import can_list
from tests.support import HANG_SECONDS, ROOT


def without_gpu(job, folder, interpret):
    if find_spec("triton") is None:
        (pytest.fail if sys.platform == "linux" else pytest.skip)("Triton is not installed.")
    settings = {"TRITON_INTERPRET": str(int(interpret)), "TRITON_HOME": str(folder), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "tests.kernels.without_gpu", job]
    subprocess.run(command, cwd=ROOT, env=os.environ | settings, check=True, timeout=HANG_SECONDS)


def test_in_the_interpreter_the_kernels_equal_autograd_and_the_pytorch_coders(workdir):
    without_gpu("interpret", workdir, interpret=True)


@pytest.mark.slow
def test_the_kernels_compile_for_sm_80_and_sm_90(workdir):
    without_gpu("compile_for_gpus", workdir, interpret=False)


def test_no_kernel_is_given_the_address_of_a_tensor_that_keeps_its_values_elsewhere():
    values = torch.ones(8)
    assert can_list(values) and can_list(torch.nn.Parameter(values))
    assert not can_list(torch.nn.Parameter(TwoTensor(values, values)))
