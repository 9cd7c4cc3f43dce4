"""Real ranks with no launcher to end them. benchmarks/injection.py checks each outcome."""

import socket
import threading
import time
from datetime import timedelta
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
import torch.distributed as dist
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.plugins import TorchCheckpointIO
from torch.utils.data import DataLoader

import synclab
from benchmarks.injection import Fault
from synclab.faults import star
from synclab.faults.halt import Halt
from synclab.faults.judge import Judge
from synclab.faults.monitor import Monitor
from synclab.faults.progress import Progress, Reading, State
from synclab.lab.isolation import isolated
from synclab.net import handshake
from tests.support import HANG_SECONDS, Hook, Toy, eventually, fit, on_ranks


def inject(*arguments, **settings):
    isolated("benchmarks.injection:inject", Fault(*arguments, **settings))


@pytest.mark.parametrize(
    ("kind", "strategy", "rank", "timeout"),
    [
        # With a time-out of an hour, only the closed connection can end these in time.
        ("kill", "one_shot", 2, 3600),
        ("kill", "ring_topk", 0, 3600),
        ("freeze", "gradient_sync", 0, 4),
        ("loader", "diloco", 1, 4),
        ("stuck", "mean_fusion", 0, 4),
    ],
)
@pytest.mark.slow(keep="kill-one_shot|freeze")
def test_a_lost_rank_stops_the_others_and_is_named(kind, strategy, rank, timeout):
    inject(kind, strategy, rank, timeout=timeout)


@pytest.mark.slow
def test_so_is_one_whose_link_is_cut(emulator):
    inject("cut", "boa", 2)


def test_a_rank_that_unwinds_before_its_heartbeat_thread_runs_still_names_the_lost_one(monkeypatch, capfd):
    def enforce_late(self, verdict, enforce=Monitor._enforce):
        self._wait_for_close(HANG_SECONDS)
        enforce(self, verdict)

    monkeypatch.setattr(Monitor, "_enforce", enforce_late)
    ours, theirs = socket.socketpair()
    monitor = Monitor(0, {1: ours}, Progress(), Mock(Halt, kill_others=Mock()), timeout=3600, patience=None)
    theirs.close()
    monitor.explain("Connection reset by peer.", HANG_SECONDS)
    monitor.close()
    assert "Rank 1 has ended without warning" in capfd.readouterr().err


class SlowToPickle:
    def __reduce__(self):
        time.sleep(0.5)
        return int, ()


def test_a_rank_that_saves_as_it_unwinds_is_not_ended_before_the_file_is_whole(monkeypatch):
    monkeypatch.setattr("synclab.faults.monitor._NOTICE_SECONDS", 0.2)
    ours, theirs = socket.socketpair()
    sizes_at_exit = []
    halt = Mock(Halt, kill_others=Mock(), exit=lambda: sizes_at_exit.append(Path("last.pt").stat().st_size))
    monitor = Monitor(0, {1: ours}, Progress(), halt, timeout=3600, patience=None)
    torch.save(0, "last.pt")
    theirs.close()
    torch.save(SlowToPickle(), "last.pt")
    eventually(lambda: sizes_at_exit)
    monitor.close()
    assert sizes_at_exit == [Path("last.pt").stat().st_size]


class SlowDisk(TorchCheckpointIO):
    def save_checkpoint(self, *arguments, **keywords):
        time.sleep(3)
        super().save_checkpoint(*arguments, **keywords)


def slow_but_sound(context):
    def pause(seconds, ranks):
        return lambda *_: time.sleep(seconds * (context.worker.rank in ranks))

    timeout, threads = timedelta(seconds=2), set(threading.enumerate())
    # As Lightning's own start-up would.
    dist.group.WORLD.set_timeout(timeout)
    hooks = Hook(
        on_train_start=pause(3, {0, 1}),
        on_train_batch_start=pause(0.3, {1}),
    )
    strategy = synclab.ModelAveragingStrategy(every="end", timeout=timeout)
    flags = {"callbacks": [hooks, ModelCheckpoint("saved")], "enable_checkpointing": True}
    trainer = fit(context, strategy, Toy(), 10, plugins=[SlowDisk()], **flags)
    dist.group.WORLD.set_timeout(timedelta(minutes=1))
    return trainer.global_step, [thread.name for thread in set(threading.enumerate()) - threads]


@pytest.mark.slow
def test_what_is_only_slow_raises_no_alarm_and_no_thread_is_left():
    assert on_ranks(2, slow_but_sound) == [(10, [])] * 2
    assert list(Path("saved").iterdir())


PATIENCE = 18


def all_in_a_long_hook(context):
    hook = Hook(on_train_epoch_start=lambda *_: time.sleep(2.5 + 0.4 * context.worker.rank))
    strategy = synclab.MeanFusionStrategy(timeout=timedelta(seconds=2))
    return fit(context, strategy, Toy(), callbacks=[hook]).global_step


def test_no_worker_is_dropped_for_what_all_do_at_the_same_time():
    assert on_ranks(2, all_in_a_long_hook) == [8, 8]


def verdict_after(beats, *readings):
    judge, ranks = Judge(60, 3), dict(enumerate(Reading(*each) for each in readings))
    verdicts = [judge.consider(ranks, dict.fromkeys(ranks, "f (a.py:1)")) for _ in range(beats)]
    return verdicts[-1] and verdicts[-1].text


def test_the_judge_blames_only_a_rank_that_holds_up_another():
    assert verdict_after(10 * PATIENCE, (State.BUSY, 4), (State.BUSY, 4)) is None
    assert verdict_after(10 * PATIENCE, (State.WAITING, 9), (State.MOVING, 4)) is None
    assert verdict_after(PATIENCE - 1, (State.WAITING, 5), (State.BUSY, 4)) is None
    assert verdict_after(PATIENCE, (State.WAITING, 5), (State.BUSY, 4)).startswith("Rank 1 has stood still")
    # As on GPUs, where ranks wait in their own code.
    assert verdict_after(PATIENCE, (State.BUSY, 5), (State.BUSY, 5), (State.BUSY, 4)).startswith("Rank 2")
    assert verdict_after(PATIENCE, (State.WAITING, 5), (State.WAITING, 5)).startswith("All ranks")


def test_a_server_does_not_wait_for_ever_for_workers_that_are_all_stuck():
    judge = Judge(60, 3)
    judge.spared = {1}
    readings = {0: Reading(State.WAITING, 0), 1: Reading(State.BUSY, 0)}
    verdicts = [judge.consider(readings, {0: "follow", 1: "read_image"}) for _ in range(2 * PATIENCE)]
    assert verdicts[PATIENCE] is None
    assert "In read_image: rank 1." in verdicts[-1].text


def working_on_after_a_break(context):
    net = torch.nn.Linear(2, 1)
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    sync = synclab.attach(net, optimizer, synclab.algorithms.MeanFusion(patience=1))
    for rows in sync.shard(DataLoader(torch.ones(400, 2), 2)):
        sync.model(rows).sum().backward()
        optimizer.step()
        if sync.step >= 10:
            break
    time.sleep(2.5 * context.worker.rank)
    sync.finish()
    return sync._group.lost


@pytest.mark.slow
def test_a_worker_that_has_broken_out_of_its_loop_is_not_taken_for_stalled():
    assert on_ranks(2, working_on_after_a_break) == [set(), set()]


def with_strangers(context):
    strangers = []

    def from_all_ranks(value):
        values = [None] * 2
        dist.all_gather_object(values, value)
        if context.worker.rank == 1 and value is None and not strangers:
            strangers.extend(socket.create_connection(values[0][0]) for _ in range(2))
            strangers[1].sendall(b"GET / HTTP/1.1\r\n".ljust(handshake.ANSWER_BYTES))
            with pytest.raises(handshake.Refused):
                handshake.dial(values[0][0], b"wrong", 5)
        return values

    (connection,) = star.connect(context.worker.rank, 0, "127.0.0.1", from_all_ranks).values()
    connection.sendall(b"!")
    if strangers:
        challenge = len(handshake.GREETING) + handshake.NONCE_BYTES
        told = [stranger.makefile("rb").read()[challenge:] for stranger in strangers]
        assert told == [b"", bytes(handshake.PROOF_BYTES)]
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(connection.getpeername())
    return connection.recv(1), connection.getsockname()[0]


def test_only_the_job_s_ranks_get_in_and_then_nothing_listens():
    assert on_ranks(2, with_strangers) == [(b"!", "127.0.0.1")] * 2


@pytest.mark.parametrize("timeout", [30, timedelta(0)])
def test_a_time_out_must_be_a_length_of_time(timeout):
    with pytest.raises(ValueError, match="timedelta above 0"):
        synclab.GradientSyncStrategy(timeout=timeout)
