"""The kernels of the coders and of partial averaging, against PyTorch on a CPU.

Each check takes the device, and a context in which that device's tensors go to the kernels.
"""

import math
from contextlib import nullcontext
from itertools import product
from types import SimpleNamespace

import torch

from synclab.codecs import BF16, FP16, Int4, Int8, Layout, PowerSGD
from synclab.core.fingerprint import Fingerprint
from synclab.core.partial.boost import KNEE, damped_inverse
from synclab.core.partial.quantiser import Quantiser
from synclab.kernels.lead import LeadPasses

CPU = torch.device("cpu")
# As if all three held the same values.
THREE_ALIKE = SimpleNamespace(workers=3, sum=lambda flat: flat.mul_(3))
GUARD = 4096


def inputs():
    """Short and partial blocks, fp32's whole range, zeros, ties, and overflows."""
    torch.manual_seed(0)
    for count, exponent in ((1, 0), (255, -42), (256, -36), (257, 30), (2048, -4), (9001, 0)):
        values, error = torch.randn(2, count) * 10.0**exponent
        values[: count // 3] = error[: count // 3] = 0
        yield values, error / 100
    yield torch.arange(-127, 127.5, 0.5), torch.zeros(509)
    for poison in (math.inf, -math.inf, math.nan):
        values, error = torch.randn(2, 700)
        values[300] = poison
        yield values, error


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True, check_device=False)


def encoded(coder, method, values, error, device):
    payload = torch.full((coder.encoded_bytes(len(values)) + GUARD,), 77, dtype=torch.uint8, device=device)
    error = error.to(device, copy=True)
    getattr(coder, method)(values.to(device, copy=True), payload[:-GUARD], error)
    assert (payload[-GUARD:] == 77).all()
    return payload[:-GUARD].cpu(), error.cpu()


def decoded(coder, payload, start, device, **options):
    values = start.to(device, copy=True)
    coder.decode(payload.to(device), values, **options)
    return values.cpu()


def check_integers(device, fusing):
    for codec, (values, error) in product((Int8(), Int4()), inputs()):
        for method in ("encode", "encode_with_error"):
            with fusing():
                payload, lost = encoded(codec, method, values, error, device)
            expected_payload, expected_lost = encoded(codec, method, values, error, CPU)
            assert_same(lost, expected_lost)
            # NaN has many encodings, and its block's codes mean nothing.
            assert payload.equal(expected_payload) or not values.isfinite().all()
        with fusing():
            mean = decoded(codec, payload, error, device, weight=1 / 3)
            total = decoded(codec, payload, error, device, add=True)
        assert_same(mean, decoded(codec, expected_payload, error, CPU, weight=1 / 3))
        expected_total = decoded(codec, expected_payload, error, CPU, add=True)
        torch.testing.assert_close(total, expected_total, equal_nan=True)


def check_partial_quantiser(device, fusing):
    """A block's sums may be rounded otherwise, and so a few codes. Decoding must give the same bits."""
    torch.manual_seed(0)
    for bits, blocks in product((2, 4, 8), (1, 70)):
        quantiser = Quantiser(bits)
        values, error = torch.randn(2, 64 * blocks) * 1e-4
        values[64:128] = error[64:128] = 0
        with fusing():
            payload, lost = encoded(quantiser, "encode", values, error, device)
            sent, total = (decoded(quantiser, payload, error, device, add=add) for add in (False, True))
        assert (payload != encoded(quantiser, "encode", values, error, CPU)[0]).float().mean() < 0.01
        assert_same(sent, decoded(quantiser, payload, error, CPU))
        assert_same(total, decoded(quantiser, payload, error, CPU, add=True))
        assert_same(lost, values + error - sent)
    for poison in (math.inf, math.nan):
        values[0] = poison
        with fusing():
            payload, _ = encoded(quantiser, "encode", values, error, device)
        is_finite = decoded(quantiser, payload, error, CPU).isfinite()
        assert is_finite.tolist() == [False] * 64 + [True] * (len(values) - 64)


def exchanged(codec, values, error, shapes, device):
    values, error = (each.to(device, copy=True) for each in (values, error))
    codec.exchange(values, error, Layout(tuple(map(str, shapes)), shapes), THREE_ALIKE)
    return values.cpu(), error.cpu()


def check_casts(device, fusing):
    for kind, (values, error) in product((FP16, BF16), inputs()):
        shapes = (values.shape,)
        with fusing():
            mean, lost = exchanged(kind(), values, error, shapes, device)
        expected_mean, expected_lost = exchanged(kind(), values, error, shapes, CPU)
        assert_same(mean, expected_mean)
        assert_same(lost, expected_lost)


def check_powersgd(device, fusing):
    torch.manual_seed(0)
    shapes = (37, 150), (20,), (130, 5, 7)
    values, error = torch.randn(2, sum(map(math.prod, shapes)))
    with fusing():
        actual = exchanged(PowerSGD(rank=3), values, error, shapes, device)
    expected = exchanged(PowerSGD(rank=3), values, error, shapes, CPU)
    # A GPU rounds the factors differently, before they are summed.
    torch.testing.assert_close(actual, expected, rtol=0, atol=0 if device == CPU else 1e-4)


def led(device, fusing, dtypes):
    """The weights and steps after two updates and a load, whose last step was NaN."""
    torch.manual_seed(0)
    weights = [torch.randn(shape).to(device, dtype) for shape in (5, 4096, (70, 130), 0) for dtype in dtypes]
    weights.append(torch.randn(4, 3, 2, 2).to(device, memory_format=torch.channels_last))
    # No kernel can take these two.
    weights += [torch.randn(9).to(device)[1:], torch.randn(8, 4).to(device)[:, ::2]]
    steps = [torch.zeros_like(weight) for weight in weights]
    reaches = torch.zeros(len(weights), device=device)
    numbers = tuple(range(1, len(weights)))
    with fusing():
        passes = LeadPasses(steps, reaches)
        for is_loaded in (False, False, True):
            if is_loaded:
                steps[-4 - len(dtypes)].fill_(math.nan)
            passes.step_back(numbers, weights[1:], torch.tensor(is_loaded, device=device))
            for weight in weights:
                weight.mul_(0.875)
            reaches.copy_(torch.arange(len(weights)) / 8)
            passes.run_ahead(numbers, weights[1:], 0.75)
    return [tensor.cpu() for tensor in (*weights, *steps)]


def check_lead(device, fusing, dtypes=(torch.float32, torch.float16, torch.bfloat16)):
    for actual, expected in zip(led(device, fusing, dtypes), led(CPU, nullcontext, dtypes), strict=True):
        rounding = 8 * torch.finfo(actual.dtype).eps
        torch.testing.assert_close(actual, expected, rtol=rounding, atol=rounding)


def check_fingerprint(device, fusing):
    torch.manual_seed(0)
    shapes = 5, 4096, (70, 130), 0, 256
    tensors = {
        f"{shape} {dtype}": torch.randn(shape).to(device, dtype)
        for shape, dtype in product(shapes, (torch.float32, torch.float16, torch.bfloat16))
    }
    on_host = Fingerprint({name: tensor.to(CPU, copy=True) for name, tensor in tensors.items()}, device)
    with fusing():
        fused = Fingerprint(tensors)
        assert not on_host.changed(tensors)
        for name, tensor in tensors.items():
            if tensor.numel():
                before = tensor.clone()
                tensor.view(-1)[-1] += 0.5
                assert fused.changed(tensors) == fused.changed({name: tensor}) == {name}
                assert abs(fused.distance_to(Fingerprint(tensors)) - 0.5) < 0.02
                tensor.copy_(before)
        # A change that is undone leaves only rounding, which the blocks' norms allow for.
        tensors["4096 torch.float32"].add_(0.3).sub_(0.3)
        assert not fused.changed(tensors)


def check_damped_inverse(device, fusing):
    """Noise, one strong direction, a faded matrix and an overflow. The oracle is LAPACK in fp64."""
    torch.manual_seed(0)
    for side in (4, 37, 128):
        matrices = torch.randn(4, side, 200)
        matrices[1] += 30 * torch.randn(side, 1) * torch.randn(200)
        matrices[2] *= 1e-17
        matrices[3, 0, 0] = math.inf
        gram = matrices @ matrices.mT
        with fusing():
            inverse, norm = damped_inverse(gram.to(device, copy=True))
        scaled = gram[:2].double() / (KNEE * gram[:2].diagonal(dim1=1, dim2=2).mean(1))[:, None, None]
        identity = torch.eye(side)
        expected = [*(torch.linalg.inv(identity + each).float() for each in scaled), 0 * identity, identity]
        torch.testing.assert_close(inverse.cpu(), torch.stack(expected), rtol=0, atol=1e-4)
        expected_norm = torch.tensor([*torch.linalg.matrix_norm(scaled).tolist(), 0, 0])
        torch.testing.assert_close(norm.cpu(), expected_norm, rtol=1e-4, atol=0)


CHECKS = (
    check_integers,
    check_partial_quantiser,
    check_casts,
    check_powersgd,
    check_fingerprint,
    check_damped_inverse,
    check_lead,
)
