"""The failure detector that both replica groups use, on a clock that the test moves."""

from types import SimpleNamespace

import pytest

from synclab.faults import heartbeat
from synclab.faults.heartbeat import Heartbeat, HoldUps
from synclab.faults.progress import Reading, State


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr(heartbeat, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_silence_counts_from_the_latest_sign_of_life(clock):
    beats = Heartbeat(timeout=10)
    beats.expect("a")
    beats.expect("b")
    clock.now = 102
    beats.hear("a")
    # Older news, as another member passes it on.
    beats.hear("a", 101)
    beats.hear("new", 50)
    clock.now = 103
    assert [beats.silence(peer) for peer in ("a", "b", "new")] == [1, 3, 0]


def test_a_process_that_stood_still_blames_nobody_for_that_time(clock):
    beats = Heartbeat(timeout=10)
    beats.expect("a")
    clock.now = 160
    assert (beats.has_stood_still, beats.since_last_beat) == (True, 60)
    beats.beat(period=1)
    assert (beats.has_stood_still, beats.silence("a"), beats.next_beat) == (False, 0, 160.5)
    for _ in range(11):
        clock.now += 1
        beats.beat(period=1)
    assert beats.silence("a") == 11


def test_a_rank_is_stuck_only_while_it_holds_up_another_and_until_it_moves():
    busy = Reading(State.BUSY, 0)
    moving = Reading(State.MOVING, 0)
    hold_ups = HoldUps()
    others = [busy, busy, busy, moving, moving]
    assert [hold_ups.count({"a": busy, "b": other}, limit=2) for other in others] == [set()] * 4 + [{"a"}]
    assert hold_ups.count({"a": moving, "b": moving}, limit=2) == set()
    assert hold_ups.count({"a": busy, "b": moving}, limit=2) == set()
