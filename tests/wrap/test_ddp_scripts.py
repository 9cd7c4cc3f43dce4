"""Scripts that build DistributedDataParallel themselves. Each runs as it is, and then after ``enable``."""

import copy
import io
import math
from collections import deque
from contextlib import nullcontext, redirect_stderr
from itertools import chain, cycle, islice, product, repeat
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.functional import mse_loss
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import synclab
from synclab.algorithms import Auto, BatchOrchestration, GradientSync, LocalSGD, MeanFusion, PartialAveraging
from tests.clock import compute_for, simulated_devices
from tests.support import assert_close, assert_same_bits, batch, network, on_ranks, weights

GENERATOR = torch.Generator().manual_seed(0)
INPUTS = torch.randn(192, 40, generator=GENERATOR)
DATA = TensorDataset(INPUTS, INPUTS[:, :3].tanh() + 0.5 * torch.randn(192, 3, generator=GENERATOR))


def loss_on(model, rows):
    return mse_loss(model(rows[0]), rows[1])


def of_all_ranks(value):
    dist.all_gather_object(values := [None] * dist.get_world_size(), value)
    return values


def mean_of(states):
    return {name: torch.stack([state[name] for state in states]).mean(0) for name in states[0]}


def own_weights(net):
    """Past ``state_dict``, which would show the agreed model."""
    return {name: each.detach().clone() for name, each in net.named_parameters()}


def told(script, *arguments):
    with redirect_stderr(io.StringIO()) as stream:
        result = script(*arguments)
    return result, stream.getvalue()


def like_nanogpt(steps=8):
    """The optimiser comes first, the next batch before backward, and accumulation by the attribute."""
    rank = dist.get_rank()
    torch.manual_seed(rank)
    net = nn.Sequential(nn.Linear(40, 16), nn.Dropout(0.1), nn.Tanh(), nn.Linear(16, 3))
    optimizer = torch.optim.AdamW(net.parameters(), 0.01)
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**126, backoff_factor=2.0**-60)
    model = DistributedDataParallel(net)
    assert isinstance(model, DistributedDataParallel) and model.module is net
    rows = batch(rank, 0)
    for step in range(steps):
        if rank == 0 and step % 4 == 0:
            model.eval()
            with torch.no_grad():
                loss_on(model, DATA.tensors)
            model.train()
            torch.save(model.module.state_dict(), "ckpt.pt")
        for micro in range(2):
            model.require_backward_grad_sync = micro == 1
            loss = 1000 * loss_on(model, rows)
            rows = batch(rank, 2 * step + micro + 1)
            scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
    return weights(net)


def prefetching(loader):
    """Two batches ahead, as a loop that copies them to a GPU on another stream is."""
    waiting = deque()
    for rows in loader:
        waiting.append(rows)
        if len(waiting) > 2:
            yield waiting.popleft()
    yield from waiting


def resuming(loader):
    """It skips what it had trained on before a checkpoint, and later some bad batches."""
    is_first = loader.sampler.epoch == 5
    return (rows for number, rows in enumerate(loader) if number // 2 != 3 and (number > 3 or not is_first))


def like_imagenet(epochs=2, slow=0.0, norm=True, sizes=None, gathers_at=None, compiles=False, feed=iter):
    """A sampler, an average of the weights, two optimisers made after DDP, and metrics over all ranks."""
    model = DistributedDataParallel(network(norm))
    average = copy.deepcopy(model)
    first, *others = model.parameters()
    optimizers = [torch.optim.SGD(others, 0.1, momentum=0.5), torch.optim.SGD([first], 0.05)]
    called = torch.compile(model, backend="eager") if compiles else model
    sampler = DistributedSampler(DATA)
    loader = DataLoader(DATA, 8, sampler=sampler)
    scores = []
    for epoch in range(epochs):
        sampler.set_epoch(epoch + 5)
        model.train()
        for number, rows in enumerate(feed(loader)):
            with model.no_sync() if number % 2 == 0 else nullcontext():
                loss = loss_on(called, rows)
                compute_for(len(rows[0]) * 0.002 * (1 + slow * dist.get_rank()))
                dist.all_reduce(loss.detach().clone())
                loss.backward()
            if sizes is not None:
                sizes.append(len(rows[0]))
            if (epoch, number) == gathers_at:
                dist.all_gather(targets := [torch.zeros_like(rows[1]) for _ in range(2)], rows[1])
                assert torch.equal(targets[dist.get_rank()], rows[1]) and all(each.all() for each in targets)
            if number % 2:
                for optimizer in optimizers:
                    optimizer.step()
                    optimizer.zero_grad()
                for kept, now in zip(average.state_dict().values(), model.state_dict().values(), strict=True):
                    kept.copy_(0.9 * kept + 0.1 * now)
        model.eval()
        with torch.no_grad():
            scores.append(sum(loss_on(model, rows) for rows in DataLoader(DATA, 64)))
    return weights(model.module) | {"scores": torch.stack(scores)}


def fetching_before_backward(slow, sizes):
    """From an endless stream of epochs."""
    model = DistributedDataParallel(network())
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    stream = chain.from_iterable(repeat(DataLoader(DATA, 8, sampler=DistributedSampler(DATA))))
    rows = next(stream)
    for _ in range(45):
        loss = loss_on(model, rows)
        sizes.append(len(rows[0]))
        compute_for(len(rows[0]) * 0.002 * (1 + slow * dist.get_rank()))
        rows = next(stream)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return weights(model)


class Halving(DataLoader):
    def __iter__(self):
        for inputs, targets in super().__iter__():
            yield inputs / 2, targets


def on_a_stream_of(stream_of, slow):
    model = DistributedDataParallel(network())
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for rows in islice(stream_of(), 30):
        compute_for(len(rows[0]) * 0.002 * (1 + slow * dist.get_rank()))
        loss_on(model, rows).backward()
        optimizer.step()
        optimizer.zero_grad()
    return weights(model)


def with_loaders_that_must_stay_whole(_context):
    streams = [
        lambda: cycle(DataLoader(DATA, 8, sampler=DistributedSampler(DATA))),
        lambda: cycle(map(tuple, DataLoader(DATA, 8, sampler=DistributedSampler(DATA)))),
        lambda: chain.from_iterable(repeat(Halving(DATA, 8, sampler=DistributedSampler(DATA)))),
    ]
    stock = [on_a_stream_of(stream_of, 0.0) for stream_of in streams]
    for stream_of, expected in zip(streams, stock, strict=True):
        synclab.enable(Auto(reduction="mean"))
        with simulated_devices():
            assert_close(on_a_stream_of(stream_of, 2.0), expected)


def test_a_loader_that_is_cycled_or_changes_its_batches_gives_ddps_updates():
    on_ranks(2, with_loaders_that_must_stay_whole)


def like_a_gan(steps=6, slow=0.0):
    rank = dist.get_rank()
    torch.manual_seed(1)
    maker, critic = (DistributedDataParallel(each) for each in (nn.Linear(40, 3), nn.Linear(3, 1)))
    making, judging = (torch.optim.Adam(each.parameters(), 0.01) for each in (maker, critic))
    loader = DataLoader(DATA, 96 // steps, sampler=DistributedSampler(DATA))
    for noise, real in loader:
        compute_for(len(real) * 0.002 * (1 + slow * rank))
        judging.zero_grad()
        critic(real + rank).mean().neg().backward()
        critic(maker(noise).detach()).square().mean().backward()
        judging.step()
        making.zero_grad()
        critic(maker(noise)).mean().neg().backward()
        making.step()
    return weights(nn.ModuleList([maker, critic]))


def without_an_optimiser():
    model = DistributedDataParallel(network())
    for step in range(4):
        loss_on(model, batch(dist.get_rank(), step)).backward()
        for parameter in model.parameters():
            parameter.data -= 0.1 * parameter.grad
            parameter.grad = None
    return own_weights(model)


def with_a_sharded_optimiser():
    model = DistributedDataParallel(network())
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, lr=0.01)
    for step in range(8):
        loss_on(model, batch(dist.get_rank(), step)).backward()
        optimizer.step()
        optimizer.zero_grad()
    return own_weights(model)


class Subclass(DistributedDataParallel):
    def __init__(self, module, scale):
        super().__init__(module, None, None, 0, find_unused_parameters=True)
        self.scale = scale

    def forward(self, inputs):
        return self.scale * super().forward(inputs)


def in_eval_mode_with_a_subclass():
    model = Subclass(network(), 2.0).eval()
    optimizer = torch.optim.SGD(model.parameters(), 0.05)
    for step in range(12):
        loss_on(model, batch(dist.get_rank(), step)).backward()
        optimizer.step()
        optimizer.zero_grad()
    assert isinstance(model, Subclass)
    return weights(model)


def with_a_closure():
    model = DistributedDataParallel(network())
    optimizer = torch.optim.LBFGS(model.parameters(), 0.05, 2, tolerance_grad=0, tolerance_change=0)
    for step in range(7):

        def closure(step=step):
            optimizer.zero_grad()
            loss = loss_on(model, batch(dist.get_rank(), step))
            loss.backward()
            return loss

        optimizer.step(closure)
    return weights(model)


def saving_beside_a_forward_pass_and_an_average():
    """One place reads the state_dict in every step, and another once, while a graph awaits its backward."""
    model = DistributedDataParallel(network())
    optimizer = torch.optim.SGD(model.parameters(), 0.05)
    for step in range(8):
        model.state_dict()
        loss = loss_on(model, batch(dist.get_rank(), step))
        if step == 7:
            saved = weights(model)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return saved


def compiled():
    return like_imagenet(epochs=1, compiles=True)


def with_a_compiled_step():
    model = DistributedDataParallel(network())
    optimizer = torch.optim.SGD(model.parameters(), 0.05)

    @torch.compile(backend="eager")
    def train_on(rows):
        optimizer.zero_grad()
        loss_on(model, rows).backward()
        optimizer.step()

    for step in range(8):
        train_on(batch(dist.get_rank(), step))
    return weights(model)


SCRIPTS = [like_nanogpt, like_imagenet, like_a_gan, in_eval_mode_with_a_subclass]
SCRIPTS += [with_a_closure, saving_beside_a_forward_pass_and_an_average]
IN_LOCKSTEP = [without_an_optimiser, with_a_sharded_optimiser]


@simulated_devices()
def by_default(context, scripts):
    stock = [script() for script in scripts]
    synclab.enable()
    for script, expected in zip(scripts, stock, strict=True):
        result, text = told(script)
        assert_close(result, expected, 1e-6)
        assert ("now synchronises with Auto()." in text) == (context.worker.rank == 0), text
    dist.destroy_process_group()


def test_by_default_scripts_end_on_the_weights_of_stock_ddp():
    on_ranks(2, by_default, [*SCRIPTS, *IN_LOCKSTEP])


@pytest.mark.slow
def test_a_wrapper_or_a_whole_step_may_be_compiled():
    on_ranks(2, by_default, [compiled, with_a_compiled_step])


def where_replicas_train_alone(context, make):
    stock = like_imagenet()
    synclab.enable(make())
    results = [script() for script in SCRIPTS]
    for result in results:
        assert all(tensor.isfinite().all() for tensor in result.values())
        # Under DDP too, a rank's running statistics are those of its own last batch.
        assert_same_bits(of_all_ranks({k: v for k, v in result.items() if "running" not in k}))
    assert results[1]["scores"][-1] < 1.1 * stock["scores"][-1]
    dist.destroy_process_group()


def partial_averaging():
    return PartialAveraging(every=3)


def rounds():
    return LocalSGD(every=5)


def lossy():
    return Auto(lossy=True)


@pytest.mark.parametrize("make", [partial_averaging, rounds, lossy])
def test_ranks_that_validate_or_save_together_see_one_model(make):
    on_ranks(2, where_replicas_train_alone, make)


def on_a_slow_link(context):
    synclab.enable(Auto(lossy=True))
    with patch("synclab.algorithms.auto._BEARABLE_SECONDS", -1):
        for script in IN_LOCKSTEP:
            assert_same_bits(of_all_ranks(script()))
    synclab.enable(LocalSGD())
    with pytest.raises(ValueError, match=r"No torch\.optim optimiser holds the parameters"):
        without_an_optimiser()


def test_replicas_never_train_alone_where_no_step_could_be_heard():
    on_ranks(2, on_a_slow_link)


def saving_on_rank_zero(context, ending, pauses=True):
    """Rank 0's targets are shifted, so that its own replica is a poor model."""
    rank = dist.get_rank()
    synclab.enable(PartialAveraging(every=6))
    net = network()
    model = DistributedDataParallel(net)
    optimizer = torch.optim.SGD(net.parameters(), 0.05)
    seen = {}
    for step in range(60):
        inputs = INPUTS[torch.randperm(192, generator=torch.Generator().manual_seed(2 * step + rank))[:32]]
        loss_on(model, (inputs, inputs[:, :3].tanh() + 2 - 4 * rank)).backward()
        optimizer.step()
        optimizer.zero_grad()
        if step == 49:
            seen["own"] = own_weights(net)
            if rank == 0 and pauses:
                # Any message of rank 0's would now wait in vain, or be taken for another.
                seen["saved"] = weights(net)
    seen["last"] = own_weights(net)
    if rank == 0:
        seen["final"] = weights(net)
    if ending == "barrier":
        dist.barrier()
    dist.destroy_process_group()
    return seen | {"left": own_weights(net)}


def pooled_loss(state):
    net = network()
    net.load_state_dict(state)
    return float(mse_loss(net(INPUTS), INPUTS[:, :3].tanh()).detach())


def test_rank_zero_alone_sees_a_model_near_the_mean_and_trains_on_undisturbed():
    first, second = on_ranks(2, saving_on_rank_zero, "destroy")
    mean = pooled_loss(mean_of([first["own"], second["own"]]))
    own = pooled_loss(first["own"])
    assert own > 2 * mean
    assert pooled_loss(first["saved"]) - mean < 0.1 * (own - mean)
    undisturbed = on_ranks(2, saving_on_rank_zero, "barrier", False)
    for ranks in ([first, second], undisturbed):
        assert_same_bits([ranks[0]["final"], ranks[0]["left"], ranks[1]["left"]])
    assert_same_bits([first["last"], undisturbed[0]["last"]])


def swapping_on_rank_zero(context):
    """As a script does that validates its average of the weights, while the other ranks wait."""
    synclab.enable(PartialAveraging(every=4))
    net = network()
    first = own_weights(net)
    model = DistributedDataParallel(net)
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    for step in range(14):
        loss_on(model, batch(dist.get_rank(), step)).backward()
        optimizer.step()
        optimizer.zero_grad()
        if step in (6, 13):
            own = own_weights(net)
            if dist.get_rank() == 0:
                net.load_state_dict(first)
                assert_close(weights(net.eval()), first, 0)
                net.train().load_state_dict(own)
            dist.barrier()
            assert_close(own_weights(net), own, 0)


def test_weights_that_one_rank_has_put_in_are_not_averaged():
    on_ranks(2, swapping_on_rank_zero)


class Caching(TensorDataset):
    def __getitem__(self, index):
        torch.save(index, io.BytesIO())
        return super().__getitem__(index)


def with_workers_that_save(context):
    synclab.enable(LocalSGD(every=5))
    model = DistributedDataParallel(network())
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    loader = DataLoader(Caching(*DATA[:16]), 8, num_workers=1)
    with patch(
        "synclab.groups.vote.Vote.agree_to_average", side_effect=AssertionError("A worker has voted.")
    ):
        for rows in chain(loader, loader):
            loss_on(model, rows).backward()
            optimizer.step()


def test_a_loaders_worker_starts_no_pause():
    on_ranks(2, with_workers_that_save)


def leaving_alone(context):
    synclab.enable(LocalSGD(every=5))
    model = DistributedDataParallel(network())
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with patch("synclab.groups.vote._PATIENCE_SECONDS", math.inf), pytest.raises((RuntimeError, SystemExit)):
        for step in range(5):
            loss = loss_on(model, batch(dist.get_rank(), step))
            if (step, dist.get_rank()) == (4, 1):
                dist.destroy_process_group()
                raise SystemExit
            loss.backward()
            optimizer.step()


def test_a_rank_that_leaves_before_a_round_holds_up_nobody():
    on_ranks(2, leaving_alone)


def loading_the_best(context):
    synclab.enable(PartialAveraging(every=4))
    model = DistributedDataParallel(network())
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for step in range(21):
        loss_on(model, batch(dist.get_rank(), step)).backward()
        optimizer.step()
        optimizer.zero_grad()
        if step == 5:
            best = weights(model)
        if step == 19:
            model.eval()
            model.load_state_dict(best)
            model.train()
            optimizer.param_groups[0]["lr"] = 0.0
    assert_close(weights(model), best, 1e-6)
    if dist.get_rank() == 0:
        torch.save(model, "whole.pt")
    dist.barrier()
    assert b"synclab" not in Path("whole.pt").read_bytes()
    assert_close(weights(torch.load("whole.pt", weights_only=False)), best, 1e-6)


def test_weights_that_are_loaded_in_a_pause_hold_and_a_pickled_wrapper_is_ddps():
    on_ranks(2, loading_the_best)


@simulated_devices()
def with_a_slow_rank(context):
    rank = dist.get_rank()
    stock = like_imagenet(4, norm=False)
    resumed = like_imagenet(4, norm=False, feed=resuming)
    unbalanced = fetching_before_backward(0.0, [])
    two_models = like_a_gan(24)
    balancing = Auto(reduction="mean"), BatchOrchestration(reduction="mean")
    for algorithm, feed in product(balancing, (iter, prefetching)):
        synclab.enable(algorithm)
        assert_close(like_imagenet(4, 2.0, False, sizes := [], feed=feed), stock)
        assert sizes[-1] == (12, 4)[rank], sizes
    synclab.enable(Auto(reduction="mean"))
    assert_close(like_imagenet(4, 2.0, False, sizes := [], gathers_at=(2, 5)), stock)
    assert sizes[29] == (12, 4)[rank] and set(sizes[31:]) == {8}, sizes
    synclab.enable(Auto(reduction="mean"))
    assert_close(fetching_before_backward(2.0, sizes := []), unbalanced)
    assert sizes[-2] == (12, 4)[rank], sizes
    assert_close(like_imagenet(4, 2.0, False, sizes := [], feed=resuming), resumed)
    assert sizes[-1] == (12, 4)[rank], sizes
    synclab.enable(Auto(reduction="mean", max_batch_size=8))
    like_imagenet(2, 2.0, False, sizes := [])
    assert set(sizes) == {8}
    synclab.enable(Auto(reduction="mean"))
    assert_close(like_a_gan(24, 2.0), two_models)
    for algorithm, script, advice in (
        (Auto(), like_imagenet, "--set reduction=mean"),
        (Auto(lossy=True), like_nanogpt, "one DataLoader with a DistributedSampler"),
    ):
        synclab.enable(algorithm)
        assert told(script)[1].count(advice) == (rank == 0)


@pytest.mark.slow
def test_batches_follow_speeds_and_the_updates_stay_ddps():
    on_ranks(2, with_a_slow_rank)


def on_the_real_clock(context):
    """The script's all-reduce before each backward pass makes the fast rank wait for the slow one."""
    synclab.enable(Auto(reduction="mean"))
    like_imagenet(3, 6.0, False, sizes := [])
    return min(sizes)


def test_a_scripts_own_collective_hides_no_slow_rank():
    assert on_ranks(2, on_the_real_clock)[1] < 8


def counting_reductions(context):
    synclab.enable(GradientSync())
    with patch.object(GradientSync, "average", autospec=True, side_effect=GradientSync.average) as average:
        like_nanogpt(steps=3)
    return average.call_count


def test_accumulating_by_the_attribute_sends_one_gradient_in_a_step():
    assert on_ranks(2, counting_reductions) == [3, 3]


def misused(context):
    for algorithm, message in ((MeanFusion(), "counts its own"), (Auto(elastic=True), "synclab.attach")):
        synclab.enable(algorithm)
        with pytest.raises(ValueError, match=message):
            DistributedDataParallel(network())
    with pytest.raises(ValueError, match="an object such as"):
        synclab.enable("diloco")
    synclab.enable()
    alone = [dist.new_group([rank]) for rank in range(2)][dist.get_rank()]
    model, text = told(lambda: DistributedDataParallel(network(), process_group=alone))
    assert type(model) is DistributedDataParallel and ("stays as it is" in text) == (dist.get_rank() == 0)
    model = DistributedDataParallel(network())
    with pytest.raises(RuntimeError, match="cannot serve DDP's join"):
        model.join()
    optimizer = torch.optim.SGD(model.parameters())
    with model.no_sync():
        loss_on(model, DATA.tensors).backward()
    with pytest.raises(RuntimeError, match="not synchronised"):
        optimizer.step()
    with (
        patch.object(model.sync.group, "device", torch.device("cuda")),
        patch("torch.cuda.is_current_stream_capturing", lambda: True),
        pytest.raises(RuntimeError, match="CUDA graph"),
    ):
        optimizer.step()


def test_what_cannot_be_served_says_so():
    on_ranks(2, misused)
