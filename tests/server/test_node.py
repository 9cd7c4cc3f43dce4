"""The interaction node alone."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import PosixPath

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from synclab._tensors import as_bytes
from synclab.codecs import Codec, Layout
from synclab.net import address
from synclab.server.fusion import DelayedMomentum, LatestMean
from synclab.server.gathers import gather_through_node
from synclab.server.gradients import MAX_LAG, Gradients
from synclab.server.link import CHANNELS, Link
from synclab.server.members import Members
from synclab.server.messages import Kind, Message
from synclab.server.node import InteractionNode
from synclab.server.one_sender import OneWay


@pytest.fixture
def pairs():
    return [(rank, *socket.socketpair()) for rank in range(2) for _ in range(CHANNELS)]


@pytest.fixture
def node(pairs):
    node = InteractionNode(Members(2, dedicated=False), [(rank, end) for rank, end, _ in pairs])
    yield node
    node.close(linger=False)


@pytest.fixture
def links(node, pairs):
    links = [Link([end for of, _, end in pairs if of == rank], lambda: node.failure) for rank in range(2)]
    yield links
    node.close(linger=False)
    for link in links:
        link.close()


def meeting(links):
    with ThreadPoolExecutor() as pool:
        return list(
            pool.map(lambda rank: gather_through_node(links[rank].gathers, [rank, 7], 2), range(len(links)))
        )


def test_all_get_every_ranks_value(links):
    assert meeting(links) == [{0: [0, 7], 1: [1, 7]}] * 2


def test_a_gather_leaves_the_classes_that_the_user_has_allowed(links):
    with torch.serialization.safe_globals([PosixPath]):
        meeting(links)
        assert PosixPath in torch.serialization.get_safe_globals()


def test_rank_zero_listens_on_one_address_only(monkeypatch):
    with address.listen(address.listening_address([])) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    assert address.own_address("localhost") == "127.0.0.1"


def test_a_slow_exchange_holds_up_no_other_worker(node, links):
    release = threading.Event()
    node.services[Kind.FUSE] = lambda rank, _: Message(numbers=(rank == 1 or release.wait(60),))
    links[0].data.send(Message(Kind.FUSE))
    assert links[1].data.ask(Message(Kind.FUSE)).numbers[0] and links[0].data.answer_is_late
    release.set()


def test_the_nodes_own_error_stops_every_worker(node, links):
    node.services[Kind.FUSE] = lambda *_: 1 / 0
    with pytest.raises(RuntimeError, match=r"interaction node.*division by zero"):
        links[0].data.ask(Message(Kind.FUSE))
    with pytest.raises(RuntimeError, match="interaction node"):
        links[1].gathers.ask(Message(Kind.GATHER))


def test_a_worker_that_comes_back_too_late_leaves_quietly(node, links):
    with pytest.warns(RuntimeWarning, match="Rank 1 has stopped responding"), node.members.changed:
        node.members.hear(1, alive=False)
        node.members.drop_silent({1})
    assert meeting(links[:1]) == [{0: [0, 7]}]
    with pytest.warns(UserWarning, match="went on without it"), pytest.raises(SystemExit, match="0"):
        links[1].control.ask(Message(Kind.CLAIM))


def test_a_silent_worker_is_dropped_only_once_it_is_too_far_behind():
    members = Members(2, dedicated=False)
    gradients = Gradients(members, backups=1)
    members.hear(1, alive=False)

    def offer(step):
        return gradients(0, Message(Kind.GRADIENT, (step, 0, 0, 0), as_bytes(torch.ones(1)))).numbers[:2]

    assert [offer(step) for step in range(MAX_LAG)][-1] == (True, MAX_LAG) and not members.dropped
    with pytest.warns(RuntimeWarning, match="Rank 1 has stopped responding"):
        assert offer(MAX_LAG) == (True, MAX_LAG + 1) and members.dropped == {1}


ARRIVALS = st.lists(st.tuples(st.integers(0, 2), st.floats(-5, 5), st.sets(st.integers(0, 2))), max_size=20)


@given(ARRIVALS)
def test_the_mean_is_that_of_the_latest_copies_of_those_still_there(arrivals):
    rule, latest = LatestMean(torch.ones(1), {0, 1, 2}), dict.fromkeys(range(3), 1.0)
    for rank, model, there in arrivals:
        rule.add(rank, torch.zeros(1), torch.tensor([-model]), there)
        latest = {other: value for other, value in latest.items() if other in there} | {rank: model}
        assert rule.theta.item() == pytest.approx(sum(latest.values()) / len(latest), abs=1e-5)


@given(ARRIVALS)
def test_deltas_follow_the_published_rule(arrivals):
    rule = DelayedMomentum(torch.zeros(1, dtype=torch.float64), lr=0.7, beta=0.9)
    theta = momentum = total = 0.0
    for count, (rank, delta, _) in enumerate(arrivals, start=1):
        rule.add(rank, rule.theta, torch.tensor([delta], dtype=torch.float64), {0, 1, 2})
        total, theta = total + delta, theta - 0.7 * delta / 3
        if count % 3 == 0:
            momentum, total = 0.9 * momentum + total / 3, 0.0
            theta -= 0.7 * 0.9 * momentum
        assert rule.theta.item() == pytest.approx(theta, abs=1e-9)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", Codec.by_name)
def test_both_ends_read_the_same_from_fewer_bytes_and_the_rest_follows(name, dtype):
    layout = Layout(("matrix", "vector"), ((40, 50), (7,)))
    sender, receiver = (OneWay(Codec.by_name[name](), layout, dtype) for _ in range(2))
    left = torch.randn(layout.count, dtype=dtype, generator=torch.Generator().manual_seed(0))
    for _ in range(110):
        sent = left.clone()
        payload = sender.pack(sent)
        assert torch.equal(receiver.unpack(payload), sent) and len(payload) <= 2 * layout.count
        left -= sent
    assert left.abs().max() < 1e-4
