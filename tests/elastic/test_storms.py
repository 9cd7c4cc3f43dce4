"""Seeded faults at every point of an exchange, a join and a checkpoint, some two at once."""

import random
import time
from collections import Counter
from contextlib import nullcontext

import pytest
import torch

from tests.elastic.jobs import Job, one_process
from tests.elastic.lives import IN_LOCKSTEP, Cluster, Process, Thread, threads, wait_until
from tests.strategies.variants import OnASlowLink

METHODS = [
    ("GradientSync", {}),
    ("BatchOrchestration", {"route": "sharded_ps"}),
    ("DiLoCo", {"every": 4, "codec": "int8"}),
    ("GradientSync", {"codec": "powersgd", "route": "ps"}),
    ("Auto", {"max_batch_size": 5}),
    ("ModelAveraging", {"every": 3, "warmup_steps": 10, "outer_momentum": 0.5, "balance": "batch"}),
    ("PartialAveraging", {"every": 2.5}),
    ("PartialAveraging", {"balance": "batch"}),
    (OnASlowLink, {"lossy": True}),
    ("DiLoCo", {"every": 4, "overlap": True, "offload": True, "codec": "int4"}),
]
WHILE_TRAINING = ("note", "data", "data", "holds", "step", "write")
OF_A_JOINER = ("knock", "standing", "roster", "note", "data", "holds")
OF_A_DONOR = ("place", "outline", "state", "standing", "roster", "note")


class Storm:
    """The oldest node that trains is sometimes a victim, but one always holds the model."""

    def __init__(self, cluster, seed):
        self.cluster, self.random, self.fired = cluster, random.Random(seed), Counter()

    def blow(self, faults):
        self.calm()
        while self.fired.total() < faults and not self.is_over:
            lives = self.random.sample(list(self.cluster.nodes.values()), 3)
            victims = lives[: self.random.choice([1, 1, 2])]
            hit = self.strike([(life, WHILE_TRAINING) for life in victims])
            returning = [self.successor(life) for life in hit]
            # Now the join: the joiner fails in it, or one of those that it learns from.
            targets = [(life, OF_A_JOINER) for life in returning if self.random.random() < 0.5]
            if len(victims) == 1 and returning:
                targets.append((lives[-1], OF_A_DONOR))
            for life in self.strike(targets, lambda fresh=returning: [self.revive(each) for each in fresh]):
                self.revive(self.successor(life))
            self.calm()

    def strike(self, targets, meanwhile=lambda: None):
        """Returns those that have reached their points."""
        armed = {}
        for life, points in targets:
            armed[life] = self.random.choice(["kill", "kill", "freeze"]), self.random.choice(points)
            life.arm(
                *armed[life], self.random.randint(1, 5 if armed[life][1] in ("note", "data", "holds") else 1)
            )
        meanwhile()
        until = self.cluster.step + 12
        wait_until(
            lambda: all(life.shared.fired for life in armed) or self.cluster.step > until or self.is_over
        )
        for life in armed:
            life.shared.countdown = 0
        time.sleep(0.02)
        hit = [life for life in armed if life.shared.fired]
        self.fired.update(armed[life] for life in hit)
        # Some pauses are too short to count.
        if hit and self.random.random() < 0.8:
            until = self.cluster.step + 1
            wait_until(lambda: self.cluster.step > until or self.is_over)
        return hit

    def successor(self, life):
        if life.shared.kind == 0:
            life.stop()
            return self.cluster.node(life.rank)
        return life

    def revive(self, life):
        life.thaw() if life.has_started else life.start()

    def calm(self):
        until = self.cluster.step + 1
        wait_until(
            lambda: all(life.shared.step > until for life in self.cluster.nodes.values()) or self.is_over
        )

    @property
    def is_over(self):
        assert not [life.path.name for life in self.cluster.lives if life.error]
        return any(life.path.with_name(f"{life.path.name}.pt").exists() for life in self.cluster.lives)


def weather(folder, kind, seed, faults, door="loop"):
    """Returns the faults that were fired."""
    name, arguments = METHODS[seed % len(METHODS)]
    shape = {"ranks": 4, "samples": 160, "epochs": 3 * faults, "accumulate": 1 + seed // len(METHODS) % 2}
    job = Job(folder, door, name, arguments, timeout=0.6 if kind is Thread else 1.5, **shape)
    with threads() if kind is Thread else nullcontext(), Cluster(job, kind) as cluster:
        cluster.found()
        (storm := Storm(cluster, seed)).blow(faults)
        finals = list(cluster.finish().values())
        assert not [life.path.name for life in cluster.lives if life.error]
    assert finals and all(torch.equal(each, finals[0]) for each in finals)
    if name in IN_LOCKSTEP and not arguments.keys() & {"codec", "lossy"}:
        torch.testing.assert_close(finals[0], one_process(job), atol=1e-6, rtol=0)
    return storm.fired


def tally(storms, least):
    fired = Counter()
    while fired.total() < least:
        fired += next(storms)
    print(
        f"{fired.total()} faults:",
        ", ".join(f"{count} {kind} at {point}" for (kind, point), count in sorted(fired.items())),
    )
    return {point for _, point in fired}


@pytest.mark.slow(keep="8]")
@pytest.mark.parametrize("seed", range(len(METHODS)))
def test_a_few_faults(tmp_path, seed):
    assert weather(tmp_path, Thread, seed, 4)


@pytest.mark.slow
@pytest.mark.parametrize("quarter", range(4))
def test_nine_hundred_faults_in_one_process(tmp_path, quarter):
    storms = (weather(tmp_path / str(seed), Thread, seed, 12) for seed in range(6 + 1000 * quarter, 10**6))
    points = tally(storms, 225)
    # A donor's own points are rarely reached, so a quarter need not meet each.
    assert points > {*WHILE_TRAINING, *OF_A_JOINER}


@pytest.mark.slow
def test_a_hundred_faults_of_real_processes_through_all_doors(tmp_path):
    doors = "loop", "lightning", "hf", "loop", "lightning"
    storms = (weather(tmp_path / str(seed), Process, seed, 10, doors[seed % 5]) for seed in range(10**6))
    assert tally(storms, 100) >= {"note", "data", "holds"}
