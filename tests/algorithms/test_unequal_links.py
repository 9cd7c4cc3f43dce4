"""Partial averaging on unequal links: the sites that it finds, its sums, and the bytes between the sites."""

import os
import time
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import parameters_to_vector
from torch.utils.data import DataLoader

import synclab
from synclab.algorithms import Auto, PartialAveraging
from synclab.core.partial import averager, mixing, observations
from synclab.core.partial.boost import Boost
from synclab.core.partial.budget import Budget, Plan
from synclab.core.partial.mixing import share_of_drift_left
from synclab.core.partial.quantiser import Quantiser
from synclab.core.partial.schedule import Schedule
from synclab.core.partial.swaps import Swaps
from synclab.groups.sites import Links, Site, Speed
from synclab.lab.cluster.description import Cluster
from synclab.planner import probe
from synclab.planner.site_probe import close_sets, least_times
from synclab.routes import plans
from synclab.routes.sites import BetweenSites, InsideSite
from tests.elastic import jobs
from tests.elastic.test_nodes import running
from tests.support import assert_same_bits, on_ranks

SITES = [[0, 2, 3], [1, 4]]
THREE_SITES = [[0, 2, 3], [1], [4]]
STEPS = 40
partitions = st.lists(st.integers(0, 3), min_size=2, max_size=12).map(
    lambda labels: [[node for node, own in enumerate(labels) if own == label] for label in set(labels)]
)


def links_of(sites, devices=1):
    found = [
        Site(tuple(site), len(site) // devices, Speed(1e9, 1e-4) if len(site) > devices else None)
        for site in sites
    ]
    return Links(tuple(found), Speed(1e6, 1e-3))


@given(partitions.filter(lambda sites: len(sites) > 1), st.integers(0, 1000))
def test_sites_are_found_in_noisy_times_with_one_lucky_pair(sites, seed):
    nodes = sum(map(len, sites))
    noise = np.random.default_rng(seed).random((nodes, nodes))
    seconds = 0.06 + 0.06 * noise
    for site in sites:
        seconds[np.ix_(site, site)] = 0.005 * noise[np.ix_(site, site)]
    if len(sites[0]) > 1:
        seconds[sites[0][0], sites[1][0]] = seconds[sites[1][0], sites[0][0]] = 0.01
    assert sorted(close_sets((seconds + seconds.T) / 2)) == sorted(sites)


@given(st.integers(3, 8), st.booleans(), st.integers(0, 1000))
def test_lost_packets_on_links_that_are_alike_make_no_sites(nodes, knows_rate, seed):
    """Without a known rate, a stall of all pairs of one node cannot be told from a slow link."""
    random = np.random.default_rng(seed)
    stalled = random.choice(np.arange(1, nodes), random.integers(1, nodes - 1 + knows_rate), replace=False)
    stalls = [1.5, 0.0, 0.0, 0.0]

    def time_round():
        seconds = 0.06 + 0.05 * random.random((nodes, nodes))
        seconds[0, stalled] += stalls.pop(0)
        np.fill_diagonal(seconds, 0)
        return np.stack([(seconds + seconds.T) / 2] * 2)

    assert len(close_sets(least_times(time_round, 0.45 if knows_rate else np.inf)[1])) == nodes


@pytest.mark.parametrize("far", [0.1, 0.0])
def test_clear_times_take_one_round(far):
    seconds = np.array([[0, 1, 1], [1, 0, 1], [1, 1, 0]]) * 0.003
    seconds[2, :2] = seconds[:2, 2] = 0.003 + far
    rounds = [np.stack([seconds] * 2)]
    assert len(close_sets(least_times(rounds.pop, 0.45)[1])) == (2 if far else 3)


@given(partitions)
def test_a_site_sends_the_same_share_of_a_sum_to_the_others_however_many_nodes_it_has(sites):
    for site in sites:
        sent = 0
        for node in site:
            plan = plans.through_gateways(node, sites)
            sends = [transfer for stage in plan.reduce + plan.gather for transfer in stage.sends]
            sent += sum(len(atoms) for peer, atoms in sends if peer not in site)
        assert sent == 2 * (len(sites) - 1)


def test_mixing_leaves_the_stated_share_of_the_drift():
    torch.manual_seed(0)
    moves = torch.randn(8, 200_000)
    mixed = moves.view(2, 4, -1).mean(1)
    left = float(mixed.var(0, correction=0).mean() / moves.var(0, correction=0).mean())
    assert share_of_drift_left(links_of([range(4), range(4, 8)]), age=1e6) == pytest.approx(left, rel=0.02)


class Slope(nn.Module):
    """A row's gradient is fixed, so the replicas' mean must move as one process does."""

    def __init__(self, rows, side=100):
        super().__init__()
        self.matrix = nn.Parameter(torch.zeros(side, 64))
        noise = torch.randn(rows, side * 64, generator=torch.Generator().manual_seed(1))
        self.gradients = noise + noise[0]

    def forward(self, rows):
        return self.gradients[rows].mean(0) @ self.matrix.flatten()


def flat(net):
    return parameters_to_vector(net.parameters()).detach().clone()


def error(actual, expected):
    return float((actual - expected).norm() / expected.norm())


def bytes_from_sites(context):
    torch.distributed.barrier(context.control)
    count = sum(counts["up"] for counts in context.uplink_bytes().values())
    torch.distributed.barrier(context.control)
    return count


def train(context, algorithm, side=100, pause=0.004, sign=1):
    os.environ["GROUP_RANK"] = str(context.worker.node)
    ranks = len(context.cluster.workers)
    net = Slope(ranks * STEPS, side)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    sync = synclab.attach(net, optimizer, algorithm)
    own_moves = torch.zeros(side * 64)
    for rows in sync.shard(DataLoader(range(ranks * STEPS))):
        (sign * sync.model(rows)).backward()
        own_moves -= 0.1 * net.matrix.grad.flatten()
        optimizer.step()
        optimizer.zero_grad()
        time.sleep(pause)
    seen = {"own": flat(net), "own_moves": own_moves, "links": algorithm.replica.group.links}
    seen["said"] = algorithm.stats().explanation
    if seen["links"] == links_of(SITES):
        seen["sums"] = coded_sums(algorithm.replica.group)
    algorithm.settle()
    before = bytes_from_sites(context)
    with torch.no_grad():
        algorithm.agree()
    seen["bytes_of_mean"] = bytes_from_sites(context) - before
    sync.finish()
    return seen | {"final": flat(net), "expected": -0.1 * net.gradients.sum(0) / ranks}


def coded_sums(group):
    quantiser = Quantiser(2)
    between = group.connect(BetweenSites(SITES, group.rank, Quantiser(4)))
    inside = group.connect(InsideSite(SITES, group.rank))
    values = torch.randn(300, 64, generator=torch.Generator().manual_seed(group.rank))
    sums = {"values": values}
    three = group.connect(BetweenSites(THREE_SITES, group.rank, Quantiser(4)))
    for name, route in {"between": between, "three": three, "inside": inside}.items():
        coded = values.clone()
        exact = values.clone()
        route.sum(exact)
        sums[name] = coded, quantiser.sum(route, coded), exact
    return sums


def finding(links):
    def find_sites(group, *_):
        group.gather_by_sites([site.ranks for site in links.sites])
        return links

    return patch.object(probe, "find_sites", find_sites)


def next_plan(budget, *_):
    return Plan(20, 8, every=10, period=2, lag=2) if budget.between_sites else Plan(50, 8, every=2)


def plan_inside_sites_only(budget, *_):
    return Plan(0, 8, every=float("inf")) if budget.between_sites else next_plan(budget)


def pulling_apart(context, **arguments):
    """The two sites train in opposite directions. Also tells what went in and out of this site's boost."""
    moved = torch.zeros(100, 64)
    boosted = torch.zeros(100 * 64)

    class WatchedBoost(Boost):
        def add(self, fragment, mean, every, shortening, is_progress):
            moved[(fragment.first + torch.arange(fragment.count)) % 100] += mean * is_progress
            changes = super().add(fragment, mean, every, shortening, is_progress)
            for change in changes:
                boosted[change.offset :][: len(change.values)] += change.values
            return changes

    sign = 1 if context.worker.node in SITES[0] else -1
    with (
        patch.object(mixing, "Boost", WatchedBoost),
        patch.object(Budget, "next_plan", next_plan),
        # So far apart, the replicas would shorten their steps.
        patch.object(observations, "_LEAST_PACE", 1.0),
    ):
        seen = train(context, PartialAveraging(bits=8, **arguments), sign=sign)
    return seen | {"moved": moved.flatten(), "boosted": boosted}


def resuming(context):
    """This rank's weights at the end of an unbroken training, and of one resumed from its middle."""
    os.environ["GROUP_RANK"] = str(context.worker.node)
    ends = {}
    for name in ("unbroken", "resumed"):
        net = Slope(len(context.cluster.workers) * STEPS)
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        sync = synclab.attach(net, optimizer, PartialAveraging(bits=8))
        if name == "resumed":
            sync.load("middle")
        for step, rows in enumerate(sync.shard(DataLoader(range(len(net.gradients))))):
            # The drift before the checkpoint is large, so that it shows if mixing forgets it.
            is_last_saved = name == "unbroken" and step == STEPS // 2
            ((30 if is_last_saved else 1) * sync.model(rows)).backward()
            optimizer.step()
            optimizer.zero_grad()
            if is_last_saved:
                sync.save("middle")
                ends["saved"] = flat(net)
        ends[name] = flat(net)
        sync.finish()
    return ends


def in_given_sites(context, links):
    with finding(links):
        seen = train(context, PartialAveraging(accelerate=False, bits=8))
        seen["boosting"] = pulling_apart(context)
        seen["own_data"] = pulling_apart(context, own_data=True)
        with patch.object(Budget, "next_plan", plan_inside_sites_only):
            seen["resuming"] = resuming(context)
    blocked = replace(links, between=Speed(1.0, 1e-3))
    with finding(blocked), patch.object(Budget, "note_exchange"):
        return seen | {"apart": train(context, PartialAveraging(accelerate=False, bits=8))}


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("sites"))
        return on_ranks(5, in_given_sites, links_of(SITES))


def assert_one_process_is_matched(ranks):
    assert_same_bits([rank["final"] for rank in ranks])
    assert error(ranks[0]["final"], ranks[0]["expected"]) < 0.03


def test_no_progress_is_lost_or_counted_twice(ranks):
    assert_one_process_is_matched(ranks)
    assert_one_process_is_matched([rank["apart"] for rank in ranks])


def test_the_replicas_of_a_site_stay_together_while_nothing_crosses_to_the_other(ranks):
    own = [rank["apart"]["own"] for rank in ranks]
    inside = max((own[site[0]] - own[other]).norm() for site in SITES for other in site[1:])
    assert inside < 0.7 * (own[0] - own[1]).norm()
    for site in SITES:
        # Each site's mean has moved as one process would on the site's rows.
        expected = sum(ranks[rank]["apart"]["own_moves"] for rank in site)
        assert error(sum(own[rank] for rank in site), expected) < 0.05


@pytest.mark.parametrize("site", SITES)
def test_a_site_boosts_its_own_steps_and_not_what_other_sites_or_boosts_add(ranks, site):
    seen = [ranks[rank]["boosting"] for rank in site]
    own_moves = sum(each["own_moves"] for each in seen) / len(site)
    # It leaves out two steps in ten, after each exchange between the sites, and the first and last steps.
    assert error(seen[0]["moved"], 0.75 * own_moves) < 0.2
    assert_same_bits([rank["boosting"]["final"] for rank in ranks])


@pytest.mark.parametrize("site", SITES)
def test_the_replicas_of_a_site_make_the_same_boosts(ranks, site):
    """A difference would count as progress in the next boost, and grow."""
    boosts = [ranks[rank]["boosting"]["boosted"] for rank in site]
    assert boosts[0].any()
    assert_same_bits(boosts)


@pytest.mark.parametrize("site", SITES)
def test_a_site_that_boosts_draws_its_replicas_together_after_a_resume(ranks, site):
    """It would keep them apart if each replica took its own saved weights for the site's θ."""

    def distance(name):
        return float((ranks[site[0]]["resuming"][name] - ranks[site[1]]["resuming"][name]).norm())

    assert distance("resumed") < 0.2 * distance("saved")
    assert distance("resumed") == pytest.approx(distance("unbroken"), rel=0.5)


def test_no_site_boosts_its_own_data(ranks):
    assert not any(rank["own_data"]["boosted"].any() for rank in ranks)


@pytest.mark.parametrize(
    ("name", "teams"), [("between", [range(5)]), ("three", [range(5)]), ("inside", SITES)]
)
def test_a_coded_sum_and_its_residuals_add_up_to_the_exact_sum(ranks, name, teams):
    for team in teams:
        coded, residuals, exact = zip(*(ranks[rank]["sums"][name] for rank in team), strict=True)
        expected = sum(ranks[rank]["sums"]["values"] for rank in team)
        assert_same_bits(coded)
        assert_same_bits(exact)
        assert error(exact[0], expected) < 1e-6
        assert error(coded[0] + sum(residuals), expected) < 1e-6


@pytest.mark.parametrize("name", ["between", "three"])
def test_a_sites_first_node_is_not_left_with_its_whole_rounding_error(ranks, name):
    lengths = [float(ranks[rank]["sums"][name][1].norm()) for rank in SITES[0]]
    assert max(lengths) < 1.2 * min(lengths)


@pytest.mark.slow
def test_nodes_of_several_devices_form_sites(emulator):
    links = links_of([[0, 1, 2, 3], [4, 5]], devices=2)
    cluster = Cluster(nodes=3, devices_per_node=2, network={"bandwidth": "1 Gbit/s"})
    assert_one_process_is_matched(on_ranks(cluster, in_given_sites, links))


def test_an_elastic_job_in_sites_outlives_a_sites_first_node_and_takes_it_back(tmp_path):
    job = jobs.Job(tmp_path, "loop", "PartialAveraging", ranks=4, epochs=4, seconds=0.002)
    with finding(links_of([[0, 3], [1, 2]])), running(job, hold=20, rank_1=("kill", "data", 25)) as cluster:
        cluster.reach(0, 20)
        cluster.admit(cluster.node(1))
        finals = cluster.finish()
    assert sorted(finals) == [0, 1, 2, 3]
    assert_same_bits(list(finals.values()))
    start = jobs.weights(jobs.network(job))
    assert torch.cosine_similarity(finals[0] - start, jobs.one_process(job) - start, dim=0) > 0.7


def on_unequal_links(context):
    # Its last mean then has 4 bits, however rarely it has averaged.
    with patch.object(averager, "_RARE_STEPS", float("inf")):
        return train(context, Auto(lossy=True), side=1000, pause=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(("near", "far"), [([0, 2], [1]), ([0, 2, 4], [1, 3, 5])])
def test_auto_finds_the_sites_and_sends_one_sum_between_them(emulator, near, far):
    network = {"bandwidth": "1 Gbit/s", "sites": [{"nodes": far, "bandwidth": "100 kbit/s"}]}
    ranks = on_ranks(Cluster(nodes=len(near + far), network=network), on_unequal_links)
    assert sorted(list(site.ranks) for site in ranks[0]["links"].sites) == [near, far]
    assert "These nodes are a site" in ranks[0]["said"]
    assert_same_bits([rank["final"] for rank in ranks])
    # The last mean is 64,000 values in 4 bits. All nodes sending to all would make it 1.3 or 3 times as much.
    assert 34_000 < ranks[0]["bytes_of_mean"] < 44_000


def schedule_with(budget):
    route = SimpleNamespace(channels=lambda _device: [None] * budget.channels)
    return Schedule(route, SimpleNamespace(device=torch.device("cpu"), nodes=None), budget, None, None)


@pytest.mark.parametrize("steps_ahead", [0, 1, 3])
@pytest.mark.parametrize("first_guess", [0.7, 1.4])
def test_the_link_between_two_sites_is_filled_however_far_one_of_them_is_ahead(steps_ahead, first_guess):
    rate = 5e4
    latency = 0.01
    step = 0.07
    budget = Budget(2000, 2, 4, first_guess * rate, latency, [step], ceiling=first_guess * rate)
    budget.between_sites = True
    budget.stalls_below = budget.bytes_per_second / 2
    swaps = Swaps(budget.channels)
    ahead = steps_ahead * step
    now = 0.0
    link_is_free = 0.0
    on_the_link = 0.0
    for number in range(400):
        plan = budget.next_plan(number, 2)
        sending = budget.message_bytes(plan) / rate
        on_the_link += sending
        link_is_free = max(link_is_free, now) + sending
        seconds = link_is_free + latency - now
        # The site that is behind may find the other's sum waiting.
        times = max(seconds - ahead, 0.002), seconds + ahead
        budget.note_exchange(plan, swaps.seconds(budget, plan, times[0], sum(times) / 2))
        now += plan.period * step
    assert 0.65 < on_the_link / now < 1.02
    assert budget.latency < latency + step


def test_a_node_that_joins_two_sites_reads_a_swaps_time_as_the_others_do():
    """Otherwise their budgets part, and they send messages of different sizes."""
    plan = Plan(blocks=10, bits=2, every=10, lag=4)
    veteran, joiner = (schedule_with(Budget(100, 2, 2, 1e5, 0.0, [0.1])) for _ in range(2))

    def late_swap(schedule):
        return schedule._swaps.seconds(schedule.budget, plan, 0.3, 0.3)

    late_swap(veteran)
    for schedule in (veteran, joiner):
        schedule.restart(SimpleNamespace(count=100))
    joiner.load_state_dict(veteran.state_dict())
    assert late_swap(joiner) == late_swap(veteran)
