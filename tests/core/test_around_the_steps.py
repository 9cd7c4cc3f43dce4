"""Start-up, validation, checkpoints and the end: what they send, and what they leave on disk."""

import os
import shutil
import warnings
from functools import partial
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytorch_lightning.callbacks import ModelCheckpoint
from torch import nn
from torch.nn.functional import mse_loss

import synclab
from synclab._tensors import digest
from synclab.algorithms import Auto, BackupWorkers, GradientSync, MeanFusion, ModelAveraging, PartialAveraging
from synclab.core import rank_files
from synclab.lab.cluster.counters import port_bytes
from synclab.lab.cluster.description import Cluster
from tests.support import Toy, assert_close, assert_same_bits, batch, fit, network, on_ranks, weights
from tests.traffic import Traffic

WIDTH = 1400
MODEL_BYTES = 4 * WIDTH * WIDTH
INT4_ROUNDS = partial(ModelAveraging, every=4, codec="int4", outer_momentum=0.5)
ALGORITHMS = {
    "int4 rounds": INT4_ROUNDS,
    "streamed": partial(INT4_ROUNDS, overlap=True),
    "partial": partial(PartialAveraging, every=4),
    "top-k": partial(GradientSync, codec="topk"),
}
FAST = Cluster(nodes=2, network={"bandwidth": "2 Gbit/s"})


def wide():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(40, WIDTH), nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 3))


def sent_by(context, call):
    torch.distributed.barrier(context.control)
    before = port_bytes()["eth0"]
    value = call()
    torch.distributed.barrier(context.control)
    return port_bytes()["eth0"] - before, value


def payload_of(call):
    with Traffic() as traffic:
        value = call()
        return traffic.sent()["eth0"], value


def attached(context, net, algorithm):
    os.environ["GROUP_RANK"] = str(context.worker.node)
    optimizer = torch.optim.Adam(
        [parameter for parameter in net.parameters() if parameter.requires_grad], 1e-3
    )
    sync = synclab.attach(net, optimizer, algorithm)

    def steps(count):
        for inputs, targets in sync.shard([batch(context.worker.rank, n) for n in range(count)], split=False):
            mse_loss(sync.model(inputs), targets).backward()
            optimizer.step()
            optimizer.zero_grad()

    return sync, steps


def settle(algorithm):
    """Waits for what is still on its way, as taking the state does."""
    algorithm.local_state()


def sent_in_each_phase(context, name):
    def validate():
        with sync.consensus():
            return weights(net)

    net = wide()
    sent = {}
    algorithm = ALGORITHMS[name]()
    sync, steps = attached(context, net, algorithm)
    steps(6)
    settle(algorithm)
    sent["round"], _ = payload_of(lambda: (steps(4), settle(algorithm)))
    sent["checkpoint"], _ = payload_of(lambda: (sync.save("saved"), sync.save("again")))
    sent["validation"], validated = payload_of(validate)
    sent["end"], _ = payload_of(sync.finish)
    assert_same_bits([validated, weights(net)])
    return sent


def each_traffic(context):
    return {name: sent_in_each_phase(context, name) for name in ALGORITHMS}


@pytest.mark.slow
def test_checkpoints_a_validation_and_the_end_of_one_step_share_one_round(emulator):
    for of_rank in on_ranks(FAST, each_traffic):
        for name, sent in of_rank.items():
            # Under partial averaging the checkpoint takes the mean, which then serves the validation too.
            mean, free = ("checkpoint", "validation") if name == "partial" else ("validation", "checkpoint")
            assert max(sent[free], sent["end"]) < 0.01 * MODEL_BYTES, name
            # The ranks' digests and heartbeats go with it.
            assert sent[mean] - 0.002 * MODEL_BYTES <= sent["round"] < 0.2 * MODEL_BYTES, name


def with_a_frozen_base(context):
    sent = {}
    for make in (
        GradientSync,
        INT4_ROUNDS,
        PartialAveraging,
        MeanFusion,
        BackupWorkers,
        partial(Auto, lossy=True),
    ):
        net = wide()
        net[:2].requires_grad_(False)
        net[2].bias.data += context.worker.rank
        algorithm = make(backups=0) if make is BackupWorkers else make()

        def whole_training(net=net, algorithm=algorithm):
            sync, steps = attached(context, net, algorithm)
            steps(5)
            sync.save("saved")
            sync.finish()

        sent[type(algorithm).__name__] = sent_by(context, whole_training)[0], weights(net)
    return sent, sum(path.stat().st_size for path in Path("saved", rank_files.FOLDER).rglob("*.pt"))


def test_a_frozen_base_neither_travels_nor_is_kept(emulator):
    (first, kept), (second, _) = on_ranks(FAST, with_a_frozen_base)
    for name, (sent, final) in first.items():
        # The two that measure the link send half a megabyte for that.
        assert sent < (0.25 if name in ("Auto", "PartialAveraging") else 0.05) * MODEL_BYTES, name
        assert_same_bits([final, second[name][1]])
    assert kept < 0.1 * MODEL_BYTES


def validated_in_mid_round(context, codec):
    net = network()
    sync, steps = attached(context, net, ModelAveraging(every=4, codec=codec))
    steps(4)
    agreed = weights(net)
    steps(2)
    own = weights(net)
    sync.save("saved")
    with sync.consensus():
        mean = weights(net)
    sync.finish()
    return agreed, own, mean


def test_a_validation_sees_the_mean_through_the_codec_and_a_checkpoint_the_last_round():
    (agreed, first, mean), (_, second, _) = on_ranks(2, validated_in_mid_round, "int8")
    moved = max((first[name] - agreed[name]).abs().max() for name in agreed)
    assert_close(mean, {name: (first[name] + second[name]) / 2 for name in first}, float(moved) / 100)
    assert_same_bits([dict(torch.load("saved/checkpoint.pt")["model"]), agreed])


def ended_within_its_first_round(context):
    net = network()
    sync, steps = attached(context, net, ModelAveraging(every=500, codec="topk"))
    steps(4)
    own = weights(net)
    with torch.inference_mode(), sync.consensus():
        pass
    sync.save("saved")
    sync.finish()
    return own, weights(net)


def test_a_sparse_codec_drops_nothing_from_the_final_model():
    (first, final), (second, _) = on_ranks(2, ended_within_its_first_round)
    # Adam has moved each weight by up to 0.004.
    assert_close(final, {name: (first[name] + second[name]) / 2 for name in first}, 5e-5)


def with_checkpoints(context, resume=None, **saving):
    module = Toy("adam")
    saver = ModelCheckpoint("saved", "{step}", every_n_train_steps=5, **saving)
    flags = {"callbacks": [saver], "enable_checkpointing": True} if saving else {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit(context, synclab.SyncStrategy(INT4_ROUNDS()), module, 4, resume, max_epochs=3, **flags)
    return weights(module.net), " ".join(str(warning.message) for warning in caught)


def files_of_ranks():
    return sorted(f"{path.parent.name}/{path.name[:5]}" for path in Path("saved").rglob("rank*.pt"))


def moved_then_damaged(context):
    unbroken, _ = with_checkpoints(context, save_last=True)
    torch.distributed.barrier()
    names = files_of_ranks()
    torch.distributed.barrier()
    if context.worker.rank == 0:
        shutil.move("saved", "moved")
        Path("moved/last.ckpt").rename("moved/renamed.ckpt")
        next(Path("moved").rglob("step*/rank1*")).write_text("cut sh")
    torch.distributed.barrier()
    return (
        names,
        unbroken,
        *(with_checkpoints(context, f"moved/{name}.ckpt") for name in ("renamed", "step=10")),
    )


def test_the_ranks_files_follow_their_checkpoints_and_a_missing_one_is_named():
    (names, unbroken, resumed, reset), other = on_ranks(2, moved_then_damaged)
    assert names == ["last_ckpt/rank0", "last_ckpt/rank1", "step=10_ckpt/rank0", "step=10_ckpt/rank1"]
    assert_same_bits([unbroken, resumed[0]])
    assert "afresh" not in resumed[1] and "lacks the files of the ranks [1]" in reset[1]
    assert_same_bits([reset[0], other[3][0]])


def test_a_rank_that_cannot_write_says_so_and_goes_on():
    Path(rank_files.FOLDER).write_text("in the way")
    with pytest.warns(UserWarning, match="Rank 3 could not save its own part"):
        rank_files.RankFiles(3).write(Path("last.ckpt"), "mark", {})


@given(st.integers(2, 9000), st.sampled_from([torch.float32, torch.bfloat16, torch.float64]), st.data())
def test_a_digest_tells_any_changed_or_swapped_value(count, dtype, data):
    values = torch.randn(count + 1, generator=torch.Generator().manual_seed(count)).to(dtype)[1:]
    first, second = (data.draw(st.integers(0, count - 1)) for _ in range(2))
    changed = values.clone()
    swapped = values.clone()
    changed[first] *= -1
    swapped[[first, second]] = values[[second, first]]
    assert digest(values) == digest(values.clone()) != digest(changed)
    assert (digest(swapped) == digest(values)) == torch.equal(swapped, values)
