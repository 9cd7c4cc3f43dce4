from collections import Counter
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import ChainDataset, DataLoader

import synclab
from synclab.algorithms import GradientSync, ModelAveraging
from synclab.groups.elastic import wire
from synclab.groups.elastic.coordinator import Job
from synclab.groups.elastic.dealer import Dealer, apportion, gaps_in
from synclab.groups.elastic.membership import Finished, Membership
from synclab.groups.elastic.mesh import Mesh
from synclab.groups.elastic.views import View
from synclab.groups.elastic.wiring import Wiring
from synclab.integrations.loop.sharding import distributed
from synclab.routes import Ring
from tests.support import HANG_SECONDS

plain = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.integers() | st.text(), inner),
    max_leaves=8,
)


@given(
    plain,
    st.sampled_from([torch.bfloat16, torch.bool, torch.float64]),
    st.lists(st.integers(0, 3), max_size=3),
)
def test_a_message_arrives_as_it_was_sent(value, dtype, shape):
    tensor = torch.randn(shape[::-1]).to(dtype).permute(*range(len(shape))[::-1] or [()])
    others = [value, Counter({3: 2}), Path("a b"), {1}]
    message = {"function": (torch.ones(2), print), "others": others, "tensor": tensor}
    arrived = wire.unpack(wire.pack(message))
    assert arrived.keys() == {"others", "tensor"} and arrived["others"] == others
    assert arrived["tensor"].dtype == dtype and torch.equal(arrived["tensor"], tensor)


@given(st.integers(1, 200), st.lists(st.floats(0.01, 100), min_size=1, max_size=9), st.integers(0, 9))
def test_shares_add_up_and_none_is_one_sample(total, weights, turn):
    counts = apportion(total, weights, 2, turn)
    assert sum(counts) == total and min(counts) >= 0 and (1 not in counts or total == 1)


@given(st.integers(1, 40), st.integers(1, 5), st.integers(1, 6), st.integers(1, 6), st.booleans(), st.data())
def test_whoever_is_lost_a_step_holds_ddps_samples_once(samples, ranks, members, batch_size, cuts, data):
    loader = DataLoader(range(samples), batch_size, shuffle=True)
    plan = {str(each): data.draw(st.integers(1, 9)) for each in range(members)}
    dealers = {name: Dealer(ranks, data.draw(st.sampled_from([3, 100]))) for name in plan}
    index, pieces = len(distributed(loader, 0, ranks, 0)) - 1, []
    alive = data.draw(st.lists(st.sampled_from(list(plan)), min_size=1, unique=True))
    for name in alive:
        dealers[name].use(distributed(loader, 0, ranks, 0))
        dealers[name].plan, dealers[name].cuts = plan, cuts
        batch, first = dealers[name].fetch(name, 0, index)
        assert batch.tolist() == first.indices
        pieces += [first, *dealers[name].owed]
        dealers[name].owed.clear()
    gaps = gaps_in({index: len(dealers[alive[0]].step[index])}, [each.span for each in pieces])
    for name in alive:
        dealers[name].owe(name, {each: plan[each] for each in alive}, gaps)
        pieces += dealers[name].owed
    of_ddp = [list(distributed(loader, rank, ranks, 0))[index].tolist() for rank in range(ranks)]
    trained = [each.indices for each in pieces if each.batches]
    assert Counter(each for part in trained for each in part) == Counter(
        each for part in of_ddp for each in part
    )
    assert cuts or sorted(trained) == sorted(of_ddp)
    assert sum(each.batches for each in pieces) == pytest.approx(ranks)


@pytest.mark.parametrize(
    "build, message",
    [
        (
            lambda: GradientSync(coordinator="desk1:29510"),
            "elastic must be True where there is a coordinator",
        ),
        (lambda: GradientSync(elastic=True, coordinator="desk1"), "host and port"),
        (lambda: GradientSync(elastic="yes"), "True or False"),
        (lambda: ModelAveraging(elastic=True, overlap=True), "cannot have overlap=True"),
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
    with pytest.raises(ValueError, match="reads an iterable data set"):
        Dealer(2, 8).use(DataLoader(ChainDataset([]), 2))


def test_a_coordinator_that_hears_of_the_end_and_leaves_is_not_taken_for_lost():
    meshes = [Mesh(rank, ["127.0.0.1"], b"secret", HANG_SECONDS) for rank in range(3)]
    view, job = View(1, tuple(mesh.own for mesh in meshes)), Job("job", 3, {}, HANG_SECONDS)
    link = Mock(call=Mock(return_value=None))
    host, first, last = (
        Membership(mesh, link, job, view, view.names[0], Wiring(Ring(), 3)) for mesh in meshes
    )

    def end_of(member):
        with member.mesh.changed:
            return member.mesh.changed.wait_for(lambda: member.end, HANG_SECONDS)

    for member in (host, first, last):
        member.start()
    try:
        # The same word to the last is still on its way.
        first.mesh.tell(host.name, "finished")
        end_of(host)
        host.leave(None)
        assert isinstance(end_of(last), Finished)
    finally:
        first.leave(None)
        last.leave(None)
