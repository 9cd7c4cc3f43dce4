"""The parts of partial averaging, each in one process."""

import math
import random
from collections import deque
from dataclasses import asdict

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import pad

from synclab.core.partial.blocks import LEAST_PART, WIDTH, Blocks, Fragment
from synclab.core.partial.boost import Boost
from synclab.core.partial.budget import SLACK, Budget, Plan
from synclab.core.partial.observations import Observations
from synclab.core.partial.quantiser import DISTORTION, Quantiser
from synclab.core.partial.report import Summary
from synclab.core.partial.theta import Theta
from synclab.core.storage import Storage
from synclab.lab.isolation import isolated
from synclab.planner.explanation import observed
from synclab.routes import Native
from tests.gpu.strict import TwoMemories
from tests.support import assert_close

STORAGE = Storage(torch.device("cpu"), offload=True)
STEP = 0.09
RATE = 100e3


def error(actual, expected):
    return float((actual - expected).norm() / expected.norm())


@given(st.sampled_from(list(DISTORTION)), st.integers(-12, 12), st.integers(0, 99))
def test_what_is_decoded_and_the_residual_make_up_the_values(bits, power, seed):
    quantiser = Quantiser(bits)
    rows = torch.randn(200, WIDTH, generator=torch.Generator().manual_seed(seed)) * 10.0**power
    rows[0] = 0
    rows[1, 1:] = 0
    payload = torch.empty(quantiser.encoded_bytes(rows.numel()), dtype=torch.uint8)
    residual = torch.zeros_like(rows)
    decoded = torch.ones_like(rows)
    quantiser.encode(rows.view(-1), payload, residual.view(-1))
    quantiser.decode(payload, decoded.view(-1))
    assert len(payload) == 200 * (8 * bits + 2)
    assert error((decoded + residual).double(), rows.double()) < 1e-6
    assert not decoded[0].any()
    assert (residual.norm(dim=1) <= rows.norm(dim=1)).all()
    assert error(decoded[2:].double(), rows[2:].double()) ** 2 == pytest.approx(DISTORTION[bits], rel=0.25)


def table_of(tensors):
    return torch.cat([pad(each.flatten(), (0, -each.numel() % WIDTH)) for each in tensors]).view(-1, WIDTH)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 40)), min_size=1, max_size=5), st.data())
def test_a_fragment_reads_and_changes_its_rows_of_the_table(shapes, data):
    tensors = [torch.rand(columns, rows).T + 1 for rows, columns in [*shapes, (1, 1)]]
    blocks = Blocks(tensors, STORAGE)
    blocks.stretch = data.draw(st.integers(1, 4))
    first = data.draw(st.integers(0, blocks.count - 1))
    fragment = Fragment(blocks, first, data.draw(st.integers(0, blocks.count)))
    before = table_of(tensors)
    own = torch.arange(first, first + fragment.count) % blocks.count
    for rows, span in fragment.spans():
        assert blocks.read(tensors, span).equal(before[own[rows]])
    added = torch.rand(fragment.count, WIDTH)
    for change in fragment.changes(added):
        blocks.add(change, tensors[change.tensor])
    assert_close(table_of(tensors), before.index_add(0, own, added) * (before > 0))
    blocks.write(tensors, slice(0, blocks.count), before)
    assert table_of(tensors).equal(before)


@given(st.lists(st.tuples(st.sampled_from(["add", "read", "fetch"]), st.integers(0, 9), st.integers(1, 4))))
def test_theta_shows_every_change_however_it_is_fetched_ahead(events):
    expected = torch.zeros(13, WIDTH)
    blocks = Blocks([expected], STORAGE)
    with TwoMemories():
        theta = Theta(blocks, expected.__getitem__)
        for event, first, count in events:
            span = slice(first, first + count)
            if event == "add":
                theta.add(Fragment(blocks, first, count), torch.ones(count, WIDTH, dtype=torch.bfloat16))
                expected[span] += 1
            elif event == "fetch":
                theta.work_ahead(Fragment(blocks, first, count))
            else:
                assert theta.of(span).equal(expected[span])
        assert theta.whole().equal(expected)


def boosts_of(means, shortening=2.0):
    """The boost after each of these mean moves of one tensor."""
    blocks = Blocks(means[:1], STORAGE)
    boost = Boost(blocks)
    found = []
    for mean in means:
        found.append(torch.zeros_like(mean))
        for change in boost.add(Fragment(blocks, 0, blocks.count), table_of([mean]), 4, shortening):
            blocks.add(change, found[-1])
    return found


@pytest.mark.parametrize("shape", [(9, 70), (70, 9), (16, 3, 3, 3), (600, 300), (515, 257)])
def test_a_boost_lengthens_what_is_flat_and_leaves_the_steepest_direction_alone(shape):
    torch.manual_seed(0)
    noise = torch.randn(shape)
    steep = (torch.randn(shape[0], 1) * torch.randn(1, noise[0].numel())).view(shape)
    (boost,) = boosts_of([noise + 30 * steep])
    # The last three of 515 rows are too few for a spectrum.
    assert (boost * noise).sum() / noise.square().sum() > 2
    assert (boost * steep).sum() / (30 * steep.square().sum()) < 0.25


def boost_on_threads(threads):
    torch.set_num_threads(threads)
    return boosts_of([torch.randn(600, 300, generator=torch.Generator().manual_seed(0)) + 1])[0]


def test_a_boost_is_the_same_after_a_script_has_set_its_threads():
    alone, shared = (isolated(f"{__name__}:boost_on_threads", threads) for threads in (1, 2))
    assert error(shared, alone) < 0.01


def test_vectors_and_replicas_that_move_alike_get_no_boost():
    assert not boosts_of([torch.randn(100)])[0].any()
    assert not boosts_of([torch.randn(10, 10)], shortening=1.0)[0].any()


@pytest.mark.parametrize("shape", [(20, 20), (16, 64), (64, 16)])
def test_an_orthogonal_move_as_muon_makes_it_gets_no_boost(shape):
    assert not boosts_of([torch.nn.init.orthogonal_(torch.empty(shape))])[0].any()


@pytest.mark.parametrize("shape", [(128, 300), (300, 64)])
def test_the_boost_of_a_matrix_that_has_stopped_moving_fades_to_nothing(shape):
    """On the way, its squares pass through fp32's smallest numbers."""
    move = torch.randn(shape, generator=torch.Generator().manual_seed(0)) + 1
    for power in torch.arange(-25, -18, 0.25).tolist():
        first, later = boosts_of([move * 10**power, 0 * move])
        assert first.abs().max() < 100 * 10**power
        assert not later.any()


def test_a_boost_that_the_replicas_undo_is_given_up():
    move = torch.randn(20, 20, generator=torch.Generator().manual_seed(0)) + 1
    first, *_, last = boosts_of([move * (-1) ** number for number in range(4)])
    assert first.any()
    assert not last.any()


def test_replicas_slow_down_while_they_are_too_far_apart_and_no_longer():
    def paces(spread, seen):
        summary = Summary(0, 0, 1 + spread**2, 1, 0, 1, 0, 0, 0)
        for _ in range(100):
            seen.add(summary, 1, 0.25, may_slow=True)
        return seen.pace

    seen = Observations()
    assert [paces(spread, seen) for spread in (0.1, 0.5, 0.1)] == [1, 0.5, 1]


def test_there_is_no_bound_on_the_loss_until_each_weight_has_been_averaged_six_times():
    seen = Observations()
    bounds = []
    for _ in range(12):
        seen.add(Summary(0, 0, 2, 1, 0, 100, 0.02, 0, 0), 10, 0.5, may_slow=True)
        bounds.append(seen.loss_bound)
        assert ("too few to bound" in observed(0, Plan(1, 2, 20), seen)) == (len(bounds) < 12)
    assert bounds == [math.inf] * 11 + [pytest.approx(0.05)]


def test_the_time_of_headers_on_a_narrow_link_is_not_taken_for_latency():
    """16 nodes at 300 kbit/s, where a message to each peer takes 0.08 s."""
    route = Native()
    assert Budget.of_link(route, 16, 16, 37_500, 0.08).latency == 0
    assert Budget.of_link(route, 4, 16, 1e6, 0.08).latency == pytest.approx(0.24, rel=0.02)


def test_gathers_of_speeds_are_rare_on_a_narrow_link_and_outlast_an_exchange():
    for rate, least in ((1e6, 2), (20e3, 12), (4e3, 60)):
        budget = Budget(1700, 4, 16, rate, 0.0, [STEP])
        plan = budget.best_plan()
        assert plan.lag < budget.steps_between_gathers(plan, budget.nodes) in range(least, 2 * least)


def follow(rate_at, latency=0.0, burst=0.0, steps=600, first_latency=None, stalls=0.0, seed=0, **fields):
    """A budget on a simulated token bucket. Gives the shares of the time lost, and of the link used.

    The share ``stalls`` of the exchanges takes one or two round trips more, and holds up those behind it.
    """
    draw = random.Random(seed)
    budget = Budget(
        2500, 4, 16, rate_at(0), latency if first_latency is None else first_latency, [STEP], **fields
    )
    budget.ceiling = rate_at(0)
    now = link_free = last_arrival = sent = capacity = 0.0
    in_flight = deque()
    read = None
    number = departure = 0
    for step in range(steps):
        now += STEP
        capacity += STEP * rate_at(step)
        while in_flight and in_flight[0][0] <= step:
            _, arrival, reported, read_now = in_flight.popleft()
            now = max(now, arrival)
            if reported is not None:
                budget.note_exchange(*reported)
            read = read_now
        if step >= departure:
            plan = budget.next_plan(number)
            size = budget.message_bytes(plan)
            link_free = max(link_free, now - burst / rate_at(step)) + size / rate_at(step)
            arrival = max(link_free, now) + latency
            if draw.random() < stalls:
                arrival += draw.choice([1, 2]) * 2 / 3 * latency
            arrival = max(arrival, last_arrival + 0.001) if stalls else arrival
            seconds = budget.seconds_to_report(plan, arrival - now + 0.002, arrival - last_arrival)
            in_flight.append((step + plan.lag + SLACK, arrival, read, (plan, seconds)))
            last_arrival = arrival
            read = None
            number += 1
            departure = step + plan.period
            sent += size
    return now / (steps * STEP) - 1, sent / capacity


@pytest.mark.parametrize("latency", [0, 0.04, 0.27])
@pytest.mark.parametrize("burst", [0, 11e3])
def test_a_budget_fills_the_link_and_hardly_ever_makes_a_step_wait(latency, burst):
    lost, used = follow(lambda _: RATE, latency, burst)
    assert lost < 0.02
    assert used > 0.7


@pytest.mark.parametrize("latency", [0.05, 0.27])
def test_a_budget_learns_that_latency_has_risen(latency):
    lost, used = follow(lambda _: RATE, latency, first_latency=0.001)
    assert lost < 0.03
    assert used > 0.7


def test_a_budget_follows_a_link_that_falls_to_a_tenth_and_comes_back():
    lost, used = follow(lambda step: RATE / 10 if 200 <= step < 400 else RATE, steps=800)
    assert lost < 0.08
    assert used > 0.7


@pytest.mark.parametrize("stalls", [0.05, 0.3, 0.6])
@pytest.mark.parametrize("seed", range(3))
def test_a_budget_does_not_take_lost_packets_for_a_narrow_link(stalls, seed):
    lost, used = follow(lambda _: RATE, 0.24, stalls=stalls, seed=seed)
    assert lost < 0.08
    # An estimate that went by every exchange would use less than half.
    assert used > 0.6


@pytest.mark.parametrize("seed", range(3))
def test_a_budget_follows_a_lossy_link_that_falls_to_a_tenth_and_comes_back(seed):
    def rate_at(step):
        return RATE / 10 if 500 <= step < 1000 else RATE

    lost, used = follow(rate_at, 0.24, steps=2000, stalls=0.3, seed=seed)
    # It takes several exchanges to tell a fall from a stall, and training waits for those.
    assert lost < 0.2
    assert used > 0.5


@pytest.mark.parametrize("seed", range(3))
def test_between_two_sites_lost_packets_do_not_shrink_the_exchanges_without_end(seed):
    _, blind = follow(lambda _: RATE, 0.24, stalls=0.3, seed=seed, stalls_below=0.0)
    _, used = follow(lambda _: RATE, 0.24, stalls=0.3, seed=seed, stalls_below=RATE / 2)
    assert blind < 0.5 < used


def test_a_budget_among_stalls_is_saved_and_goes_back_when_they_cease():
    budget = Budget(2500, 4, 16, RATE, 0.24, [STEP])
    plan = budget.best_plan()
    on_the_link = budget.message_bytes(plan) / RATE
    budget.note_exchange(plan, on_the_link + 0.16)
    budget.note_exchange(plan, on_the_link / 10)
    assert budget.bytes_per_second == RATE
    plan = budget.best_plan()
    assert plan.may_stall
    assert Budget(**asdict(budget)) == budget
    for _ in range(300):
        budget.note_exchange(plan, 0.24 + on_the_link)
    assert not budget.best_plan().may_stall


@given(
    st.floats(3, 9), st.floats(-3, 1), st.sampled_from([0, 1e-3, 0.3]), st.integers(1, 10**6), st.booleans()
)
def test_every_plan_sends_something_and_fits_its_steps(rate, step, latency, blocks, has_channels):
    budget = Budget(blocks, 4, 16 if has_channels else 1, 10**rate, latency, [10**step])
    plan = budget.best_plan()
    assert 0 < plan.blocks <= blocks
    assert budget.seconds(plan) <= plan.lag * 10**step
    assert math.ceil(plan.lag / plan.period) <= budget.channels


@pytest.mark.parametrize("coding", [0.2, 1.0, 5.0])
def test_a_budget_sends_less_than_the_link_carries_where_coding_costs_more_than_it_gains(coding):
    """``coding`` is that of the whole model, in steps. The oracle tries all rhythms."""
    budget = Budget(1_000_000, 2, 16, 1e12, 0.0, [1.0])
    assert budget.best_plan().every == 4
    budget.note_coding(budget.best_plan(), coding / budget.blocks)
    soonest = min(range(1, 100), key=lambda every: (1 + 0.002 * every) * (1 + coding / every))
    assert budget.best_plan().every == pytest.approx(soonest, abs=1)


def test_the_time_of_a_small_exchange_does_not_make_the_next_smaller():
    budget = Budget(LEAST_PART // 2, 4, 16, 1e12, 0.0, [0.01])
    plan = budget.best_plan()
    budget.note_coding(plan, 1.0)
    assert budget.best_plan() == plan


def test_bits_follow_the_room_on_the_link_and_the_error_that_is_seen():
    def bits(bytes_per_second, error):
        budget = Budget(10_000, 4, 16, bytes_per_second, 0.0, [1.0])
        for _ in range(100):
            budget.note_error(2, error)
        return budget.best_plan().bits

    assert [bits(1e7, 0.9), bits(5e4, 0.1), bits(5e4, 0.8)] == [4, 2, 4]
