"""What the planner makes of unequal links."""

from dataclasses import replace

import pytest

from synclab.lab.cluster.description import Cluster
from synclab.lab.config.task import StepTime
from synclab.lab.planning.question import Workload, setting_of
from synclab.planner.choice import Choice, Constraints
from synclab.planner.explanation import harmful_nodes
from synclab.planner.prediction import predict

WORKLOAD = Workload.of_size(
    10_000_000, 8, StepTime.model_validate({"fixed": "100 ms", "per_sample": "100 ms"})
)
PARTIAL = Choice(partial=True).method


def setting_with(nodes, *sites):
    network = {"bandwidth": "1 Gbit/s", "sites": list(sites)}
    return setting_of(WORKLOAD, Cluster(nodes=nodes, launcher="torchrun", network=network), on_gpus=False)


def test_the_slower_direction_of_a_link_counts():
    setting = setting_with(4, {"nodes": [1], "up": "4 Mbit/s", "down": "400 Mbit/s"})
    assert [site.nodes for site in setting.sites] == [(0, 2, 3)]
    assert setting.bytes_per_second == pytest.approx(4e6 / 8, rel=0.1)


def test_a_link_that_is_only_a_little_slower_makes_no_site():
    assert setting_with(4, {"nodes": [1], "bandwidth": "500 Mbit/s"}).sites == ()


def test_larger_sites_average_across_as_often_as_small_ones():
    small, large = (
        predict(PARTIAL, setting_with(2 * size, {"nodes": list(range(size)), "bandwidth": "2 Mbit/s"}))
        for size in (2, 8)
    )
    # 10M values of 2.25 bits take 12 s on that link, of which two sites fill 70%, and a step 0.9 s.
    assert small.every == pytest.approx(large.every) == pytest.approx(19, rel=0.15)


def test_a_far_node_is_named_where_it_does_harm_or_gains_too_little_to_trust():
    setting = setting_with(4, {"nodes": [3], "bandwidth": "5 Mbit/s"})
    assert "does more harm than good. Without node 3," in harmful_nodes(setting, Constraints())
    assert harmful_nodes(setting, Constraints(lossy=True)) is None
    assert harmful_nodes(replace(setting, own_data=True), Constraints()) is None
    one_of_six = setting_with(6, {"nodes": [5], "bandwidth": "5 Mbit/s"})
    assert "may do more harm than good. Without node 5," in harmful_nodes(one_of_six, Constraints(lossy=True))


def test_a_far_site_that_doubles_the_devices_is_not_named():
    setting = setting_with(4, {"nodes": [2, 3], "bandwidth": "5 Mbit/s"})
    assert harmful_nodes(setting, Constraints(lossy=True)) is None
