"""The interval behind the papers' verdicts, against SciPy's own and against simulated seeds."""

import math
import random

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from synclab.lab.papers.claims import Bars, Claim, Paper, times
from synclab.lab.papers.interval import interval_of

GAIN = st.floats(0.05, 50)
GAINS = st.lists(GAIN, min_size=2, max_size=10)
MISS = st.sampled_from([0.0, math.inf])


def claim_with(gains):
    return Claim(Paper("", "", "", ""), "", dict(enumerate(gains)), Bars(2, 1.5), times, "emulated", "", "")


@given(GAINS)
def test_it_is_scipys_t_interval_of_the_logarithms(gains):
    assume(max(gains) > 1.001 * min(gains))
    expected = stats.ttest_1samp(np.log(gains), 0).confidence_interval(0.9)
    interval = interval_of(gains)
    assert [interval.low, interval.high] == pytest.approx(np.exp(expected))
    assert interval.estimate == pytest.approx(stats.gmean(gains))


@given(st.lists(GAIN, min_size=4, max_size=9), MISS)
def test_with_a_miss_it_is_scipys_interval_of_the_median(gains, miss):
    expected = stats.quantile_test([*gains, miss]).confidence_interval(0.9)
    interval = interval_of([*gains, miss])
    assert (interval.low, interval.high) == tuple(expected)


@given(st.lists(GAIN, min_size=1, max_size=3), MISS)
def test_a_miss_among_fewer_than_five_seeds_leaves_every_gain_possible(gains, miss):
    interval = interval_of([*gains, miss])
    assert (interval.low, interval.high) == (0, math.inf)


@given(GAINS)
def test_swapping_the_two_sides_inverts_it(gains):
    interval = interval_of(gains)
    swapped = interval_of([1 / gain for gain in gains])
    assert [1 / swapped.high, 1 / swapped.low] == pytest.approx([interval.low, interval.high])


@pytest.mark.parametrize("seeds", [3, 10])
def test_it_covers_the_true_gain_nine_times_in_ten(seeds):
    draw = random.Random(0).lognormvariate
    intervals = [interval_of([draw(math.log(2), 0.2) for _ in range(seeds)]) for _ in range(1500)]
    assert np.mean([interval.low < 2 < interval.high for interval in intervals]) == pytest.approx(
        0.9, abs=0.025
    )


@given(st.lists(GAIN | MISS, max_size=10))
def test_a_verdict_holds_for_the_whole_interval_and_only_ten_seeds_leave_a_claim_open(gains):
    claim = claim_with(gains)
    ends = {claim.bars.verdict(claim.interval.low), claim.bars.verdict(claim.interval.high)}
    if len(gains) >= 3 and len(ends) == 1:
        assert {claim.verdict} == ends
    else:
        assert claim.verdict == ("open" if len(gains) == 10 else "undecided")
    assert "nan" not in claim.ours + claim.judgement + claim.why


def test_more_seeds_settle_what_the_worst_seed_never_could():
    gains = [1.9, 2.6, 2.4, 2.5, 2.3, 2.7]
    assert claim_with(gains[:3]).judgement == "undecided: needs more seeds"
    assert claim_with(gains).judgement == "holds"


def test_an_open_claim_gives_its_interval_and_its_reason():
    claim = claim_with([1.8, 2.2] * 5)
    assert claim.ours == "1.99× (1.87× to 2.12×); emulated, 10 seeds"
    assert claim.judgement == "open: from “holds in part” to “holds”"
    assert "from 1.80× to 2.20×" in claim.why and "the line at 2.00×" in claim.why
    assert "missed its target with 3 of 10 seeds" in claim_with([0.0] * 3 + [3.0] * 7).why
