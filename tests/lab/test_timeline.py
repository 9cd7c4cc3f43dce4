import pytest

from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.disturbances import SpeedOverTime
from synclab.lab.config.task import StepTime
from synclab.lab.runs.timeline import Timeline, predict
from synclab.lab.runs.trace import Step, Trace
from synclab.lab.runs.validity import check


def trace(rows, closing=(0, 0), payload=1e6, **facts):
    steps = [Step(end, blocked, 10, payload * agreed, 2, agreed) for end, blocked, agreed in rows]
    last = Step(steps[-1].end + closing[0], closing[0], 0, closing[1], 0, True)
    return Trace(steps, last, **facts)


def split(timeline, step):
    return [
        pytest.approx((each.compute, each.transfer, each.waiting)) for each in timeline.worker_times(step)
    ]


def test_the_slowest_ranks_blocked_time_is_transfer_and_the_rest_is_waiting():
    fast = trace([(1, 0, False), (7, 5, True)])
    slow = trace([(2, 0, False), (7, 3, True)])
    assert split(Timeline([fast, slow]), 2) == [(2, 3, 2), (4, 3, 0)]


def test_one_shot_is_charged_the_slowest_rank_and_one_round():
    fast = trace([(1, 0, False), (2, 0, False)], closing=(5, 100))
    slow = trace([(2, 0, False), (4, 0, False)], closing=(3, 100))
    timeline = Timeline([fast, slow])
    assert (timeline.seconds(1), timeline.seconds(2), timeline.bytes_sent(1)) == (5, 7, 200)
    assert split(timeline, 1) == [(1, 3, 1), (2, 3, 0)]


def test_the_interaction_nodes_model_waits_for_no_slow_rank():
    fast = trace([(1, 0, True), (2, 0, False)], closing=(4, 0), has_server=True)
    slow = trace([(3, 0, True), (5, 0, True)], closing=(1, 0), has_server=True, rank=1)
    timeline = Timeline([fast, slow])
    assert (timeline.seconds(1), timeline.seconds(2), timeline.samples(2)) == (1, 6, 40)


def test_long_timelines_are_joined_into_stretches_that_lose_nothing():
    (own,) = Timeline([trace([(step + 1, 0.25, True) for step in range(300)])]).stretches(299).values()
    assert (len(own), own[0].seconds, own[-1].seconds) == (100, 3, 299)
    assert (sum(each.blocked for each in own), sum(each.samples for each in own)) == (74.75, 2990)


def test_predictions_add_the_slowest_device_and_the_link():
    cluster = Cluster(nodes=2, speeds=[1, 0.5], network={"bandwidth": "8 Mbit/s", "latency": "10 ms"})
    traces = [trace([(9, 9, True), (9, 9, True)], payload=1448_000)] * 2
    speeds = [SpeedOverTime(speed, [], None, "") for speed in cluster.speeds]
    timeline = Timeline(predict(traces, cluster, StepTime(fixed="100 ms", per_sample="10 ms"), speeds))
    assert timeline.seconds(2) == pytest.approx(2 * (0.3 + 1.514 + 0.02))
    assert split(timeline, 2)[0] == (0.4, 3.068, 0.2)


@pytest.mark.parametrize(
    ("facts", "reason"),
    [
        ({}, ""),
        ({"late_seconds": 0.03}, "3.0% late"),
        ({"queued_seconds": 0.6}, "queued for a core 30%"),
        ({"port_bytes": {1: 3_000_000}}, "a hook did not run"),
        ({"port_bytes": {1: 500_000}}, "accounts for 1 MB"),
        ({"port_bytes": {1: 31_000_000}, "payload": 30e6}, "faster than its link"),
    ],
)
def test_a_run_is_invalid_for_each_sign_that_the_host_fell_behind(facts, reason):
    sound = {"port_bytes": {1: 1_030_000}, "paced_seconds": 1.0}
    traces = [trace([(2, 1, True)], **sound), trace([(2, 1, True)], rank=1, **{**sound, **facts})]
    verdict = check(traces, Cluster(nodes=2))[1]
    assert reason in verdict and bool(verdict) == bool(reason)
