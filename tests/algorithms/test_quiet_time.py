"""When an exchange leaves, in a loop that calls collectives of its own."""

from itertools import pairwise
from types import SimpleNamespace

import pytest

from synclab.core.partial import quiet_time


@pytest.mark.parametrize(
    ("moments", "held_for", "share"),
    [
        ([], 0, 1.0),
        ([1.0], 0, 1.0),
        ([0.3], 1, 1.0),
        ([0.3, 0.3, 0.4], 3, 0.9),
        ([0.3, 1.0], 1, 0.7),
        ([0.6, 0.9], 0, 0.6),
    ],
)
def test_it_leaves_when_the_longest_gap_begins(moments, held_for, share, monkeypatch):
    """``moments`` are those of the collectives in a step of one second. Each keeps the rank waiting too."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(quiet_time, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    quiet = quiet_time.QuietTime()
    for _ in range(4):
        quiet._usual_seconds = 0
        may_leave = quiet.waiter()
        held = 0
        for earlier, later in pairwise([0.0, *moments]):
            clock.now += later - earlier
            held += not may_leave()
            with quiet.collective():
                clock.now += 5
        assert may_leave()
        clock.now += 1 - max(moments, default=0)
        quiet.end_step()
    assert (held, quiet.share) == (held_for, pytest.approx(share))
