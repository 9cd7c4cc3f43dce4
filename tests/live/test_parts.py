"""The live view's arithmetic, its words, its trackers, and the messages that it travels in."""

import json
import math
import socket
import threading
import unicodedata
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synclab.codecs import Layout
from synclab.core.records import Records
from synclab.core.spec import Spec
from synclab.groups.sites import Links, Site, Speed
from synclab.live import wording
from synclab.live.meter import Report
from synclab.live.reporter import period_for
from synclab.live.situation import Situation
from synclab.live.status import Host, Status, as_row
from synclab.live.summary import Summary
from synclab.live.watching import watch
from synclab.net import wire

# 1 MB in one tensor, so that DDP can overlap nothing, and two nodes each send all of it.
LAYOUT = Layout(("weight",), ((250_000,),))
LINKS = Links.alike([[0], [1]], Speed(1e6, 0.0))
SITUATION = Situation("Mine", Spec("partial"), False, 0.02, 0, (0, 1), LINKS)
# On an equal batch of 20 samples, these would take 0.2 s and 0.6 s.
REPORTS = {0: Report("desk", 0, 0.3, 30.0, 0.3, 0.0, 5e5), 1: Report("attic", 1, 0.3, 10.0, 0.3, 0.0, 5e5)}


def summary():
    return Summary(Status("job", "", 0, 0.0), LAYOUT, 4)


def test_the_figures_are_those_of_a_job_that_is_worked_out_by_hand():
    status = summary().update(SITUATION, REPORTS, {}, 100, 0.0)
    figures = [figure for host in status.hosts for figure in (host.speed, host.share, host.busy)]
    assert figures == pytest.approx([1, 0.75, 0.5, 1 / 3, 0.25, 0.5])
    # DDP waits 0.6 s for the attic and 1 s for its link. The desk alone needs 0.4 s for 40 samples.
    assert status.saved_over_ddp == pytest.approx(100 * (1.6 - 0.3))
    assert status.saved_over_one_node == pytest.approx(100 * (0.4 - 0.3))
    line = wording.line(status)
    assert "slowest host is attic (node 1), with 33% of the fastest's speed and 25% of the samples" in line
    assert "The links have 8.0 Mbit/s, and are up to 50% busy" in line
    assert "Predicted, for the same samples: 5.3× as fast as DDP (2 min saved)" in line
    assert "at most 0.02 above DDP's" in line


@pytest.mark.parametrize(
    ("sites", "named"),
    [
        ([(0, 1, 2), (3,)], "slowest link is that of host3 (node 3), at 8.0 Mbit/s and 50% busy."),
        (
            [(0, 1), (2, 3)],
            "8.0 Mbit/s, lies between these sites: host0 (node 0) with 1 more; host2 (node 2)",
        ),
        ([(0, 1), (2,), (3,)], "with 1 more; host2 (node 2); host3 (node 3)."),
    ],
)
def test_the_slow_link_is_named_by_its_host_or_by_its_sites(sites, named):
    inside = Speed(1e8, 0.0)
    links = Links(
        tuple(Site(ranks, len(ranks), inside if ranks[1:] else None) for ranks in sites), LINKS.between
    )
    reports = {rank: replace(REPORTS[0], host=f"host{rank}", node=rank) for rank in range(4)}
    status = summary().update(replace(SITUATION, ranks=(0, 1, 2, 3), links=links), reports, {}, 100, 0.0)
    assert named in wording.line(status)
    # In a ring of four, 1.5 MB crosses the slowest link.
    assert status.speedup_over_ddp == pytest.approx((0.3 + 1.5) / 0.3)


def test_a_new_leader_goes_on_with_the_time_that_was_saved():
    successor = summary()
    sent = json.dumps(as_row(summary().update(SITUATION, REPORTS, {}, 100, 0.0)))
    successor.latest = Status.of(json.loads(sent))
    assert successor.update(SITUATION, REPORTS, {}, 150, 0.0).saved_over_ddp == pytest.approx(150 * 1.3)


def test_what_is_not_measured_is_not_predicted():
    status = summary().update(replace(SITUATION, links=None, loss_bound=None), REPORTS, {}, 100, 0.0)
    assert not [name for name in status.metrics() if "ddp" in name or "link" in name or "loss" in name]
    assert summary().update(SITUATION, {0: REPORTS[0]}, {}, 100, 0.0).step_seconds is None


def test_a_rank_that_only_serves_is_no_slow_host():
    reports = {0: Report("server", 0, 0.3, 0.0, 0.0), 1: Report("worker", 1, 0.3, 2.0, 0.3)}
    status = summary().update(replace(SITUATION, spec=Spec("fusion")), reports, {}, 100, 0.0)
    assert status.slow_host is None and [host.share for host in status.hosts] == [0, 1]
    assert status.speedup_over_one_node == pytest.approx(1)


@given(st.text())
def test_a_hosts_name_is_text(name):
    status = summary().update(SITUATION, REPORTS | {1: replace(REPORTS[1], host=name)}, {}, 100, 0.0)
    first, second = wording.line(status).split("\n")
    shown = "".join([first, second, *(cell for row in wording.table(status) for cell in row)])
    assert not [sign for sign in shown if unicodedata.category(sign) in ("Cc", "Cf", "Cs")]
    assert all(key.isascii() and key.count("/") <= 2 and "." not in key for key in status.metrics())


@given(st.floats(2e3, 1e10), st.integers(300, 3000))
def test_the_notes_take_next_to_nothing_of_a_link(rate, sent_bytes):
    status = Status("job", "", 0, 0.0, hosts=(Host("a", 0, 1, rate=rate), Host("b", 1, 1, rate=1e10)))
    assert sent_bytes / period_for(sent_bytes, status) < 0.0051 * rate


@given(st.lists(st.text(), min_size=1, max_size=4), st.integers(1, 40))
def test_a_message_that_comes_in_pieces_makes_nobody_wait(headers, piece):
    one, other = socket.socketpair()
    with one, other:
        for header in headers:
            wire.send(one, header)
        sent = other.recv(1 << 16)
        other.setblocking(False)
        inbox = wire.Inbox()
        received = []
        for number in range(math.ceil(len(sent) / piece)):
            one.sendall(sent[number * piece : (number + 1) * piece])
            received += inbox.take(other)
    assert received == headers


def test_a_tracker_that_hangs_or_fails_neither_holds_up_nor_ends_training(caplog):
    import mlflow  # noqa: F401 - as in a script that has a client

    answers = threading.Event()
    calls = []

    class Hanging:
        def log_batch(self, run, metrics):
            calls.append([(metric.key, metric.value, metric.step) for metric in metrics])
            answers.wait(60)

    def failing(metrics, step):
        raise ConnectionError("refused")

    records = Records()
    records.mlflow_runs = lambda: [(Hanging(), "run")]
    records.log_metrics = failing
    for step in range(5):
        records.log({"synclab/step_seconds": 0.1}, step)
    records.close()
    answers.set()
    assert calls == [[("synclab/step_seconds", 0.1, 0)]]
    assert caplog.text.count("refused") == 1


def test_a_misspelt_switch_is_named(monkeypatch):
    monkeypatch.setenv("SYNCLAB_LIVE", "of")
    with pytest.raises(ValueError, match=r"SYNCLAB_LIVE.*'quiet' or 'off'"):
        watch(None)
