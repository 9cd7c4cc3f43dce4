"""Against sums done by hand. benchmarks/planner.py compares with the emulator."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from synclab import codecs, routes
from synclab.codecs import Layout
from synclab.core.spec import Spec
from synclab.groups.sites import Speed
from synclab.planner.choice import Choice, Constraints, choose
from synclab.planner.explanation import explain
from synclab.planner.memory import JobFacts, Room
from synclab.planner.prediction import predict
from synclab.planner.setting import NodeSite, Setting
from synclab.planner.steps import guessed_step_ratio

ONE_TENSOR = Layout(("weight",), ((1000, 1000),))


def setting(speeds=(1, 1, 1, 1), bytes_per_second=1e7, devices=None, layout=ONE_TENSOR, hop_seconds=0.0):
    """A step of 100 ms at speed 1, a gradient of 4 MB, and a host whose arithmetic is free."""
    speeds, devices = np.array(speeds, float), devices or (1,) * len(speeds)
    return Setting(
        layout, 100, 1e-3 / speeds, 0 * speeds, devices, bytes_per_second, hop_seconds, host_speed=1e12
    )


MIXED = setting((1, 1, 0.25, 0.25))


@pytest.mark.parametrize(
    ("method", "given", "seconds", "sent", "bottleneck"),
    [
        (Spec(), setting(), 0.1 + 0.6, 24e6, "bandwidth"),
        (Spec(), setting(bytes_per_second=1e15, hop_seconds=0.01), 0.1 + 6 * 0.01, 24e6, "latency"),
        (Spec(), replace(MIXED, bytes_per_second=1e15), 0.4, 24e6, "slow devices"),
        (Spec(balance="batch"), MIXED, 0.16 + 0.6, 24e6, "bandwidth"),
        (Spec(codec=codecs.FP16()), setting(), 0.1 + 0.3, 12e6, "bandwidth"),
        (Spec(route=routes.ParameterServer()), setting(), 0.1 + 1.2, 24e6, "bandwidth"),
        (Spec(route=routes.BML()), setting(), 0.1 + 0.3, 24e6, "bandwidth"),
        (Spec(route=routes.Ring()), setting(devices=(2, 2)), 0.1 + 0.4, 8e6, "bandwidth"),
        (Spec(), setting(devices=(2, 2)), 0.1 + 0.4, 8e6, "bandwidth"),
        (Spec("round", every=10), setting(), 0.1 + 0.06, 2.4e6, "bandwidth"),
        (Spec("round", every=10, balance="steps"), MIXED, 0.16 + 0.06, 2.4e6, "bandwidth"),
        (Spec("round", every=8, overlap=True), setting(), 0.1, 3e6, "compute"),
        (Spec("round", every=4, overlap=True), setting(), 0.6 / 4, 6e6, "bandwidth"),
        (Spec("fusion", every=32), MIXED, 0.16, 2 * 3 * 4e6 / 32, "compute"),
        (Spec(scope="node"), setting((1, 0.8, 0.8), devices=(1, 2)), 0.125, 0, "compute"),
    ],
)
def test_steps_cost_what_the_sums_say(method, given, seconds, sent, bottleneck):
    step = predict(method, given)
    assert (step.seconds, step.bytes_sent) == pytest.approx((seconds, sent), rel=1e-3)
    assert step.bottleneck == bottleneck


def test_early_buckets_travel_during_the_backward_pass():
    layers = Layout(tuple("abcdefgh"), ((7000, 1000),) * 8)
    step = predict(Spec(), setting(bytes_per_second=42e9, layout=layers))
    assert step.transfer == pytest.approx(0.001)


def test_a_slower_link_never_gets_a_milder_method():
    links = [setting(bytes_per_second=rate) for rate in np.logspace(11, 5, 25)]
    choices = [choose(link, Constraints(lossy=True)) for link in links]
    assert choices[0] == Choice()
    sent = [predict(each.method, link).bytes_sent for each, link in zip(choices, links, strict=True)]
    assert sent == sorted(sent, reverse=True) and sent[-1] < sent[0] / 100
    assert choices[-1] == Choice(partial=True)


@pytest.mark.parametrize(
    ("room", "accelerates", "offloads"),
    [
        (Room(5.0), True, True),
        (Room(1.2), False, True),
        (Room(1.2, host=4.0), True, True),
        (Room(4.0, host=1.0), True, False),
        (Room(1.2, host=1.5), False, True),
        (Room(1.2, host=0.0), False, False),
    ],
)
def test_a_slow_link_gets_partial_averaging_in_whatever_room_ddp_has(room, accelerates, offloads):
    slow = replace(setting(bytes_per_second=1e6), rooms=(Room(), room, Room(), Room()))
    allowed = Constraints(lossy=True)
    choice = choose(slow, allowed)
    assert choice == Choice(partial=True, accelerate=accelerates)
    assert room.offloads(choice.method, JobFacts(4, in_sites=False, own_data=False)) == offloads
    assert ("and rank 1 has" in explain(choice, slow, allowed, allowed, None)) != accelerates


@pytest.mark.parametrize("trait", [{"own_data": True}, {"sites": (NodeSite((0, 1), Speed(1e9, 1e-4)),)}])
def test_the_state_for_own_data_or_a_site_must_fit_too(trait):
    snug = replace(setting(bytes_per_second=1e6), rooms=(Room(1.3, host=4.0),))
    allowed = Constraints(lossy=True)
    assert choose(snug, allowed) == Choice(partial=True)
    assert choose(replace(snug, **trait), allowed) == Choice(partial=True, accelerate=False)


def test_replicas_in_lockstep_get_a_codec_if_that_fits_and_else_the_reason():
    allowed = Constraints(lossy=True, lockstep_reason="They must.")
    ample, tight = (replace(setting(bytes_per_second=1e6), rooms=(Room(free),)) for free in (5.0, 1.2))
    assert choose(ample, allowed) == Choice(codec="int4")
    assert choose(tight, allowed) == Choice()
    said = explain(Choice(), tight, allowed, allowed, None)
    assert "a codec needs 13.6 MB of memory, and rank 0 has 4.8 MB to spare" in said


def test_partial_averaging_fills_the_link_and_waits_only_for_a_given_share():
    slow = setting(bytes_per_second=1e6)
    following, given = predict(Choice(partial=True).method, slow), predict(Spec("partial", bits=4), slow)
    assert following.transfer == 0 and following.bytes_sent == pytest.approx(0.9 * 4 * 1e6 * 0.1, rel=0.01)
    # 4.25 bits for each of a million values, one and a half times through a port.
    assert given.seconds == pytest.approx(1.5 * 4.25 / 8, rel=0.1)


@given(
    st.lists(st.sampled_from([1, 0.5, 0.2]), min_size=2, max_size=6),
    st.floats(5, 11),
    st.sampled_from([0, 1e-3, 0.05]),
    st.builds(Constraints, st.booleans(), st.booleans()),
)
def test_a_choice_keeps_to_what_is_allowed_and_is_never_slower_than_ddp(speeds, power, hop, constraints):
    given = setting(speeds, 10**power, hop_seconds=hop)
    choice = choose(given, constraints)
    assert constraints.lossy or choice.method.exact
    assert constraints.balance or not choice.balance
    assert predict(choice.method, given).seconds <= predict(Spec(), given).seconds


@pytest.mark.parametrize("every", [1, 32, np.inf])
@pytest.mark.parametrize("engine", ["round", "partial"])
def test_a_single_replica_does_not_drift(engine, every):
    assert guessed_step_ratio(Spec(engine, every=every), every, 1, setting(speeds=(1,))) == 1
