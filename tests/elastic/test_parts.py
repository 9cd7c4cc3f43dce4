import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain
from unittest.mock import Mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

import synclab
from synclab.algorithms import GradientSync, ModelAveraging
from synclab.balance.batch_sizes import BatchSizes
from synclab.balance.deals import gaps_in
from synclab.balance.stopwatch import Stopwatch
from synclab.faults.progress import Progress
from synclab.groups.elastic.coordinator import CoordinatorLink, Job
from synclab.groups.elastic.membership import Finished, Membership
from synclab.groups.elastic.mesh import DATA, Mesh
from synclab.groups.elastic.views import Seat, View
from synclab.groups.elastic.wiring import Wiring
from synclab.integrations.loop.sharding import distributed
from synclab.net import wire
from synclab.net.address import listen
from synclab.net.listener import Server
from synclab.routes import Ring
from tests.support import HANG_SECONDS


@given(st.integers(1, 40), st.integers(1, 5), st.integers(1, 6), st.booleans(), st.data())
def test_whoever_is_lost_a_step_holds_ddps_samples_once(samples, ranks, batch_size, cuts, data):
    loader = DataLoader(range(samples), batch_size, shuffle=True)
    members = sorted(data.draw(st.lists(st.integers(0, 6), min_size=1, unique=True)))
    alive = data.draw(st.lists(st.sampled_from(range(len(members))), min_size=1, unique=True))
    caps = [data.draw(st.sampled_from([6, 100] + [3] * cuts)) for _ in range(7)]
    slopes = [data.draw(st.integers(1, 9)) if cuts else 1 for _ in members]
    index = len(distributed(loader, 0, ranks, 0)) - 1
    dealers = {}
    for rank in alive:
        sizes = dealers[rank] = BatchSizes(0, 1, caps, Stopwatch(torch.device("cpu")), job_size=ranks)
        sizes.pads = sizes.splits = True
        sizes.stays_equal = not cuts
        sizes.regroup(rank, members)
        sizes.load_state_dict({"slopes": slopes, "overheads": [0] * len(members), "caps": []})
        recut = sizes.recut(distributed(loader, 0, ranks, 0), iter)
        sizes.begin_epoch(*sizes.draw(recut, True, lambda own: [own]), index)
    deal = dealers[alive[0]].deal(index)
    assert all(sizes.deal(index) == deal for sizes in dealers.values())
    spans = [(rank, deal.span(rank)) for rank in alive]
    for turn, (_, start, stop) in enumerate(gaps_in([deal], [(0, s.start, s.stop) for _, s in spans])):
        spans += [(rank, dealers[rank].share_of_gap(deal, range(start, stop), alive, turn)) for rank in alive]
    parts = [(rank, part) for rank, span in spans for part in dealers[rank].parts_of(deal, span) if part]
    trained = [deal.samples_in(part) for _, part in parts]
    of_ddp = [list(distributed(loader, rank, ranks, 0))[index].tolist() for rank in range(ranks)]
    assert Counter(chain(*trained)) == Counter(chain(*of_ddp))
    assert cuts or sorted(trained) == sorted(of_ddp)
    assert all(len(part) <= caps[members[rank]] for rank, part in parts)


@pytest.mark.parametrize(
    "build, message",
    [
        (
            lambda: GradientSync(coordinator="desk1:29510"),
            "elastic must be True where there is a coordinator",
        ),
        (lambda: GradientSync(elastic=True, coordinator="desk1"), "host and port"),
        (lambda: GradientSync(elastic="yes"), "True or False"),
        (lambda: ModelAveraging(elastic=True, balance="steps"), "cannot have balance='steps'"),
    ],
)
def test_arguments_that_cannot_work_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_what_a_node_lacks_is_named(monkeypatch):
    net = torch.nn.Linear(2, 2)
    parts = net, torch.optim.SGD(net.parameters()), GradientSync(elastic=True, coordinator="127.0.0.1:1")
    for name in ("RANK", "SYNCLAB_SECRET"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(RuntimeError, match="RANK is not set"):
        synclab.attach(*parts)
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(ValueError, match="SYNCLAB_SECRET is not set"):
        synclab.attach(*parts)
    for weak in ("hunter2", "abababababababababab"):
        monkeypatch.setenv("SYNCLAB_SECRET", weak)
        with pytest.raises(ValueError, match=r"could be guessed.*openssl rand"):
            synclab.attach(*parts)


def test_a_coordinator_that_hears_of_the_end_and_leaves_is_not_taken_for_lost():
    meshes = [Mesh(Seat(rank, 3), ["127.0.0.1"], b"secret", HANG_SECONDS) for rank in range(3)]
    view, job = View(1, tuple(mesh.own for mesh in meshes)), Job("job", 3, {}, HANG_SECONDS, False, False)
    link = Mock(call=Mock(return_value=None))
    host, first, last = (
        Membership(mesh, link, job, view, view.names[0], Wiring(Ring(), 3)) for mesh in meshes
    )

    def end_of(member):
        with member.mesh.changed:
            return member.mesh.changed.wait_for(lambda: member.end, HANG_SECONDS)

    for member in (host, first, last):
        member.start(lambda *_: None, Progress())
    try:
        # The same word to the last is still on its way.
        first.mesh.tell(host.name, "finished")
        end_of(host)
        host.leave(None)
        assert isinstance(end_of(last), Finished)
    finally:
        first.leave(None)
        last.leave(None)


def test_late_mail_of_a_forgotten_view_is_not_taken_for_the_mail_that_was_dropped():
    sender, receiver = (Mesh(Seat(rank, 2), ["127.0.0.1"], b"secret", HANG_SECONDS) for rank in range(2))
    sender.introduce(receiver.own)

    def send(view, value):
        sender.send([(receiver.own.name, DATA)], view, "sum", sender.pack(value))

    def await_mail(view):
        with receiver.changed:
            assert receiver.changed.wait_for(lambda: receiver.has(view, sender.own.name, "sum"), HANG_SECONDS)

    try:
        send(1, "first stage")
        await_mail(1)
        receiver.forget(2, set())
        send(1, "second stage")
        # One connection keeps the order, so the second stage has been read once this is there.
        send(2, "first stage again")
        await_mail(2)
        assert not receiver.has(1, sender.own.name, "sum")
    finally:
        sender.close()
        receiver.close()


def test_an_interrupted_call_to_a_silent_coordinator_returns():
    has_called = threading.Event()

    def stay_silent(connection):
        wire.receive(connection)
        has_called.set()
        connection.recv(1)

    server = Server(listen("127.0.0.1"), b"secret", stay_silent)
    link = CoordinatorLink(server.address, 0, b"secret", 10 * HANG_SECONDS)
    with ThreadPoolExecutor(1) as pool, closing(server):
        answer = pool.submit(link.call, "report")
        assert has_called.wait(HANG_SECONDS)
        link.interrupt()
        assert answer.result(HANG_SECONDS) is None
