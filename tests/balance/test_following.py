"""The time models and the plans in a closed loop, on simulated devices whose best split is known."""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader, DistributedSampler

from synclab.balance.batch_sizes import BatchSizes
from synclab.balance.speeds import Reports
from synclab.balance.step_counts import StepCounts
from synclab.balance.stopwatch import Stopwatch
from synclab.balance.time_model import Floor, TimeModel

MIXED = np.array([1, 1, 0.5, 0.25])


def reports(slopes, overheads, noises, floors=0):
    return Reports(*np.array(np.broadcast_arrays(slopes, overheads, noises, 0, 0, 0, 0, floors), dtype=float))


def simulate(speeds_at, steps, seed, noise=0.02, fixed=12.0, stall=lambda step: 0, filled_at=0):
    """Each step's shares, and its throughput as a share of the balanced one."""
    rng, data = np.random.default_rng(seed), range(256 * steps)
    sizes = BatchSizes(0, 4, None, Stopwatch(torch.device("cpu")))
    loader = sizes.recut(DataLoader(data, 64, sampler=DistributedSampler(data, 4, 0)), iter)
    sizes.begin_epoch(*sizes.draw(loader, True, lambda own: [own]), 0)
    models, shares, efficiency = [TimeModel() for _ in range(4)], [], []
    floors = [Floor() for _ in range(4)]
    for step in range(steps):
        fitted = zip(*((each.slope, each.overhead, each.noise) for each in models), strict=True)
        told = reports(*fitted, [each.work for each in floors])
        shares.append(tuple(sizes.deal(step).shares))
        seconds = fixed + 0.75 * np.maximum(shares[-1], filled_at) / speeds_at(step)
        efficiency.append((fixed + 0.75 * 256 / speeds_at(step).sum()) / seconds.max())
        readings = seconds * (1 + noise * rng.standard_normal(4)) + stall(step)
        for model, floor, share, reading in zip(models, floors, shares[-1], readings, strict=True):
            model.add(share, reading)
            floor.add(share, reading)
        sizes.consider(told, step + 1)
    return shares, np.array(efficiency)


@pytest.mark.parametrize("fixed", [0, 12, 60])
@pytest.mark.parametrize("seed", range(4))
def test_a_slowdown_and_a_recovery_are_followed_within_20_steps(seed, fixed):
    def speeds_at(step):
        return MIXED * [1 / 3 if 50 <= step < 100 else 1, 1, 1, 1]

    _, efficiency = simulate(speeds_at, 150, seed, fixed=fixed)
    assert efficiency.reshape(3, 50)[:, 20:].mean(axis=1).min() > 0.96


@pytest.mark.parametrize("seed", range(8))
def test_shares_go_back_on_devices_that_no_batch_fills(seed):
    shares, _ = simulate(lambda _: np.array([1, 0.5, 0.5, 0.5]), 120, seed, filled_at=256)
    assert len(set(shares)) > 1 and set(shares[30:]) == {(64,) * 4}


def test_a_slow_drift_is_followed():
    _, efficiency = simulate(lambda step: MIXED * [1 - step / 800, 1, 1, 1], 400, 0)
    assert efficiency[20:].mean() > 0.96


@pytest.mark.parametrize("noise", [0.01, 0.05, 0.15])
def test_noise_and_short_stalls_are_not_chased(noise):
    def stall(step):
        return np.array([300, 0, 0, 0]) * (step % 40 in (20, 21))

    shares, efficiency = simulate(lambda _: np.ones(4), 400, 1, noise, stall=stall)
    assert len(set(shares[50:])) <= 4 and efficiency[50:].mean() > 1 - 0.01 - noise / 2


def test_the_fit_separates_slope_and_overhead():
    model = TimeModel()
    for work in [64] * 5 + [20, 90] * 20:
        model.add(work, 30 + 2 * work)
    assert (model.slope, model.overhead) == pytest.approx((2, 30), rel=0.02)


@given(st.lists(st.floats(0.2, 5), min_size=1, max_size=5), st.integers(1, 9))
def test_ranks_deal_each_slot_once_and_no_round_could_end_sooner(seconds, every):
    workers, dealt = len(seconds), []
    for rank in range(workers):
        counts = StepCounts(rank, workers)
        counts.consider(reports(seconds, [0] * workers, [0] * workers), 0)
        step = 0
        for slot in counts.turns(range(2 * every), lambda step: step % every == 0):
            if slot is None:
                step += 1
            else:
                dealt.append((step, slot, rank))
    assert sorted(each[:2] for each in dealt) == list(np.ndindex(2 * every, workers))
    taken = Counter(rank for step, _, rank in dealt if step >= every)
    finish = max(taken[rank] * seconds[rank] for rank in range(workers))
    assert finish <= min((taken[rank] + 1) * seconds[rank] for rank in range(workers)) * (1 + 1e-9)


@pytest.mark.parametrize(
    ("takes_one_sample", "slowest", "expected"),
    [(True, 0.25, [5, 4, 2, 1]), (False, 0.25, [4, 4, 2, 2]), (True, 0.42, [4, 4, 2, 2])],
)
def test_a_share_is_one_sample_only_where_the_model_allows_it_and_much_is_gained(
    takes_one_sample, slowest, expected
):
    data = range(120)
    sizes = BatchSizes(0, 4, None, Stopwatch(torch.device("cpu")))
    sizes.takes_one_sample = takes_one_sample
    speeds = np.array([1.01, 1, 0.5, slowest])
    sizes.load_state_dict({"slopes": 30 / speeds, "overheads": [20] * 4, "caps": [np.inf] * 4})
    loader = sizes.recut(DataLoader(data, 3, sampler=DistributedSampler(data, 4, 0)), iter)
    sizes.begin_epoch(*sizes.draw(loader, True, lambda own: [own]), 0)
    assert sizes.deal(0).shares == expected
