"""What GPUs ask of the core, as far as a CPU can show it. tests/gpu has the rest."""

import contextlib
import io
from collections import deque, namedtuple
from dataclasses import replace
from datetime import timedelta
from unittest.mock import patch

import pytest
import torch
from torch.nn.functional import mse_loss
from torch.utils.data import DataLoader, TensorDataset

import synclab
from synclab import _groups, algorithms
from synclab._tensors import mapped
from synclab.codecs import Layout, PowerSGD, TopK
from synclab.faults.judge import Judge
from synclab.faults.progress import Reading, State
from synclab.groups import fixed
from synclab.kernels.availability import triton_unavailable_reason
from synclab.planner import probe
from tests.codecs.test_contract import connected, gradient
from tests.gpu import strict
from tests.support import assert_same_bits, batch, network, on_ranks, weights


def train(context, algorithm, epochs=1, resume=False, optimizer=torch.optim.SGD, node=None):
    net = network()
    data = TensorDataset(*map(torch.cat, zip(*(batch(0, step) for step in range(32)), strict=True)))
    stepper = optimizer(net.parameters(), 0.01)
    with patch.dict("os.environ", GROUP_RANK=str(context.worker.node if node is None else node)):
        sync = synclab.attach(net, stepper, algorithm)
    if resume:
        sync.load("saved")
    while sync.epoch < epochs:
        for inputs, targets in sync.shard(DataLoader(data, 6)):
            mse_loss(sync.model(inputs), targets).backward()
            stepper.step()
            stepper.zero_grad()
        if sync.epoch == 1 < epochs:
            sync.save("saved")
    sync.finish()
    return weights(net)


class Distant(algorithms.Auto):
    def measure(self):
        return replace(super().measure(), hop_seconds=1.0)


def auto_under_nccl(context):
    strict.install()
    with patch.object(probe, "speed_up", return_value=2.0), contextlib.redirect_stdout(io.StringIO()):
        train(context, auto := Distant(), epochs=2)
    return auto.stats().explanation.splitlines()[0], strict.calls


def test_under_nccl_auto_chooses_among_all_routes():
    chosen, calls = zip(*on_ranks(3, auto_under_nccl), strict=True)
    assert "route='sharded_ps'" in chosen[0]
    strict.check_order(calls)


def groups_made_for_a_server(context):
    strict.install()
    train(context, algorithms.MeanFusion(), node=context.worker.rank // 2)
    return [call[1] for call in strict.calls if call[1].startswith("new_group") and "gloo" not in call[1]]


def test_a_job_with_a_server_makes_no_nccl_group():
    assert on_ranks(3, groups_made_for_a_server) == [[]] * 3


def failing_alone(context, stuck):
    strict.install()
    group = fixed.FixedGroup(torch.device("cpu"), 0, "127.0.0.1", timedelta(minutes=1))
    events = []
    group.nodes = fixed.Nodes([[0, 1]], group.limit)
    with (
        patch.object(fixed, "is_stuck", return_value=stuck),
        patch.object(_groups, "abort_process_group", lambda own=None: events.append("own" if own else "all")),
        patch("traceback.print_exception", lambda error: events.append(str(error))),
    ):
        group.report_error(ValueError("the error"))
        group.close(finished=False)
    return events, [call for call in strict.calls if call[1] == "destroy_process_group"]


@pytest.mark.parametrize(("stuck", "events"), [(False, ["own", "own"]), (True, ["the error", "all"])])
def test_a_rank_that_raises_aborts_its_nccl_groups_and_prints_first_if_its_gpu_waits(stuck, events):
    assert on_ranks(2, failing_alone, stuck) == [(events, [])] * 2


@pytest.mark.parametrize("state", [State.BUSY, State.WAITING])
def test_the_rank_that_is_behind_is_named_and_not_one_that_waits_at_a_read(state):
    judge = Judge(timeout=20, period=1)
    readings = {0: Reading(State.BUSY, 12), 1: Reading(state, 11)}
    verdicts = [judge.consider(readings, {0: "item", 1: "a hook"}) for _ in range(20)]
    assert next(filter(None, verdicts)).text.startswith("Rank 1 has stood still")


def test_where_triton_cannot_build_there_is_one_warning_and_no_kernel():
    with (
        patch("torch.version.cuda", "13.0"),
        patch("torch.cuda.get_device_capability", return_value=(9, 0)),
        patch("torch.zeros", lambda *size, **_: torch.ones(size)),
        patch(
            "synclab.kernels.codecs_triton.quantise", side_effect=RuntimeError("Failed to find C compiler.")
        ),
        pytest.warns(UserWarning, match="Failed to find C compiler") as heard,
    ):
        assert all(triton_unavailable_reason(torch.device("cuda", 7)) for _ in range(3))
    assert len(heard) == 1


def on_unlike_devices(context):
    """Rank 1 rounds its factorisations, norms and fp32 products differently."""

    def unlike(call):
        def rounded_otherwise(*arguments, **keywords):
            result = call(*arguments, **keywords)
            (result if torch.is_tensor(result) else result[0]).mul_(1 + 2e-7 * context.worker.rank)
            return result

        return rounded_otherwise

    torch.mm = unlike(torch.mm)
    torch.Tensor.norm = unlike(torch.Tensor.norm)
    for name in ("qr", "cholesky_ex", "solve_triangular"):
        setattr(torch.linalg, name, unlike(getattr(torch.linalg, name)))
    layout = Layout(("a", "b"), ((40, 50), (90, 30)))
    codec = PowerSGD()
    route = connected(context)
    means = [gradient(layout, context.worker.rank, step) for step in range(3)]
    for flat in means:
        codec.average(flat, layout, route)
    return means


def test_powersgd_leaves_the_same_bits_on_devices_that_round_differently():
    assert_same_bits(on_ranks(2, on_unlike_devices))


def test_top_k_sends_the_same_values_when_it_takes_all_stretches_at_once():
    values = torch.randn(400_000, generator=torch.Generator().manual_seed(0))
    codec = TopK()
    found = []
    for stretches in (synclab.codecs.topk.stretches, lambda whole: [slice(0, len(whole))]):
        left = values.clone()
        sent = 0 * values
        payload = torch.empty(codec.encoded_bytes(400_000), dtype=torch.uint8)
        with patch("synclab.codecs.topk.stretches", stretches):
            codec.encode(left, payload)
            codec.add_decoded(payload, sent, 1.0)
        found.append((left, sent))
    assert_same_bits(found)


class ReadsLate(algorithms.PartialAveraging):
    def start(self):
        super().start()
        self._reads_late = True


def reading_late(context):
    def trained(kind, **options):
        return train(context, kind(every=2), epochs=2, optimizer=torch.optim.Adam, **options)

    return trained(algorithms.PartialAveraging), trained(ReadsLate), trained(ReadsLate, resume=True)


def test_partial_averaging_that_reads_its_numbers_late_trains_alike_and_resumes_exactly():
    prompt, late, resumed = on_ranks(2, reading_late)[0]
    start = weights(network())
    assert all((late[k] - prompt[k]).norm() < 0.2 * (prompt[k] - start[k]).norm() for k in start)
    assert_same_bits([late, resumed])


class Unreadable:
    def __bool__(self):
        raise AssertionError("The host has waited for the loss scaler's finding.")


class Fused(torch.optim.SGD):
    def step(self):
        self.found_inf = Unreadable()


def with_a_fused_optimiser(context):
    train(context, algorithms.GradientSync(), optimizer=Fused)
    with pytest.raises(AssertionError, match="has waited"):
        train(context, algorithms.PartialAveraging(every=1), optimizer=Fused)


def test_only_an_algorithm_that_needs_to_know_asks_whether_a_step_overflowed():
    on_ranks(1, with_a_fused_optimiser)


def test_the_speed_of_coding_is_measured_on_the_device():
    clock = iter([0, 5, 10, 10.5, 20, 22])
    with patch.object(probe, "_MOST_VALUES", 1000), patch.object(probe.time, "perf_counter", clock.__next__):
        assert probe.coding_speed.__wrapped__(torch.device("cpu")) == pytest.approx(6e-9 * 1000 / 0.5)


def test_state_is_copied_through_named_tuples_and_deques():
    pair = namedtuple("Pair", "first rest")(torch.ones(1), deque([torch.ones(2)], 3))
    assert mapped(len, pair) == type(pair)(1, deque([2]))
