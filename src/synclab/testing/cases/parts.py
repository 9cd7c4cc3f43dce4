"""Contract cases for codecs and routes by themselves, outside training."""

import io
import math
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from synclab.codecs import Codec, Gathered, Int8, Layout, Requantised
from synclab.routes import Native, Route
from synclab.routes.base import Place
from synclab.testing.case import Rank, case, expect, expect_close

_LAYOUT = Layout(("matrix", "bias", "kernel"), ((40, 50), (7,), (30, 4, 3, 3)))
# A cast's sum is rounded inside the backend, where no rank sees the error. This allows for bf16's.
_ROUNDING_IN_TRANSIT = 5e-2


@contextmanager
def _connected(route: Route, node: int) -> Iterator[Route]:
    route.connect(Place(torch.device("cpu"), node))
    yield route
    route.close()


def _gradient(layout: Layout, rank: int, step: int) -> Tensor:
    """A random flat gradient that any rank can compute again from ``rank`` and ``step``."""
    return torch.randn(layout.count, generator=torch.Generator().manual_seed(100 * step + rank))


def _mean_gradient(layout: Layout, ranks: int, step: int) -> Tensor:
    return torch.stack([_gradient(layout, rank, step) for rank in range(ranks)]).mean(0)


def _layouts() -> list[Layout]:
    """Layouts with edge cases such as empty tensors and scalars, followed by random ones."""
    draw = random.Random(0)
    shapes: list[Any] = [((0,),), ((),), ((1,),), ((257,), (3, 0)), ((300, 500),)]
    for _ in range(12):
        axes = [draw.randint(1, 3) for _ in range(draw.randint(1, 4))]
        shapes.append(tuple(tuple(draw.randint(1, 30) for _ in range(count)) for count in axes))
    return [Layout(tuple(map(str, range(len(tensor_shapes)))), tensor_shapes) for tensor_shapes in shapes]


def _expect_nothing_lost(rank: Rank, codec: Codec, route: Route, layout: Layout, tolerance: float) -> None:
    """What three exchanges deliver, plus the errors that the codec keeps, must add up to the true means."""
    delivered = torch.zeros(layout.count)
    expected = torch.zeros(layout.count)
    for step in range(3):
        flat = _gradient(layout, rank.number, step)
        codec.average(flat, layout, route)
        delivered = delivered + flat
        expected = expected + _mean_gradient(layout, rank.count, step)
    rank.expect_same(delivered, f"the mean of the shapes {layout.shapes}")
    errors = codec.state_dict()["errors"]
    kept = torch.stack(rank.gather(torch.cat([errors[name].flatten() for name in layout.names]))).mean(0)
    expect_close(
        delivered + kept, expected, f"of the shapes {layout.shapes}, some is neither sent nor kept", tolerance
    )


@case(kind="codec", ranks=3)
def ranks_get_the_same_bits_and_nothing_is_lost(rank: Rank) -> None:
    with _connected(Native(), rank.number) as route:
        for layout in _layouts():
            codec = rank.subject.make()
            summed_in_transit = not isinstance(codec, Requantised | Gathered)
            _expect_nothing_lost(
                rank, codec, route, layout, _ROUNDING_IN_TRANSIT if summed_in_transit else 2e-5
            )


@case(kind="codec")
def a_steady_gradient_is_delivered_in_the_end(rank: Rank) -> None:
    codec = rank.subject.make()
    total = torch.zeros(_LAYOUT.count)
    mean = _mean_gradient(_LAYOUT, 2, 0)
    with _connected(Native(), rank.number) as route:
        for _ in range(400):
            flat = _gradient(_LAYOUT, rank.number, 0)
            codec.average(flat, _LAYOUT, route)
            total += flat
    expect((total / 400 - mean).norm() < 0.2 * mean.norm(), "400 exchanges left a fifth of it undelivered")


@case(kind="codec")
def an_overflow_shows_on_all_ranks_and_leaves_no_trace(rank: Rank) -> None:
    codec = rank.subject.make()
    with _connected(Native(), rank.number) as route:
        for step, poison in enumerate([0, math.inf, 0, math.nan, 0]):
            flat = _gradient(_LAYOUT, rank.number, step)
            flat[5] += poison if rank.number == 1 else 0
            codec.average(flat, _LAYOUT, route, torch.tensor(2.0**-step))
            expect(
                bool(flat.isfinite().all()) == (poison == 0),
                f"step {step} added {poison}, and shows otherwise",
            )


@case(kind="codec")
def a_changing_loss_scale_does_not_distort_the_error(rank: Rank) -> None:
    results = []
    with _connected(Native(), rank.number) as route:
        for scales in ([8.0, 8.0, 8.0], [64.0, 2.0, 8.0]):
            codec = rank.subject.make()
            for step, scale in enumerate(scales):
                flat = _gradient(_LAYOUT, rank.number, step) * scale
                codec.average(flat, _LAYOUT, route, torch.tensor(scale))
            results.append(flat / scale)
    expect_close(results[1], results[0], "the mean depends on earlier loss scales", 1e-4)


@case(kind="codec")
def state_follows_its_parameter_through_new_buckets_and_checkpoints(rank: Rank) -> None:
    unbroken = rank.subject.make()
    resumed = rank.subject.make()
    stored = io.BytesIO()
    reordered = Layout(_LAYOUT.names[::-1], _LAYOUT.shapes[::-1])
    flats = torch.zeros(2, _LAYOUT.count)
    with _connected(Native(), rank.number) as route:
        unbroken.average(_gradient(_LAYOUT, rank.number, 0), _LAYOUT, route)
        torch.save(unbroken.state_dict(), stored)
        before, state = (torch.load(io.BytesIO(stored.getvalue()), weights_only=True) for _ in range(2))
        resumed.load_state_dict(state)
        for codec, flat in zip((unbroken, resumed), flats, strict=True):
            codec.average(flat, reordered, route)
    expect_close(flats[1], flats[0], "a codec that was loaded goes on otherwise")
    for name, sent in reordered.views(flats[0]).items():
        decrease = before["errors"][name] - unbroken.state_dict()["errors"][name]
        released = torch.stack(rank.gather(decrease)).mean(0)
        expect_close(sent, released, f"the error of {name} did not follow it", 1e-4)


@case(kind="codec", ranks=1)
def the_stated_cost_grows_with_the_model(rank: Rank) -> None:
    small, large = (Layout(("matrix",), ((size, size),)) for size in (100, 1000))
    costs = [rank.subject.make().cost(layout, Native(), 4).port_bytes for layout in (small, large)]
    expect(0 < costs[0] < costs[1], f"10⁴ and 10⁶ values cost {costs} bytes")


def _whole_numbers(count: int, rank: int, dtype: torch.dtype) -> Tensor:
    """Small enough for every sum to be exact in every dtype."""
    return torch.randint(-8, 8, (count,), generator=torch.Generator().manual_seed(count + rank)).to(dtype)


def _sums_and_gathers(rank: Rank, node: int) -> None:
    dtypes = torch.float32, torch.float64, torch.bfloat16, torch.float16, torch.int64
    sizes = [(count, dtype) for count in (0, 1, 7, 1001) for dtype in dtypes] + [(1_500_001, torch.float32)]
    with _connected(rank.subject.make(), node) as route:
        for count, dtype in sizes:
            rows = torch.stack([_whole_numbers(count, other, dtype) for other in range(rank.count)])
            for flat in (rows[rank.number].clone(), rows[rank.number].repeat_interleave(2)[::2]):
                gathered = torch.empty_like(rows)
                route.all_gather(flat, gathered)
                route.sum(flat)
                expect(torch.equal(gathered, rows), f"gathering {count} values of {dtype} went wrong")
                expect(
                    torch.equal(flat, rows.sum(0).to(dtype)), f"the sum of {count} values of {dtype} is wrong"
                )
        rounded = _gradient(_LAYOUT, rank.number, 0)
        route.sum(rounded)
    rank.expect_same(rounded, "how a sum was rounded")


@case(kind="route", ranks=3)
def sums_and_gathers(rank: Rank) -> None:
    _sums_and_gathers(rank, rank.number)


@case(kind="route", ranks=3)
def sums_and_gathers_on_unequal_nodes(rank: Rank) -> None:
    _sums_and_gathers(rank, rank.number % 2)


@case(kind="route", ranks=1)
def sums_and_gathers_alone(rank: Rank) -> None:
    _sums_and_gathers(rank, 0)


@case(kind="route", ranks=3)
def encoded_sums_lose_nothing_on_a_second_connection_too(rank: Rank) -> None:
    route = rank.subject.make()
    for layout in _layouts()[:5]:
        with _connected(route, rank.number):
            _expect_nothing_lost(rank, Int8(), route, layout, 2e-5)
