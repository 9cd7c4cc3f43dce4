"""What every codec must do. A new one is picked up by its name."""

from functools import partial
from unittest.mock import patch

import pytest
import torch
import torch.distributed as dist

from synclab.codecs import Codec, Layout, QuantisedTopK
from synclab.lab.cluster.description import Cluster
from synclab.routes import Native
from synclab.routes.base import Place
from synclab.testing.case import CASES
from tests.support import check, on_ranks
from tests.traffic import Traffic

WORKERS = 3
LAYOUT = Layout(("matrix", "bias", "kernel"), ((40, 50), (7,), (30, 4, 3, 3)))
# The contract asks that nothing is lost, so this one's error must not decay.
CODECS = Codec.by_name | {"quantised_topk": partial(QuantisedTopK, error_decay=1)}
each_codec = pytest.mark.parametrize("name", sorted(CODECS))


def connected(context):
    route = Native()
    route.connect(Place(torch.device("cpu"), context.worker.node))
    return route


def gradient(layout, rank, step):
    return torch.randn(layout.count, generator=torch.Generator().manual_seed(100 * step + rank))


@each_codec
@pytest.mark.slow
def test_the_contract_suite(name):
    assert check(CODECS[name](), only=[case for case in CASES if CASES[case].kind == "codec"])


# The two kinds of codec that no strategy's variant has.
@pytest.mark.parametrize("name", ["bf16", "topk"])
@pytest.mark.slow
def test_codecs_train_in_the_contract_suite(name):
    assert check(name)


@each_codec
def test_no_value_is_read_on_the_host_which_would_make_it_wait_for_a_gpu(name):
    """A meta tensor has no values, so any attempt raises."""
    route, codec = Native(), CODECS[name]()
    route.workers = WORKERS
    with patch("synclab.routes.native.dist", get_rank=lambda _group: 0) as backend:
        flat = torch.empty(LAYOUT.count, device="meta")
        codec.average(flat, LAYOUT, route, flat.new_ones(()))
    assert backend.method_calls


def count_bytes(context, name):
    layout = Layout(("matrix",), ((4000, 600),))
    route, codec = connected(context), CODECS[name]()
    dist.barrier(group=context.control)
    with Traffic() as traffic:
        codec.average(gradient(layout, context.worker.rank, 0), layout, route)
        dist.barrier(group=context.control)
        return traffic.sent()["eth0"], codec.cost(layout, route, WORKERS)


@each_codec
def test_the_stated_cost_is_what_the_kernel_counts(name, emulator):
    cluster = Cluster(nodes=WORKERS, network={"bandwidth": "1 Gbit/s"})
    sent, costs = zip(*on_ranks(cluster, count_bytes, name), strict=True)
    assert 1 <= sum(sent) / costs[0].total_bytes < 1.05
    assert 1 <= max(sent) / costs[0].port_bytes < 1.05
