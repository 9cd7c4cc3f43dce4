"""Where gradients do not depend on the weights, drift costs nothing: one process is then an exact oracle."""

import os

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils.data import DataLoader

import synclab
from synclab.algorithms import PartialAveraging
from synclab.core.partial.blocks import WIDTH, Blocks, Fragment, Table
from synclab.core.partial.budget import Budget, Plan
from synclab.core.partial.quantiser import DISTORTION, Quantiser
from tests.support import assert_close, assert_same_bits, on_ranks

RANKS, STEPS, QUIET_STEPS = 4, 40, 60
# Adam has yet to learn the size of the gradients, and the ranks how alike theirs are.
WARM_UP = 20
NOISE = torch.randn(RANKS * STEPS, 1000, generator=torch.Generator().manual_seed(0))
OPTIMIZERS = {
    "momentum": lambda parameters: torch.optim.SGD(parameters, 0.01, 0.9),
    "adam": lambda parameters: torch.optim.Adam(parameters, 0.01, (0.9, 0.95)),
    "rmsprop": lambda parameters: torch.optim.RMSprop(parameters, 0.01, 0.95),
}


class Slope(nn.Module):
    """A row's gradient is its noise plus ``signal``, and zero for rows beyond the noise."""

    def __init__(self, signal=0.0):
        super().__init__()
        self.matrix, self.vector = nn.Parameter(torch.zeros(30, 33)), nn.Parameter(torch.zeros(10))
        self.gradients = torch.cat([NOISE + signal, torch.zeros(RANKS * QUIET_STEPS, 1000)])

    def flat(self):
        return torch.cat([self.matrix.flatten(), self.vector])

    def forward(self, rows):
        return self.gradients[rows].mean(0) @ self.flat()


def in_one_process(optimizer, steps, signal=0.0):
    net = Slope(signal)
    stepper = OPTIMIZERS[optimizer](net.parameters())
    for step, rows in enumerate(torch.arange(RANKS * steps).split(RANKS)):
        stepper.param_groups[0]["lr"] = 0.01 * (step >= WARM_UP)
        stepper.zero_grad()
        net(rows).backward()
        stepper.step()
    return net.flat().detach()


def replicas(context, cases):
    os.environ["GROUP_RANK"] = str(context.worker.node)
    outcomes = []
    for optimizer, steps, signal, arguments in cases:
        net = Slope(signal)
        stepper = OPTIMIZERS[optimizer](net.parameters())
        sync = synclab.attach(net, stepper, PartialAveraging(**arguments))
        for rows in sync.shard(DataLoader(range(RANKS * steps))):
            stepper.param_groups[0]["lr"] = 0.01 * (sync.step >= WARM_UP)
            sync.model(rows).backward()
            stepper.step()
            stepper.zero_grad()
        own = net.flat().detach()
        sync.finish()
        outcomes.append((own, net.flat().detach()))
    return outcomes


def error(actual, expected):
    return float((actual - expected).norm() / expected.norm())


def test_with_momentum_every_replica_comes_to_rest_where_one_process_does():
    settings = [{"every": 1, "bits": 8}, {"every": 3.5, "bits": 2}, {"every": 2, "route": "ring"}, {}]
    steps = STEPS + QUIET_STEPS
    results = on_ranks(RANKS, replicas, [("momentum", steps, 0.0, each) for each in settings])
    expected = in_one_process("momentum", steps)
    for of_ranks, setting in zip(zip(*results, strict=True), settings, strict=True):
        own, final = zip(*of_ranks, strict=True)
        assert_same_bits(final)
        assert error(sum(own) / RANKS, expected) < 0.001
        # Where the link sets the pace, these short steps may leave too few turns.
        assert not setting or max(error(each, expected) for each in (*own, *final)) < 0.01


def test_adams_kin_go_as_far_as_in_one_process_whether_gradients_are_noise_or_signal():
    """On noise, the plain mean of four Adams would go half as far."""
    cases = [(name, STEPS, signal, {"every": 1}) for name in ("adam", "rmsprop") for signal in (0.0, 3.0)]
    for (name, steps, signal, _), (_, final) in zip(cases, on_ranks(RANKS, replicas, cases)[0], strict=True):
        expected = in_one_process(name, steps, signal)
        assert float(final.norm() / expected.norm()) == pytest.approx(1, abs=0.25), (name, signal)
        assert torch.cosine_similarity(final, expected, dim=0) > 0.9


@given(st.sampled_from(list(DISTORTION)), st.integers(-12, 12), st.integers(0, 99))
def test_what_is_decoded_and_the_residual_make_up_the_values(bits, power, seed):
    quantiser = Quantiser(bits)
    rows = torch.randn(200, WIDTH + 1, generator=torch.Generator().manual_seed(seed)) * 10.0**power
    rows[0], rows[1, 1:] = 0, 0
    payload = torch.empty(quantiser.encoded_bytes(rows.numel()), dtype=torch.uint8)
    residual, decoded = torch.zeros_like(rows), torch.ones_like(rows)
    quantiser.encode(rows.view(-1), payload, residual.view(-1))
    quantiser.decode(payload, decoded.view(-1))
    assert len(payload) == 200 * (8 * bits + 4)
    assert error((decoded + residual).double(), rows.double()) < 1e-6 and not decoded[0].any()
    assert (residual.norm(dim=1) <= rows.norm(dim=1)).all()
    assert error(decoded[2:].double(), rows[2:].double()) ** 2 == pytest.approx(DISTORTION[bits], rel=0.25)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 40)), min_size=1, max_size=5), st.data())
def test_a_fragment_reads_and_writes_its_rows_of_the_table(shapes, data):
    tensors = [torch.rand(columns, rows).T + 1 for rows, columns in [*shapes, (1, 1)]]
    blocks = Blocks(tensors, torch.device("cpu"))
    fragment = Fragment(
        blocks, data.draw(st.integers(0, blocks.count - 1)), data.draw(st.integers(0, blocks.count))
    )
    table = Table(blocks, tensors)
    assert fragment.read(tensors).equal(fragment.of(table.rows))
    fragment.write(-torch.ones(fragment.count, WIDTH), tensors)
    fragment.add_to(table.rows, fragment.without_filling(-1 - fragment.of(table.rows)))
    assert_close(Table(blocks, tensors).rows, table.rows)


@given(st.floats(3, 9), st.floats(-3, 1), st.sampled_from([0, 1e-3, 0.3]), st.floats(-2, -0.4))
def test_a_budget_fits_an_exchange_into_its_steps_after_one_report_of_a_slower_link(
    rate, step, latency, fall
):
    budget = Budget(100_000, 12, 10**rate, latency, [10**step])

    def seconds(plan):
        return latency + (plan.blocks + 12) * (8 * plan.bits + 4) / 10 ** (rate + fall)

    budget.note_exchange(budget.plan(), seconds(budget.plan()))
    plan = budget.plan()
    assert seconds(plan) <= 1.1 * plan.lag * 10**step
    assert plan.blocks == 100_000 or seconds(plan) > 0.5 * plan.lag * 10**step


@pytest.mark.parametrize("latency", [0.05, 0.08, 0.2, 2.0])
def test_a_budget_learns_that_latency_has_risen(latency):
    budget, told = (Budget(150_000, 12, 8e6, each, [0.1]) for each in (0.005, latency))
    for number in range(200):
        plan = budget.now_and_then_short(budget.plan(), number)
        budget.note_exchange(plan, latency + budget.message_bytes(plan) / 8e6)
    assert budget.every(budget.plan()) < 1.5 * told.every(told.plan())


def with_the_best_weights_loaded(context):
    os.environ["GROUP_RANK"] = str(context.worker.node)
    net = Slope()
    stepper = OPTIMIZERS["adam"](net.parameters())
    sync = synclab.attach(net, stepper, PartialAveraging(every=2))
    for rows in sync.shard(DataLoader(range(8))):
        sync.model(rows).backward()
        stepper.step()
    net.load_state_dict({"matrix": NOISE[:30, :33], "vector": NOISE[0, :10] + context.worker.rank})
    sync.finish()
    return net.matrix.detach(), net.vector.detach()


def test_weights_that_are_loaded_after_the_last_step_are_those_that_it_ends_with():
    matrix, vector = on_ranks(2, with_the_best_weights_loaded)[0]
    assert matrix.equal(NOISE[:30, :33]) and error(vector, NOISE[0, :10] + 0.5) < 0.3


def test_bits_follow_the_room_on_the_link_and_the_error_that_is_seen():
    def plan(bytes_per_second, error):
        budget = Budget(1000, 12, bytes_per_second, 0.0, [1.0])
        for _ in range(100):
            budget.note_error(2, error)
        return budget.plan()

    assert plan(1e6, 0.9) == Plan(1000, 8)
    assert (plan(5e3, 0.1).bits, plan(5e3, 0.8).bits) == (2, 4)


@pytest.mark.parametrize("given", [{"every": 0.5}, {"every": "epoch"}, {"bits": 3}, {"balance": "steps"}])
def test_a_bad_argument_is_named(given):
    with pytest.raises(ValueError, match=f"{next(iter(given))} must be"):
        PartialAveraging(**given)
