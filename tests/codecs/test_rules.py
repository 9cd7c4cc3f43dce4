"""Each codec's own rule, against a plain statement of it."""

import math
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from synclab.codecs import FP16, Int8, Layout, PowerSGD, TopK
from tests.codecs.test_contract import connected, gradient
from tests.support import assert_close, on_ranks

MATRIX = Layout(("matrix",), ((40, 50),))


@given(st.integers(0, 1500) | st.just(140_001), st.floats(-30, 30), st.integers(0, 99))
def test_int8_rounds_to_the_nearest_of_255_levels_in_each_block(count, exponent, seed):
    values = torch.randn(count, generator=torch.Generator().manual_seed(seed)) * 10.0**exponent
    values[: count // 3] = 0
    codec, residual, decoded = Int8(), torch.empty(count), torch.empty(count)
    payload = torch.empty(codec.encoded_bytes(count), dtype=torch.uint8)
    codec.encode(values, payload, residual)
    codec.decode(payload, decoded)
    assert torch.equal(values - decoded, residual)
    for block, lost in zip(values.split(256), residual.split(256), strict=True):
        assert count == 0 or lost.abs().max() <= 0.5001 * block.abs().max() / 127


def large_values(context):
    flat = torch.tensor([30_000.0, 1e6, -1e6])
    FP16().average(flat, Layout(("v",), ((3,),)), connected(context))
    return flat


def test_fp16_sums_do_not_overflow():
    mean = on_ranks(4, large_values)[0]
    assert mean[0] == 30_000
    assert mean.isfinite().all() and mean[1] > 30_000 and mean[2] < -30_000


def power_steps(context, scales):
    route, codec, estimates = connected(context), PowerSGD(rank=2), []
    codec.load_state_dict({"bases": {"matrix": torch.eye(2, 50)}})
    for step, scale in enumerate(scales):
        flat = scale * gradient(MATRIX, context.worker.rank, step)
        codec.average(flat, MATRIX, route)
        estimates.append(flat.view(40, 50))
    return estimates


@pytest.mark.parametrize("scales", [(1, 1, 1, 1), (0, 1, 1)])
def test_powersgd_follows_the_paper(scales):
    errors, q = [torch.zeros(40, 50)] * 3, torch.eye(50, 2)
    for step, estimate in enumerate(on_ranks(3, power_steps, scales)[0]):
        if scales[step] == 0:
            assert not estimate.any()
            continue
        matrices = [gradient(MATRIX, rank, step).view(40, 50) + errors[rank] for rank in range(3)]
        p = torch.linalg.qr(sum(matrix @ q for matrix in matrices)).Q
        q = sum(matrix.T @ p for matrix in matrices) / 3
        errors = [matrix - p @ q.T for matrix in matrices]
        assert_close(estimate, p @ q.T, 1e-4)


def losing_a_rank(context):
    """The largest value that rank 0 gets for a gradient of zero, after the other rank has gone."""
    route = connected(context)
    codec = PowerSGD(rank=2)
    for step in range(50):
        codec.average(gradient(MATRIX, context.worker.rank, step), MATRIX, route)
    zero = torch.zeros(MATRIX.count)
    codec.average(zero, MATRIX, SimpleNamespace(workers=1, sum=lambda flat: None))
    return zero.abs().max()


def test_powersgd_makes_no_gradient_out_of_errors_that_a_lost_rank_would_have_cancelled():
    assert on_ranks(2, losing_a_rank)[0] == 0


@given(
    st.integers(1, 3000) | st.just(131_072), st.sampled_from([0.001, 0.01, 0.1, 0.5, 1]), st.integers(0, 99)
)
def test_topk_sends_exactly_the_largest(count, fraction, seed):
    values = torch.randn(count, generator=torch.Generator().manual_seed(seed))
    codec, left, decoded = TopK(fraction=fraction), values.clone(), torch.zeros(count)
    payload = torch.empty(codec.encoded_bytes(count), dtype=torch.uint8)
    codec.encode(left, payload)
    codec.add_decoded(payload, decoded, 1.0)
    assert torch.equal(decoded + left, values) and decoded.count_nonzero() == math.ceil(fraction * count)
    assert left.abs().max() <= decoded[decoded != 0].abs().min()
