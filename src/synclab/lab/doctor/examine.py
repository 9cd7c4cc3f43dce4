"""The doctor's rounds: of this machine alone, or of all the hosts that a launcher has started it on."""

import os
import socket
from dataclasses import dataclass
from pathlib import Path

import torch.distributed as dist

from synclab.integrations.lightning.launching import slurm_tasks
from synclab.lab.cluster import placement, slurm
from synclab.lab.cluster.children import RankFailure
from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.host import automatic_cpu_workers
from synclab.lab.cluster.meeting import Meeting, hosting, releases_in
from synclab.lab.doctor import cluster_file, links
from synclab.lab.doctor.devices import try_devices
from synclab.lab.doctor.findings import Finding, Findings, within
from synclab.lab.doctor.machine import Machine, check_data, check_disks, check_emulation
from synclab.lab.errors import UsageError, describe
from synclab.lab.units import format_bandwidth, format_duration
from synclab.net.address import listen


@dataclass(frozen=True)
class Request:
    name: str | None
    force: bool
    seconds: float
    """How long any one check may take."""

    @property
    def path(self) -> Path:
        return Path("conf", "cluster", f"{self.name or 'measured'}.yaml")


def examine_machine(request: Request) -> int:
    findings = Findings()
    with within(request.seconds, "checking this machine"):
        machine = Machine.here()
        findings.add(Finding("ok", "versions", machine.versions_in_words()), *machine.check_versions())
        findings.add(machine.check_devices(), *machine.check_ports("127.0.0.1"))
        findings.add(
            *machine.check_variables(has_peers=False), check_emulation(), *check_data(), *check_disks()
        )
    if machine.gpus or request.name:
        devices, accelerator = (machine.gpus, "gpu") if machine.gpus else (automatic_cpu_workers(), "cpu")
        cluster = Cluster.checked(
            {"launcher": "local", "nodes": 1, "devices_per_node": devices, "accelerator": accelerator}
        )
        speeds = _speeds(cluster, request, findings)
        if request.name and speeds:
            text = cluster_file.describe(cluster, speeds, [], [machine.host])
            if _may_write(text, [machine.host] * request.path.exists(), request, findings):
                findings.add(cluster_file.save(text, request.path, machine.host))
    return int(findings.problems > 0)


def examine_cluster(request: Request) -> int:
    """On each node's first process. Node 0 prints, and all end with the same status."""
    if placement.under_torchrun():
        nodes = int(os.environ["GROUP_WORLD_SIZE"])
    else:
        slurm.placement().export()
        nodes = int(os.environ["SLURM_STEP_NUM_NODES"])
    try:
        with hosting():
            meeting = Meeting("doctor", request.seconds)
            findings = Findings(shown=meeting.node == 0)
            _Round(meeting, nodes, request, findings).make()
            # The store must outlast every node's use of it.
            meeting.post(f"left{meeting.node}")
            for node in range(nodes if meeting.node == 0 else 0):
                meeting.read(f"left{node}")
    except dist.DistError as error:
        raise UsageError(f"The hosts lost touch with each other: {describe(error)}") from None
    return int(findings.problems > 0)


class _Round:
    def __init__(self, meeting: Meeting, nodes: int, request: Request, findings: Findings) -> None:
        self._meeting, self._nodes, self._request, self._findings = meeting, nodes, request, findings
        with within(request.seconds, "checking this machine"):
            self._own = Machine.here()
        told = meeting.exchange("machine", self._own.model_dump(), nodes)
        self._machines = [Machine.model_validate(each) for each in told]
        self._hosts = [machine.host for machine in self._machines]

    def make(self) -> None:
        own, findings = self._own, self._findings
        routed = self._meeting.address(self._nodes)
        address = own.gloo_address(routed)
        cluster = self._cluster()
        findings.add(self._check_versions())
        checks = [
            *own.check_versions(),
            own.check_devices(),
            *own.check_cpus(cluster.devices[self._meeting.node]),
        ]
        checks += [*own.check_variables(has_peers=self._nodes > 1), *own.check_ports(address)]
        checks += own.check_address(routed) if self._nodes > 1 else []
        checks += [
            each._replace(text=f"On {own.host}, {each.text}") for each in check_disks() if each.level != "ok"
        ]
        self._share("checks", checks)
        if findings.problems:
            return
        self._check_reach(address)
        if findings.problems:
            return
        measured = self._measure_links(address, own.interface_of(address))
        if findings.problems:
            return
        speeds = self._meeting.exchange("speeds", _speeds(cluster, self._request, findings), self._nodes)[0]
        if not speeds:
            findings.problems += 1
            return
        text = cluster_file.describe(cluster, speeds, measured, self._hosts)
        taken = self._meeting.exchange("taken", self._request.path.exists(), self._nodes)
        holders = [host for host, has in zip(self._hosts, taken, strict=True) if has]
        if _may_write(text, holders, self._request, findings):
            # In turn, since the hosts may share the folder.
            for node in range(self._nodes):
                mine = node == self._meeting.node
                self._share(
                    f"file{node}", [cluster_file.save(text, self._request.path, own.host)] if mine else []
                )

    def _share(self, topic: str, own: list[Finding]) -> None:
        for of_node in self._meeting.exchange(topic, own, self._nodes):
            self._findings.add(*(Finding(*each) for each in of_node))

    def _check_versions(self) -> Finding:
        releases = {releases_in(machine.versions) for machine in self._machines}
        if len(releases) == 1:
            return Finding("ok", "versions", f"{self._machines[0].versions_in_words()}; the others match")
        each = "; ".join(f"{machine.host} has {machine.versions_in_words()}" for machine in self._machines)
        return Finding("PROBLEM", "versions", f"{each}. Install the same on all.")

    def _cluster(self) -> Cluster:
        gpus = [machine.gpus for machine in self._machines]
        entries: dict[str, object] = {"nodes": self._nodes, "accelerator": "gpu" if all(gpus) else "cpu"}
        if placement.under_torchrun():
            devices = self._meeting.exchange("ranks", int(os.environ["LOCAL_WORLD_SIZE"]), self._nodes)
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
        """As gloo needs it: from every host to every other, on a port that the system chooses."""
        with listen(address, [0]) as listener:
            ends = self._meeting.exchange("reach", listener.getsockname()[:2], self._nodes)
            if len({":" in place for place, _ in ends}) > 1:
                each = ", ".join(
                    f"{host} {place}" for host, (place, _) in zip(self._hosts, ends, strict=True)
                )
                fix = "Set GLOO_SOCKET_IFNAME to interfaces whose first addresses are of one kind."
                self._findings.add(
                    Finding("PROBLEM", "interfaces", f"gloo cannot mix IPv4 and IPv6: {each}. {fix}")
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

    def _measure_links(self, address: str, interface: str) -> list[tuple[float, float]]:
        """One link at a time, so that none disturbs another."""
        node, nodes, measured = self._meeting.node, self._nodes, []
        # Sooner than the others tire of waiting for this node's answer.
        seconds = self._request.seconds / 3
        with links.listen(address, seconds) as listener:
            ends = self._meeting.exchange("ends", [address, listener.getsockname()[1], interface], nodes)
            for source in range(nodes if nodes > 1 else 0):
                target = (source + 1) % nodes
                own: float | str | None = None
                try:
                    if node == source:
                        own = links.send(ends[target][0], ends[target][1], seconds)
                    elif node == target:
                        own = links.receive(listener)
                except OSError as error:
                    own = describe(error)
                answers = self._meeting.exchange(f"link{source}", own, nodes)
                latency, bandwidth = answers[source], answers[target]
                link = " to ".join(f"{self._hosts[n]} ({ends[n][2]}, {ends[n][0]})" for n in (source, target))
                if errors := [answer for answer in (latency, bandwidth) if isinstance(answer, str)]:
                    fix = f"Open port {ends[target][1]}, or set SYNCLAB_PORTS to a range that is open."
                    self._findings.add(Finding("PROBLEM", "link", f"{link}: {errors[0]}. {fix}"))
                    break
                rate, delay = map(cluster_file.rounded, (bandwidth, latency))
                text = f"{link}: {format_bandwidth(rate)}, {format_duration(delay)} one way"
                self._findings.add(Finding("ok", "link", text))
                measured.append((bandwidth, latency))
        return measured


def _speeds(cluster: Cluster, request: Request, findings: Findings) -> list[float]:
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
    for name, obstacle in dict.fromkeys((name, obstacle) for name, _, obstacle in devices if obstacle):
        findings.add(
            Finding("note", "triton", f"{name} gets PyTorch's slower forms of the kernels: {obstacle}")
        )
    return [speed for _, speed, _ in devices]


def _may_write(text: str, holders: list[str], request: Request, findings: Findings) -> bool:
    if holders and not request.force:
        advice = f"exists on {', '.join(holders)}, and is kept. Give another name, or add --force to put in"
        findings.add(Finding("PROBLEM", "file", f"{request.path} {advice}:\n{text.strip()}"))
        return False
    return True
