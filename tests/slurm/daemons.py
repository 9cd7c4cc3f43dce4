"""A login node and two compute nodes. Run as the first process of private PID, mount and UTS namespaces."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from synclab.lab.cluster import namespaces, network
from synclab.lab.cluster.description import Network

HOSTS = ("n1", "n2", "login")
CONFIG = """
ClusterName=trial
SlurmctldHost=login
StateSaveLocation=/run/slurm
SlurmdSpoolDir=/run/slurmd-%n
SlurmdPidFile=/run/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=2
GresTypes=gpu
NodeName=n1 CPUs=4 RealMemory=500 Gres=gpu:2
NodeName=n2 CPUs=4 RealMemory=500 Gres=gpu:3
PartitionName=main Nodes=n1,n2 Default=YES State=UP
PartitionName=other Nodes=n1,n2 State=UP
"""
# SLURM counts any device file as a GPU. PyTorch does not.
GRES = "NodeName=n1 Name=gpu File=/run/gpu[0-1]\nNodeName=n2 Name=gpu File=/run/gpu[2-4]\n"


def mount(kind, options, place):
    subprocess.run(["mount", "--no-mtab", "-t", kind, "-o", options, kind, place], check=True)


def become(name, descriptor):
    namespaces.enter_network(descriptor)
    socket.sethostname(name)


def main(packages):
    assert os.getpid() == 1, "this changes mounts and the host's name, so it needs namespaces of its own"
    mount("tmpfs", "mode=755", "/run")
    for folder in ("etc", "work", "slurm", "munge"):
        Path("/run", folder).mkdir()
    mount("overlay", f"lowerdir={packages}/usr:/usr", "/usr")
    mount("overlay", "lowerdir=/etc,upperdir=/run/etc,workdir=/run/work", "/etc")
    Path("/etc/slurm").mkdir(exist_ok=True)
    Path("/etc/slurm/slurm.conf").write_text(CONFIG)
    Path("/etc/slurm/gres.conf").write_text(GRES)
    addresses = "".join(f"10.100.0.{number} {name}\n" for number, name in enumerate(HOSTS, start=1))
    Path("/etc/hosts").write_text(f"127.0.0.1 localhost\n{addresses}")
    for number in range(5):
        os.mknod(f"/run/gpu{number}", 0o20600, os.makedev(1, 3))
    Path("/run/munge/key").touch(0o600)
    Path("/run/munge/key").write_bytes(os.urandom(128))

    hosts, *_ = network.build(len(HOSTS), Network(bandwidth="1 Gbit/s"))
    become("login", hosts[2])
    files = [f"--{kind}-file=/run/munge/{kind}" for kind in ("key", "log", "pid", "seed")]
    subprocess.run(["munged", "--force", *files], check=True)
    subprocess.Popen(["slurmctld", "-D"], stdout=sys.stderr)
    for name, host in zip(HOSTS[:2], hosts, strict=False):
        # Each node has a temporary folder of its own.
        start = f"hostname {name}; mount -t tmpfs tmpfs /run/tmp; exec slurmd -D"
        Path("/run/tmp").mkdir(exist_ok=True)
        subprocess.Popen(
            ["unshare", "--uts", "--mount", "sh", "-ec", start],
            preexec_fn=lambda host=host: namespaces.enter_network(host),
            stdout=sys.stderr,
        )
    deadline = time.monotonic() + 60
    while (
        subprocess.run(["sinfo", "-h", "-p", "main", "-o", "%D %t"], capture_output=True).stdout
        != b"2 idle\n"
    ):
        assert time.monotonic() < deadline, "the nodes did not come up"
        time.sleep(0.2)
    print("ready", flush=True)
    # The first process must reap orphans, or SLURM would wait for them to end.
    while True:
        os.wait()


if __name__ == "__main__":
    main(sys.argv[1])
