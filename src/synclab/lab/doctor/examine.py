"""Runs the doctor's checks in order: on this machine alone, or on all hosts under torchrun or srun."""

import os
import socket
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Any

import torch.distributed as dist

from synclab.integrations.lightning.launching import slurm_tasks
from synclab.lab.cluster import placement, slurm
from synclab.lab.cluster.children import RankFailure
from synclab.lab.cluster.description import Cluster, Network
from synclab.lab.cluster.host import automatic_cpu_workers
from synclab.lab.cluster.rendezvous import RendezvousClient, hosting, releases_in
from synclab.lab.doctor import cluster_file, links, sites
from synclab.lab.doctor.devices import try_devices
from synclab.lab.doctor.findings import Finding, Findings, within
from synclab.lab.doctor.machine import Machine, check_data, check_disks, check_emulation
from synclab.lab.errors import UsageError, describe
from synclab.net.address import listen

# Where links are unequal, all pairs of up to this many nodes are measured. Each takes some seconds.
_MOST_NODES_IN_PAIRS = 16
_NOTABLE_LOSS = 0.003
_CONGESTION_CONTROL = Path("/proc/sys/net/ipv4/tcp_congestion_control")


@dataclass(frozen=True)
class Request:
    """The options of ``synclab doctor``."""

    name: str | None
    """The name of the cluster file to write."""
    force: bool
    """Whether to replace an existing file."""
    seconds: float
    """How long any one check may take."""

    @property
    def path(self) -> Path:
        """The file to write: the project's own of that name if it has one, however that is spelt."""
        own = Path("conf", "cluster", f"{self.name or 'measured'}.yaml")
        existing = cluster_file.find(own.stem)
        if existing is not None and existing.parents[1] == Path.cwd() / "conf":
            return existing.relative_to(Path.cwd())
        return own

    @property
    def is_taken(self) -> bool:
        """Whether writing would replace a cluster file, or hide a packaged one."""
        return self.path.exists() or cluster_file.find(self.path.stem) is not None


def examine_machine(request: Request) -> int:
    """Check this machine, and write its cluster file if one is named. Returns the exit status."""
    findings = Findings()
    with within(request.seconds, "checking this machine"):
        machine = Machine.here()
        findings.add(Finding("ok", "versions", machine.versions_in_words()), *machine.check_versions())
        findings.add(machine.check_devices(), *machine.check_ports("127.0.0.1"))
        findings.add(
            *machine.check_variables(has_peers=False), check_emulation(), *check_data(), *check_disks()
        )
    if machine.gpus or request.name:
        devices = machine.gpus or automatic_cpu_workers()
        accelerator = "gpu" if machine.gpus else "cpu"
        cluster = Cluster.checked(
            {"launcher": "local", "nodes": 1, "devices_per_node": devices, "accelerator": accelerator}
        )
        speeds = _speeds(cluster, request, findings)
        if request.name and speeds:
            text = cluster_file.describe(cluster, speeds, {}, [machine.host])
            holders = [machine.host] if request.is_taken else []
            if _may_write(text, holders, request, findings):
                findings.add(cluster_file.save(text, request.path, machine.host))
    return int(findings.problems > 0)


def examine_cluster(request: Request) -> int:
    """Check a cluster, from the first process of each node. Node 0 prints; all return the same status."""
    if placement.under_torchrun():
        nodes = int(os.environ["GROUP_WORLD_SIZE"])
    else:
        slurm.placement().export()
        nodes = int(os.environ["SLURM_STEP_NUM_NODES"])
    try:
        with hosting():
            rendezvous = RendezvousClient("doctor", request.seconds)
            findings = Findings(shown=rendezvous.node == 0)
            _ClusterExamination(rendezvous, nodes, request, findings).run()
            # The store must outlast every node's use of it.
            rendezvous.post(f"left{rendezvous.node}")
            if rendezvous.node == 0:
                for node in range(nodes):
                    rendezvous.read(f"left{node}")
    except dist.DistError as error:
        raise UsageError(f"The hosts lost touch with each other: {describe(error)}") from None
    return int(findings.problems > 0)


class _ClusterExamination:
    """One node's part in checking a cluster. All nodes make the same exchanges, in the same order."""

    def __init__(
        self, rendezvous: RendezvousClient, nodes: int, request: Request, findings: Findings
    ) -> None:
        self._rendezvous = rendezvous
        self._nodes = nodes
        self._request = request
        self._findings = findings
        with within(request.seconds, "checking this machine"):
            self._own = Machine.here()
        told = rendezvous.exchange("machine", self._own.model_dump(), nodes)
        self._machines = [Machine.model_validate(machine) for machine in told]
        self._hosts = [machine.host for machine in self._machines]

    def run(self) -> None:
        """Check the hosts, their reach, links and devices, then write the file. A problem ends it early."""
        own = self._own
        findings = self._findings
        routed = self._rendezvous.address(self._nodes)
        address = own.gloo_address(routed)
        cluster = self._cluster()
        findings.add(self._check_versions())
        checks = [
            *own.check_versions(),
            own.check_devices(),
            *own.check_cpus(cluster.devices[self._rendezvous.node]),
        ]
        checks += [*own.check_variables(has_peers=self._nodes > 1), *own.check_ports(address)]
        if self._nodes > 1:
            checks += own.check_address(routed)
        for disk in check_disks():
            if disk.level != "ok":
                checks.append(disk._replace(text=f"On {own.host}, {disk.text}"))
        self._share("checks", checks)
        if findings.problems:
            return
        self._check_reach(address)
        if findings.problems:
            return
        measured = self._measure_links(address, own.interface_of(address))
        if findings.problems:
            return
        network = sites.describe_network(measured, self._hosts) if measured else {}
        findings.add(*sites.about_sites(Network.checked(network), self._hosts))
        self._share("loss", self._check_loss(measured))
        self._compare_with_file(measured)
        speeds = self._rendezvous.exchange("speeds", _speeds(cluster, self._request, findings), self._nodes)[
            0
        ]
        if not speeds:
            findings.problems += 1
            return
        text = cluster_file.describe(cluster, speeds, network, self._hosts)
        taken = self._rendezvous.exchange("taken", self._request.is_taken, self._nodes)
        holders = [host for host, has in zip(self._hosts, taken, strict=True) if has]
        if _may_write(text, holders, self._request, findings):
            # In turn, since the hosts may share the folder.
            for node in range(self._nodes):
                mine = node == self._rendezvous.node
                self._share(
                    f"file{node}", [cluster_file.save(text, self._request.path, own.host)] if mine else []
                )

    def _share(self, topic: str, own: list[Finding]) -> None:
        """Send this node's findings to all, and add those of every node."""
        for of_node in self._rendezvous.exchange(topic, own, self._nodes):
            self._findings.add(*(Finding(*fields) for fields in of_node))

    def _check_versions(self) -> Finding:
        releases = {releases_in(machine.versions) for machine in self._machines}
        if len(releases) == 1:
            return Finding("ok", "versions", f"{self._machines[0].versions_in_words()}; the others match")
        listed = "; ".join(f"{machine.host} has {machine.versions_in_words()}" for machine in self._machines)
        return Finding("PROBLEM", "versions", f"{listed}. Install the same on all.")

    def _cluster(self) -> Cluster:
        """The cluster that the launcher has started, without its speeds and its network."""
        gpus = [machine.gpus for machine in self._machines]
        entries: dict[str, object] = {"nodes": self._nodes, "accelerator": "gpu" if all(gpus) else "cpu"}
        if placement.under_torchrun():
            devices = self._rendezvous.exchange("ranks", int(os.environ["LOCAL_WORLD_SIZE"]), self._nodes)
            entries["launcher"] = "torchrun"
        else:
            devices = gpus if all(gpus) else slurm_tasks()
            settings = {"partition": os.environ.get("SLURM_JOB_PARTITION"), "hosts": slurm.step_hosts()}
            entries |= {"launcher": "slurm", "slurm": settings}
        for host, has, wanted in zip(self._hosts, gpus, devices, strict=True):
            if all(gpus) and has < wanted:
                text = f"{host} has {has} GPUs for {wanted} ranks. Lower its --nproc-per-node."
                self._findings.add(Finding("PROBLEM", "devices", text))
            elif any(gpus) and not has:
                self._findings.add(
                    Finding("note", "devices", f"{host} has no GPU, so all hosts use their CPUs.")
                )
        return Cluster.checked({**entries, "devices_per_node": devices})

    def _check_reach(self, address: str) -> None:
        """Check that every host reaches every other on a port of the system's choice, as gloo needs."""
        with listen(address, [0]) as listener:
            ends = self._rendezvous.exchange("reach", listener.getsockname()[:2], self._nodes)
            if len({":" in place for place, _ in ends}) > 1:
                listed = ", ".join(
                    f"{host} {place}" for host, (place, _) in zip(self._hosts, ends, strict=True)
                )
                fix = "Set GLOO_SOCKET_IFNAME to interfaces whose first addresses are of one kind."
                self._findings.add(
                    Finding("PROBLEM", "interfaces", f"gloo cannot mix IPv4 and IPv6: {listed}. {fix}")
                )
                return
            failures = []
            for host, (place, port) in zip(self._hosts, ends, strict=True):
                try:
                    socket.create_connection((place, port), self._request.seconds / 6).close()
                except OSError as error:
                    text = (
                        f"{self._own.host} cannot reach {host} at {place}, port {port} ({error}). If that "
                        "is the wrong address, set GLOO_SOCKET_IFNAME there. If a firewall is between them, "
                        "open net.ipv4.ip_local_port_range, from which gloo and NCCL take their ports."
                    )
                    failures.append(Finding("PROBLEM", "reach", text))
                    break
            self._share("reached", failures)

    def _measure_links(self, address: str, interface: str) -> sites.Paths:
        """Measure from each node to the next and, if those paths differ, between all. One path at a time."""
        nodes = self._nodes
        ring = [(source, (source + 1) % nodes) for source in range(nodes) if nodes > 1]
        others = [pair for pair in permutations(range(nodes), 2) if pair not in ring]
        paths: sites.Paths = {}
        # Sooner than the others tire of waiting for this node's answer.
        seconds = self._request.seconds / 3
        with links.listen(address, seconds) as listener:
            port = listener.getsockname()[1]
            with closing(links.LossCounter(address, port)) as counter:
                ends = self._rendezvous.exchange("ends", [address, port, interface], nodes)
                for pair in ring + others:
                    if len(paths) == nodes and not self._needs_all_pairs(paths):
                        break
                    path = self._measure_path(*pair, ends, listener, counter)
                    if path is None:
                        break
                    paths[pair] = path
        return paths

    def _needs_all_pairs(self, ring: sites.Paths) -> bool:
        if sites.are_alike(ring):
            return False
        if self._nodes > _MOST_NODES_IN_PAIRS:
            text = (
                f"The links differ, but sites are found among {_MOST_NODES_IN_PAIRS} nodes at most. The file "
                "takes the worst link. Run the doctor on two hosts of each place, and copy its sites."
            )
            self._findings.add(Finding("note", "link", text))
        return self._nodes <= _MOST_NODES_IN_PAIRS

    def _measure_path(
        self, source: int, target: int, ends: list[Any], listener: socket.socket, counter: links.LossCounter
    ) -> sites.Measurement | None:
        """Measure one direction between two nodes, or return None after a problem. All nodes call this.

        ``ends`` holds each node's address, port and interface.
        """
        node = self._rendezvous.node
        address, port, _ = ends[target]
        topic = f"link{source}-{target}"
        own: float | str | None = None
        try:
            if node == source:
                own = links.send(address, port, self._request.seconds / 3)
            elif node == target:
                own = links.receive(listener)
        except OSError as error:
            own = describe(error)
        answers = self._rendezvous.exchange(topic, own, self._nodes)
        latency = answers[source]
        rate = answers[target]
        link = " to ".join(f"{self._hosts[end]} ({ends[end][2]}, {ends[end][0]})" for end in (source, target))
        if errors := [answer for answer in (latency, rate) if isinstance(answer, str)]:
            fix = f"Open port {port}, or set SYNCLAB_PORTS to a range that is open."
            self._findings.add(Finding("PROBLEM", "link", f"{link}: {errors[0]}. {fix}"))
            return None
        if node == source:
            counter.send(node, address, port, rate)
            # Until the last packets have arrived.
            time.sleep(2 * latency + 0.05)
        self._rendezvous.exchange(f"{topic}/sent", None, self._nodes)
        loss = self._rendezvous.exchange(f"{topic}/loss", counter.loss_from(source, rate), self._nodes)[
            target
        ]
        path = sites.Measurement(rate, latency, loss)
        self._findings.add(Finding("ok", "link", f"{link}: {path.in_words()}"))
        return path

    def _check_loss(self, paths: sites.Paths) -> list[Finding]:
        """A note if this node loses packets under Reno or CUBIC, which take every loss for a full link."""
        losses = [path.loss or 0.0 for (source, _), path in paths.items() if source == self._rendezvous.node]
        control = ""
        with suppress(OSError):
            control = _CONGESTION_CONTROL.read_text().strip()
        if control not in ("reno", "cubic") or max(losses, default=0.0) < _NOTABLE_LOSS:
            return []
        text = (
            f"{self._own.host} loses up to {max(losses):.1%} of its packets, and its TCP ({control}) "
            "slows down for each, so its links may be faster than measured. Run there: "
            "sudo sysctl net.ipv4.tcp_congestion_control=bbr"
        )
        return [Finding("note", "loss", text)]

    def _compare_with_file(self, paths: sites.Paths) -> None:
        """Compare the measured paths with node 0's cluster file, if it has one already."""
        path = self._request.path
        if self._rendezvous.node > 0 or not paths or not path.exists():
            return
        try:
            self._findings.add(*sites.compare(paths, cluster_file.read(path.stem), self._hosts))
        except UsageError as error:
            self._findings.add(Finding("note", "compared", str(error)))


def _speeds(cluster: Cluster, request: Request, findings: Findings) -> list[float]:
    """Try a collective and time the devices. Returns their speeds, or nothing after a problem."""
    backend = "NCCL" if cluster.accelerator == "gpu" else "gloo"
    hint = ". NCCL_DEBUG=INFO shows which interface it takes" if backend == "NCCL" else ""
    try:
        with within(request.seconds, f"trying an all-reduce with {backend}{hint}"):
            devices = try_devices(cluster)
    except RankFailure as failure:
        findings.add(Finding("PROBLEM", "collective", f"With {backend}, {failure}{hint}"))
        return []
    findings.add(Finding("ok", "collective", f"{len(cluster.workers)} ranks summed with {backend}"))
    findings.add(Finding("ok", "speeds", ", ".join(f"{name} {speed:g}" for name, speed, _ in devices)))
    for name, reason in dict.fromkeys((name, reason) for name, _, reason in devices if reason):
        findings.add(
            Finding("note", "triton", f"{name} gets PyTorch's slower forms of the kernels: {reason}")
        )
    return [speed for _, speed, _ in devices]


def _may_write(text: str, holders: list[str], request: Request, findings: Findings) -> bool:
    """Whether to write the file, which the hosts in ``holders`` have already. If not, show its text."""
    if holders and not request.force:
        advice = f"exists on {', '.join(holders)}, and is kept. Give another name, or add --force to put in"
        taken = request.path if request.path.exists() else f"The cluster {request.path.stem!r}"
        findings.add(Finding("PROBLEM", "file", f"{taken} {advice}:\n{text.strip()}"))
        return False
    return True
