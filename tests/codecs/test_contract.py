"""What every codec must do. A new one is picked up by its name."""

import io
import math
import random
from unittest.mock import patch

import pytest
import torch
import torch.distributed as dist

from synclab.codecs import Codec, Layout
from synclab.lab.cluster.counters import port_bytes
from synclab.lab.cluster.description import Cluster
from synclab.routes import Native
from synclab.routes.base import Place
from tests.support import assert_close, assert_same_bits, on_ranks

WORKERS = 3
LAYOUT = Layout(("matrix", "bias", "kernel"), ((40, 50), (7,), (30, 4, 3, 3)))
each_codec = pytest.mark.parametrize("name", sorted(Codec.by_name))


def connected(seat):
    route = Native()
    route.connect(Place(torch.device("cpu"), seat.worker.node))
    return route


def gradient(layout, rank, step):
    return torch.randn(layout.count, generator=torch.Generator().manual_seed(100 * step + rank))


def random_layouts():
    draw = random.Random(0)
    fixed = [((0,),), ((),), ((1,),), ((257,), (3, 0)), ((300, 500),)]
    drawn = [
        tuple(
            tuple(draw.randint(1, 30) for _ in range(draw.randint(1, 3))) for _ in range(draw.randint(1, 4))
        )
        for _ in range(12)
    ]
    return [Layout(tuple(map(str, range(len(shapes)))), shapes) for shapes in fixed + drawn]


def three_exchanges(seat, name):
    route, outcomes = connected(seat), []
    for layout in random_layouts():
        codec, delivered = Codec.by_name[name](), torch.zeros(layout.count)
        for step in range(3):
            flat = gradient(layout, seat.worker.rank, step)
            codec.average(flat, layout, route)
            delivered += flat
        errors = codec.state_dict()["errors"]
        outcomes.append((delivered, torch.cat([errors[part].flatten() for part in layout.names])))
    return outcomes


@each_codec
def test_ranks_get_the_same_bits_and_nothing_is_lost(name):
    by_rank = on_ranks(WORKERS, three_exchanges, name)
    for layout, outcomes in zip(random_layouts(), zip(*by_rank, strict=True), strict=True):
        delivered, errors = zip(*outcomes, strict=True)
        assert_same_bits(delivered)
        owed = sum(gradient(layout, rank, step) for rank in range(WORKERS) for step in range(3)) / WORKERS
        # A cast's sum is rounded inside the backend, where no rank sees the error.
        tolerance = {"fp16": 6e-3, "bf16": 5e-2}.get(name, 2e-5)
        assert_close(delivered[0] + sum(errors) / WORKERS, owed, tolerance)


def repeat_one_gradient(seat, name):
    route, codec, total = connected(seat), Codec.by_name[name](), torch.zeros(LAYOUT.count)
    for _ in range(400):
        flat = gradient(LAYOUT, seat.worker.rank, 0)
        codec.average(flat, LAYOUT, route)
        total += flat
    return total / 400


@each_codec
def test_error_feedback_delivers_a_steady_gradient_in_the_end(name):
    mean = (gradient(LAYOUT, 0, 0) + gradient(LAYOUT, 1, 0)) / 2
    assert (on_ranks(2, repeat_one_gradient, name)[0] - mean).norm() < 0.2 * mean.norm()


def overflow_once(seat, name):
    route, codec, finite = connected(seat), Codec.by_name[name](), []
    for step, poison in enumerate([None, math.inf, None, math.nan, None]):
        flat = gradient(LAYOUT, seat.worker.rank, step)
        if poison is not None and seat.worker.rank == 1:
            flat[5] = poison
        codec.average(flat, LAYOUT, route, torch.tensor(2.0**-step))
        finite.append(bool(flat.isfinite().all()))
        assert all(value.isfinite().all() for part in codec.state_dict().values() for value in part.values())
    return finite


@each_codec
def test_an_overflow_on_one_rank_shows_on_all_and_leaves_no_trace(name):
    assert on_ranks(WORKERS, overflow_once, name) == [[True, False, True, False, True]] * WORKERS


def under_loss_scales(seat, name, scales):
    route, codec = connected(seat), Codec.by_name[name]()
    for step, scale in enumerate(scales):
        flat = gradient(LAYOUT, seat.worker.rank, step) * scale
        codec.average(flat, LAYOUT, route, torch.tensor(scale))
    return flat / scale


@each_codec
def test_a_changing_loss_scale_does_not_distort_the_error(name):
    steady, changing = (on_ranks(2, under_loss_scales, name, s)[0] for s in ([8.0] * 3, [64.0, 2.0, 8.0]))
    assert_close(changing, steady, 1e-4)


def resume_in_another_order(seat, name):
    route, rank = connected(seat), seat.worker.rank
    unbroken, resumed = Codec.by_name[name](), Codec.by_name[name]()
    unbroken.average(gradient(LAYOUT, rank, 0), LAYOUT, route)
    stored = io.BytesIO()
    torch.save(unbroken.state_dict(), stored)
    before = torch.load(io.BytesIO(stored.getvalue()), weights_only=True)
    resumed.load_state_dict(torch.load(io.BytesIO(stored.getvalue()), weights_only=True))
    reordered = Layout(LAYOUT.names[::-1], LAYOUT.shapes[::-1])
    flats = [torch.zeros(LAYOUT.count), torch.zeros(LAYOUT.count)]
    for codec, flat in zip((unbroken, resumed), flats, strict=True):
        codec.average(flat, reordered, route)
    return flats, before["errors"], reordered.views(flats[0]), unbroken.state_dict()["errors"]


@each_codec
def test_state_follows_its_parameter_through_new_buckets_and_checkpoints(name):
    first, second = on_ranks(2, resume_in_another_order, name)
    assert_same_bits(first[0])
    for part in LAYOUT.names:
        before, after = ((first[index][part] + second[index][part]) / 2 for index in (1, 3))
        assert_close(first[2][part] + after, before, 1e-4)


@each_codec
def test_no_value_is_read_on_the_host_which_would_make_it_wait_for_a_gpu(name):
    """A meta tensor has no values, so any attempt raises."""
    route, codec = Native(), Codec.by_name[name]()
    route.workers = WORKERS
    with patch("synclab.routes.native.dist", get_rank=lambda: 0) as backend:
        flat = torch.empty(LAYOUT.count, device="meta")
        codec.average(flat, LAYOUT, route, flat.new_ones(()))
    assert backend.method_calls


def count_bytes(seat, name):
    layout = Layout(("matrix",), ((4000, 600),))
    route, codec = connected(seat), Codec.by_name[name]()
    dist.barrier(group=seat.control)
    before = port_bytes()["eth0"]
    codec.average(gradient(layout, seat.worker.rank, 0), layout, route)
    dist.barrier(group=seat.control)
    return port_bytes()["eth0"] - before, codec.cost(layout, route, WORKERS)


@each_codec
def test_the_stated_cost_is_what_the_kernel_counts(name, emulator):
    cluster = Cluster(nodes=WORKERS, network={"bandwidth": "1 Gbit/s"})
    sent, costs = zip(*on_ranks(cluster, count_bytes, name), strict=True)
    assert 1 <= sum(sent) / costs[0].total_bytes < 1.12
    assert 1 <= max(sent) / costs[0].port_bytes < 1.12
