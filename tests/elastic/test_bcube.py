"""BML in network namespaces, whose ports go down under it."""

import logging
import os
import time
from datetime import timedelta
from pathlib import Path

import pytest
import torch
from pyroute2 import IPRoute
from torch.utils.data import DataLoader

import synclab
from synclab.lab.cluster.description import Cluster
from synclab.net.address import interfaces
from tests.elastic import jobs
from tests.support import on_ranks

JOB = jobs.Job(Path(), ranks=4, samples=160, epochs=4)


def set_ports(ports, state):
    """Of this node's own namespace."""
    with IPRoute() as routes:
        for port in ports:
            routes.link("set", index=routes.link_lookup(ifname=port)[0], state=state)


def train(context, victim, ports):
    rank, net, said = context.worker.rank, jobs.network(JOB), []
    handler = logging.Handler()
    handler.emit = lambda record: said.append(record.getMessage())
    logging.getLogger("synclab").addHandler(handler)
    torch.distributed.broadcast_object_list(main := interfaces()["eth0"][:1])
    os.environ.update(MASTER_ADDR=main[0], MASTER_PORT="29900")
    os.environ.update(SYNCLAB_SECRET=jobs.SECRET, RANK=str(rank), WORLD_SIZE="4")
    optimizer, schedule = jobs.optimizer_and_schedule(net)
    algorithm = synclab.algorithms.BML(elastic=True)
    sync = synclab.attach(net, optimizer, algorithm, schedule, timeout=timedelta(seconds=2))
    for _ in range(JOB.epochs):
        for batch in sync.shard(DataLoader(jobs.data(JOB), JOB.batch_size, shuffle=True)):
            if sync.step == 7 and rank == victim:
                set_ports(ports, "down")
                if len(ports) == 2:
                    time.sleep(3)
                    return None
            jobs.loss_of(JOB, net, *batch).backward()
            torch.nn.utils.clip_grad_norm_(net.parameters(), jobs.CLIP)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    sync.finish()
    return jobs.weights(net), said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("victim", "ports"), [(3, ["eth0"]), (1, ["eth0"]), (2, ["eth1"]), (1, ["eth0", "eth1"])]
)
def test_bml_goes_round_a_dead_link_or_server(emulator, victim, ports):
    cluster = Cluster(nodes=4, network={"topology": "bcube", "ports": 2})
    results = [each for each in on_ranks(cluster, train, victim, ports) if each is not None]
    assert len(results) == 5 - len(ports)
    for weights, said in results:
        torch.testing.assert_close(weights, jobs.one_process(JOB), atol=1e-8, rtol=0)
        (news,) = (each for each in said if "move whole" not in each)
        assert ("is down" if len(ports) == 1 else "rank 1 has left") in news
