import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.disturbances import Slowdown, SpeedOverTime, Stalls, seconds_for
from synclab.lab.config.spec import RunSpec
from synclab.lab.errors import UsageError

STALLS = Stalls(every="2 s", lasting="0.5 s")
SLOWDOWNS = [
    Slowdown(device=0, factor=0.25, start="1 s", end="3 s"),
    Slowdown(device=0, factor=0.5, start="2 s"),
]


def test_a_schedule_multiplies_the_speed_while_it_lasts():
    device = SpeedOverTime(2.0, SLOWDOWNS, None, "")
    assert [device.at(moment)[0] for moment in (0.5, 1, 2.5, 3, 99)] == [2, 0.5, 0.25, 1, 1]


@settings(max_examples=15)
@given(st.floats(0.01, 3), st.floats(0, 5), st.text(max_size=3))
def test_work_takes_as_long_as_small_steps_say(work, start, seed):
    device = SpeedOverTime(1.0, SLOWDOWNS, STALLS, seed)
    ticks = round(seconds_for(work, start, [device]) / 0.002)
    assert sum(device.at(start + 0.002 * tick)[0] for tick in range(ticks)) * 0.002 == pytest.approx(
        work, abs=0.02
    )


def test_stalls_follow_their_seed_and_take_their_share_of_the_time():
    first, again, other = (seconds_for(2000, 0, [SpeedOverTime(1.0, [], STALLS, seed)]) for seed in "aab")
    assert first == again != other and first == pytest.approx(2500, rel=0.03)


@pytest.mark.parametrize(
    ("algorithm", "speeds"),
    [
        ({"strategy": {"_target_": "a"}}, [0.5, 0.25]),
        ({"strategy": None, "scope": "device"}, [0.25]),
        ({"strategy": {"_target_": "a", "dedicated_node": "auto"}}, [1, 0.5, 0.25]),
    ],
)
def test_a_device_keeps_its_slowdown_whichever_rank_it_becomes(algorithm, speeds):
    part = {"_target_": "a"}
    task = {
        "name": "t",
        "model": part,
        "data": part,
        "metric": "loss",
        "target": 1.0,
        "epochs": 1,
        "snapshot_samples": 1,
    }
    cluster = {
        "nodes": 2,
        "speeds": [0.5, 1],
        "slowdowns": [{"device": 1, "factor": 0.25}],
        "interaction_node": "dedicated",
    }
    spec = RunSpec.checked({"task": task, "algorithm": {"name": "a", **algorithm}, "cluster": cluster})
    assert [device.at(0)[0] for device in spec.speeds_over_time()] == speeds
    assert spec.used_cluster.nodes == len(speeds)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"slowdowns": [{"device": 1, "factor": 0.5}]}, "run from 0 to 0"),
        ({"slowdowns": [{"device": 0, "factor": 0}]}, "Give an end"),
        ({"slowdowns": [{"device": 0, "factor": 1, "start": "2 s", "end": "1 s"}]}, "after its start"),
        ({"slowdowns": [{"devise": 0}]}, "Did you mean 'device'"),
        ({"stalls": {"every": 5, "lasting": "1 s"}}, "has no unit"),
        ({"stalls": {"every": "5 s", "lasting": "1 s"}, "launcher": "local"}, "Only emulated"),
    ],
)
def test_wrong_disturbances_are_refused(keys, message):
    with pytest.raises(UsageError, match=message):
        Cluster.checked({"nodes": 1, **keys})
