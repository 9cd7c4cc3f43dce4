"""The link probe: its arithmetic on a simulated token bucket, and its messages between real ranks."""

from datetime import timedelta

import pytest
import torch

from synclab import routes
from synclab.groups.fixed import FixedGroup
from synclab.planner import probe
from synclab.planner.direct_probe import RateSearch
from tests.support import on_ranks


@pytest.mark.parametrize("burst", [0, 16384])
@pytest.mark.parametrize(
    ("rate", "hop", "most_seconds"),
    [(7500, 0.001, 2), (140e3, 0.001, 0.5), (1.4e6, 0.001, 0.5), (140e3, 0.09, 1.3), (1.4e6, 0.09, 1)],
)
def test_it_finds_the_rate_behind_a_burst_and_a_latency(rate, hop, most_seconds, burst):
    search = RateSearch(peers=3, most_bytes=436_736)
    tokens = burst
    spent = 0.0
    room = search.most_message_bytes()
    while search.rate is None:
        assert search.message_bytes <= room
        room = search.most_message_bytes()
        nbytes = 3 * search.message_bytes
        transfer = max(nbytes - tokens, 0) / rate
        tokens = min(burst, max(tokens - nbytes, 0) + 2 * hop * rate)
        spent += 2 * hop + transfer
        search.note(hop, hop + transfer)
    assert (search.rate, search.hop) == pytest.approx((rate, hop), rel=0.05)
    assert spent < most_seconds


def measured_while_connecting(context):
    group = FixedGroup(torch.device("cpu"), context.worker.node, "127.0.0.1", timedelta(minutes=1))
    route = routes.Native()
    links = [probe.connect_and_measure(group, route, 1000), probe.measure_link(group, route, 1000)]
    route.sum(flat := torch.ones(1))
    return links, flat.item()


def test_all_ranks_get_one_answer_and_a_connected_route():
    first, *others = on_ranks(3, measured_while_connecting)
    assert others == [first, first]
    assert first[1] == 3
