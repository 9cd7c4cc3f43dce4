"""The other two doors, nodes of two devices, shards, own data, sites, and collectives of the user's own."""

import sys
from functools import partial

import pytest
import torch

from synclab.algorithms import PartialAveraging
from tests.gpu.loops import ALGORITHMS, in_a_loop, in_the_trainer, in_two_sites, on_own_data, own_rows
from tests.gpu.ranks import two_scripts
from tests.gpu.training import STEPS, network, one_process, samples, vector


def pooled_rows():
    return [torch.cat(column) for column in zip(*map(own_rows, range(4)), strict=True)]


def assert_like_one_process(results, tolerance, steps=STEPS, rows=None):
    assert all(torch.equal(each, results[0]) for each in results)
    start, expected = vector(network()), one_process(len(results), steps, rows)
    assert (results[0] - expected).norm() < tolerance * (expected - start).norm()


@pytest.mark.parametrize("name", ALGORITHMS)
@pytest.mark.slow(keep="nccl-(int8|partial)")
def test_a_plain_loop_on_nodes_of_two_devices_resumes_and_equals_one_process(ranks, name):
    assert_like_one_process(ranks.run(in_a_loop, name, 2), ALGORITHMS[name][1])


@pytest.mark.parametrize(("name", "devices_a_node"), [("int8", 1), ("ring", 1), ("ring", 2), ("ring", 4)])
@pytest.mark.slow(keep="nccl-ring-[24]")
def test_a_collective_of_the_user_s_own_may_run_in_the_backward_pass(ranks, name, devices_a_node):
    assert_like_one_process(ranks.run(in_a_loop, name, devices_a_node, "collective"), ALGORITHMS[name][1])


@pytest.mark.parametrize("name", ["int8", "rounds"])
@pytest.mark.slow
def test_a_model_that_fsdp_shards_inside_each_node_equals_one_process(ranks, name):
    if ranks.backend != "nccl":
        pytest.skip("On CPUs, tests/core/test_sharded.py shows this.")
    assert_like_one_process(ranks.run(in_a_loop, name, 2, "shards"), ALGORITHMS[name][1])


@pytest.mark.parametrize(("name", "fp16"), [("auto", False), ("ring_int8", True), ("partial", True)])
@pytest.mark.slow
def test_hugging_face_s_trainer_equals_one_process(ranks, name, fp16):
    pytest.importorskip("transformers", minversion="5.3")
    if ranks.backend != "nccl":
        pytest.skip("On CPUs, tests/integrations/test_hf.py shows this.")
    assert_like_one_process(ranks.run(in_the_trainer, name, fp16), max(ALGORITHMS[name][1], 0.01 * fp16))


@pytest.mark.parametrize("name", ["gradient_sync", "rounds", "auto"])
@pytest.mark.slow
def test_nodes_with_data_of_their_own_equal_one_process_on_the_pooled_data(ranks, name):
    make, tolerance = ALGORITHMS[name]
    assert_like_one_process(ranks.run(on_own_data, make, STEPS), tolerance, rows=pooled_rows())


@pytest.mark.slow
def test_partial_averaging_on_own_data_counts_each_node_by_its_share(ranks):
    """Long enough for the correction to begin. The lead and the boost lengthen the move."""
    steps = 30
    results = ranks.run(on_own_data, partial(PartialAveraging, every=1, bits=8), steps)
    assert all(torch.equal(each, results[0]) for each in results)
    start = vector(network())
    by_share, by_node = (
        torch.cosine_similarity(results[0] - start, one_process(4, steps, rows) - start, dim=0)
        for rows in (pooled_rows(), [column[:4] for column in samples(1)])
    )
    assert by_share > max(by_node, 0.8)


@pytest.mark.slow
def test_two_sites_average_inside_and_end_near_one_process(ranks):
    weights, metrics = zip(*ranks.run(in_two_sites, 20, False), strict=True)
    assert all("partial/every_in_site" in each for each in metrics)
    assert_like_one_process(weights, 0.1, steps=20)


@pytest.mark.slow
def test_two_sites_that_boost_go_the_way_of_one_process_and_further(ranks):
    weights, _ = zip(*ranks.run(in_two_sites, 20, True), strict=True)
    assert all(torch.equal(each, weights[0]) for each in weights)
    start = vector(network())
    moved = weights[0] - start
    expected = one_process(ranks.count, 20) - start
    assert torch.cosine_similarity(moved, expected, dim=0) > 0.8
    assert moved.norm() > expected.norm()


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [("", 1e-3), ("--algorithm PartialAveraging --set every=1 --set bits=8 --set accelerate=False", 0.05)],
    ids=["auto", "partial"],
)
@pytest.mark.slow
def test_a_ddp_script_trains_under_synclab_wrap(device, tmp_path, options, tolerance):
    wrap = [sys.executable, "-m", "synclab.lab.cli", "wrap", *options.split()]
    (first, said), (second, _) = two_scripts("tests.gpu.ddp_script", [], device, tmp_path, before=wrap)
    assert first == second == 0 and "now synchronises with" in said
    assert_like_one_process([torch.load(tmp_path / f"{rank}.pt") for rank in range(2)], tolerance)
