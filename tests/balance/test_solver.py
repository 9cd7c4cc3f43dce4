import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synclab.balance.solver import split

WORKER = st.tuples(
    st.sampled_from([1.0, 2.0]) | st.floats(1e-3, 10), st.just(0.0) | st.floats(0, 30), st.integers(2, 9)
)


@settings(max_examples=300)
@given(st.lists(WORKER, min_size=1, max_size=4), st.integers(0, 2), st.data())
def test_the_split_is_as_good_as_brute_force(workers, least, data):
    slopes, overheads, caps = np.array(workers).T
    total = data.draw(st.integers(least * len(caps), int(caps.sum())))
    shares = np.array(split(total, slopes, overheads, caps, least))
    everything = np.array(list(itertools.product(*(range(least, int(cap) + 1) for cap in caps))))
    best = (everything[everything.sum(axis=1) == total] * slopes + overheads).max(axis=1).min()
    assert shares.sum() == total and (least <= shares).all() and (shares <= caps).all()
    assert (shares * slopes + overheads).max() == pytest.approx(best, rel=1e-12)


def test_no_move_of_one_sample_helps_a_thousand_workers():
    slopes, overheads = np.random.default_rng(0).uniform(1, 4, (2, 1024))
    shares = np.array(split(65536, slopes, overheads, np.full(1024, np.inf), 1))
    assert shares.sum() == 65536
    assert (shares * slopes + overheads).max() <= ((shares + 1) * slopes + overheads).min()


def test_caps_that_cannot_hold_the_batch_are_refused():
    with pytest.raises(ValueError, match="cannot be split"):
        split(7, np.ones(2), np.zeros(2), np.array([3.0, 3.0]))
