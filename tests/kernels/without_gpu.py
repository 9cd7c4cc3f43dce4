"""Runs the Triton kernels in the interpreter, or compiles them for two GPUs: one process cannot do both.

A second argument, ``everything``, tries more shapes, or every tiling in every dtype.
"""

import sys
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import cycle
from unittest.mock import Mock, patch

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.interpreter import GridExecutor, interpreter_builder

from synclab.kernels import (
    blocks_triton,
    codecs_triton,
    conv_triton,
    inverse_triton,
    lead_triton,
    quantiser_triton,
)
from synclab.kernels.tensor_list import TensorList
from tests.kernels import coders
from tests.kernels.cases import LENET, WIDE, Shape, check_local_gradient, random_shapes

FORMS = [(conv_triton.pull, conv_triton.tuned_pull), (conv_triton.push, conv_triton.tuned_push)]


def interpret(everything=False):
    # It would work out each integer operation twice, for a check that only a debug build reports.
    interpreter_builder.options = replace(interpreter_builder.options, sanitize_overflow=False)
    for form, tuned in FORMS:
        # bf16 is left out: the interpreter multiplies its bits as integers.
        dtypes = cycle([torch.float32, torch.float32, torch.float16])
        cases = list(zip(random_shapes(100 if everything else 8), cycle(tuned.configs)))
        cases += [(shape, tuned.configs[-2]) for shape in (WIDE, *LENET)]
        for (shape, tiling), dtype in zip(cases, dtypes, strict=False):
            with patch.object(tuned, "configs", [tiling]):
                check_local_gradient(form, shape, dtype)
        # Tuning runs a kernel many times, and none of those runs may show in the result.
        tuned.do_bench = lambda run, quantiles: run() or [1.0] * len(quantiles)
        check_local_gradient(form, Shape(1, 2, 2, (4, 4), (2, 2)))
        assert len(tuned.configs_timings) == len(tuned.configs) > 1

    for check in coders.CHECKS[:-1]:
        check(coders.CPU, fusing)
    # The interpreter does not round bf16 as a GPU does.
    coders.check_lead(coders.CPU, fusing, (torch.float32, torch.float16))


@contextmanager
def fusing():
    """Tensors on the CPU go to the kernels, and at least one must be launched."""
    launch = GridExecutor.__call__
    with (
        patch("synclab.kernels.availability.triton_unavailable_reason", return_value=None),
        patch("synclab.kernels.lead.triton_unavailable_reason", return_value=None),
        patch("synclab.core.fingerprint.triton_unavailable_reason", return_value=None),
        patch.object(GridExecutor, "__call__", autospec=True, side_effect=launch) as launches,
        np.errstate(all="ignore"),
    ):
        yield
    launches.assert_called()


def assembly_of(kernel, launch, capability):
    """Compiles what ``launch`` would run, with the specialisation that its arguments bring."""
    compiled, run = [], kernel.run
    with patch.object(kernel, "run", lambda *a, **k: compiled.append(run(*a, **k | {"warmup": True}))):
        launch()
    (only,) = compiled
    assert only.asm["cubin"] and f".target sm_{capability}" in only.asm["ptx"]
    return only.asm["ptx"]


def compile_for_gpus(everything=False):
    for capability in (80, 90):
        compile_for(capability, everything)


def compile_for(capability, everything):
    driver = Mock()
    driver.get_current_target.return_value = GPUTarget("cuda", capability, 32)
    # Kernels are cached by device.
    driver.get_current_device.return_value = capability
    triton.runtime.driver.set_active(driver)
    dtypes = [torch.float32, torch.bfloat16, torch.float16]
    for form, tuned in FORMS:
        cases = [(dtypes[capability == 80], tuned.configs[2])]
        if everything:
            cases = [(dtype, tiling) for dtype in dtypes for tiling in tuned.configs]
        for (dtype, tiling), images, stride in zip(cases, cycle([1, 64]), cycle([1, 1, 2, 1])):
            gradient = torch.empty(images, 16, 10 // stride, 10 // stride, dtype=dtype)
            weight = torch.empty(16, 6, 5, 5, dtype=dtype)
            with patch.object(tuned, "configs", [tiling]):
                launch = partial(form, gradient, weight, (14, 14), (stride, stride), (0, 0))
                assembly = assembly_of(tuned.fn, launch, capability)
            assert "mma" in assembly and ("atom.global" in assembly) == (form is conv_triton.push)

    compile_coders(capability)


def compile_coders(capability):
    values = torch.empty(4096)
    packed = torch.empty(4096, dtype=torch.uint8)
    launches = []
    for bits, block, codes in ((8, 256, packed.view(torch.int8)), (4, 64, packed)):
        quantise = partial(codecs_triton.quantise, values, values, values, codes, bits, block, feedback=True)
        dequantise = partial(codecs_triton.dequantise, values, codes, values, bits, block, 0.5, add=True)
        launches += [(codecs_triton.quantise_kernel, quantise), (codecs_triton.dequantise_kernel, dequantise)]
    for narrow in (values.half(), values.bfloat16()):
        launches.append(
            (codecs_triton.cast_kernel, partial(codecs_triton.cast, values, values, narrow, 3, 9.0))
        )
    for kernel, launch in launches:
        assembly = assembly_of(kernel, launch, capability)
        # Any of these would round differently from the interpreter and the PyTorch form.
        assert not any(word in assembly for word in ("fma.", ".ftz", ".approx", "div.full"))

    factor = torch.empty(4, 64, dtype=torch.float64)
    launches = [
        (codecs_triton.product_kernel, partial(codecs_triton.move_product, factor, factor, values, values))
    ]
    scales = torch.empty(64, 1, dtype=torch.bfloat16)
    for bits in (2, 4, 8):
        encode = partial(quantiser_triton.encode, values, values, scales, packed, bits, 0.1)
        decode = partial(quantiser_triton.decode, scales, packed, values, bits, add=True)
        launches += [(quantiser_triton.encode_kernel, encode), (quantiser_triton.decode_kernel, decode)]
    for weights in (values, values.bfloat16()):
        member = weights.data_ptr(), len(weights), weights.data_ptr(), 0
        run_pass = partial(lead_triton.run_pass, TensorList([member], weights.dtype, weights.device), values)
        launches += [(lead_triton.lead_kernel, partial(run_pass, ahead=ahead)) for ahead in (False, True)]
        launches.append((blocks_triton.blocks_kernel, partial(blocks_triton.sums_and_norms, [weights], 256)))
    invert = partial(inverse_triton.damped_inverse, torch.empty(1, 128, 128), 0.5, 1e-28)
    launches.append((inverse_triton.inverse_kernel, invert))
    for kernel, launch in launches:
        # Memory's bandwidth is reached only in words of 16 bytes.
        assert "ld.global.v4" in assembly_of(kernel, launch, capability), kernel


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
