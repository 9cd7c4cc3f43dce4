"""Every strategy in the table of training.py, with every route and codec that it takes, in each precision."""

from itertools import cycle

import pytest
import torch

from synclab.codecs import Codec
from tests.gpu.exchanges import DTYPES
from tests.gpu.ranks import ROUTES
from tests.gpu.training import STEPS, STRATEGIES, network, one_process, online_lenet, train, vector


def combinations():
    """test_exchanges.py crosses routes with codecs. Here each codec has the native route and one more."""
    pairs = [("native", codec) for codec in (None, *Codec.by_name)]
    pairs += [("ring", None), *zip(ROUTES[1:], cycle(Codec.by_name))]
    dtypes = cycle(DTYPES)
    for name, entry in STRATEGIES.items():
        own = dict.fromkeys(
            (route if "route" in entry.takes else "native", codec if "codec" in entry.takes else None)
            for route, codec in pairs
        )
        for pair in own:
            yield from ((name, *pair, each) for each in (DTYPES if pair == pairs[0] else [next(dtypes)]))


def assert_like_one_process(results, name, steps, tolerance):
    weights, start = results[0]["weights"], vector(network())
    assert all(torch.equal(result["weights"], weights) for result in results)
    expected = one_process(len(results), steps) - start
    assert (weights - start).norm() > 0.05 * expected.norm()
    # What a codec still holds back belongs to the update. The rate is too low for the delay to matter much.
    moved = weights - start - sum(result["unsent"] for result in results) / len(results)
    assert (moved - expected).norm() < max(tolerance, STRATEGIES[name].drift) * expected.norm()


@pytest.mark.parametrize(("name", "route", "codec", "dtype"), list(combinations()), ids=str)
@pytest.mark.slow
def test_training_equals_one_process_and_no_step_waits_for_the_gpu(ranks, name, route, codec, dtype):
    results = ranks.run(train, name, route, codec, dtype)
    tolerance = 0.05 if codec else {torch.float32: 1e-3, torch.float16: 5e-3, torch.bfloat16: 0.03}[dtype]
    assert_like_one_process(results, name, STEPS, tolerance)
    # With a fused optimiser under loss scaling, partial averaging has to ask whether the step was skipped.
    if not STRATEGIES[name].on_host and (name, dtype) != ("partial", torch.float16):
        assert [result["waits"] for result in results] == [[]] * ranks.count


@pytest.mark.parametrize("name", STRATEGIES)
@pytest.mark.slow(keep="nccl-gradient_sync")
def test_a_step_that_overflows_under_loss_scaling_is_skipped(ranks, name):
    codec = "int8" if "codec" in STRATEGIES[name].takes else None
    results = ranks.run(train, name, "native", codec, torch.float16, "overflow")
    assert_like_one_process(results, name, STEPS - 1, 0.05)


@pytest.mark.slow
def test_a_wait_for_the_gpu_would_be_noticed(ranks, device):
    if device.type != "cuda":
        pytest.skip("Only a GPU is waited for.")
    results = ranks.run(train, "gradient_sync", "native", None, torch.float32, "sync")
    assert all(result["waits"] for result in results)


@pytest.mark.parametrize(("optimizer", "tolerance"), [("sgd", 0.02), ("adam", 0.1)])
@pytest.mark.slow
def test_the_graphed_online_step_trains_as_the_eager_one_under_averaging(ranks, device, optimizer, tolerance):
    (eager, _, _), (graphed, steps, replays) = (
        ranks.run(online_lenet, optimizer, graphed)[0] for graphed in (False, True)
    )
    assert (graphed - eager).norm() < tolerance * eager.norm()
    assert (steps, replays) == (12, 9 if device.type == "cuda" else 0)
