"""The memory that a training needs, and the room that the nodes have."""

from dataclasses import dataclass

from synclab.core.spec import Spec
from synclab.lab.errors import UsageError
from synclab.lab.planning.question import Flags, Workload
from synclab.lab.planning.sizes import STATE_COPIES, VALUE_BYTES
from synclab.lab.units import format_bytes
from synclab.planner.memory import Room, peak_memory
from synclab.planner.setting import Setting


@dataclass(frozen=True)
class Needs:
    """Works out a workload's memory at the precision and with the optimiser that the flags name."""

    workload: Workload
    flags: Flags

    @property
    def value_bytes(self) -> int:
        return VALUE_BYTES[self.flags.precision]

    @property
    def bytes_alone(self) -> float:
        """The bytes without any synchronisation: weights, gradient, optimiser state and frozen weights."""
        copies, fixed_bytes = STATE_COPIES[self.flags.optimizer]
        per_weight = (2 + copies) * self.value_bytes + fixed_bytes
        return per_weight * self.workload.layout.count + self.workload.frozen_bytes

    @property
    def alone_in_words(self) -> str:
        frozen = self.workload.frozen_bytes
        of_which = f", of which {format_bytes(frozen)} are frozen and never travel" if frozen else ""
        return (
            f"Without activations, one device alone holds {format_bytes(self.bytes_alone)} with "
            f"{self.flags.precision} weights and {self.flags.optimizer}{of_which}."
        )

    def rooms(self, devices: tuple[int, ...], *, on_gpus: bool) -> tuple[Room, ...]:
        """The memory left for an algorithm on each node's devices, in fp32 copies of the model."""
        if self.flags.host_memory and not on_gpus:
            raise UsageError("--host-memory is for nodes with GPUs. Give a CPU's as --memory.")
        copy_bytes = 4 * self.workload.layout.count
        on_devices = _for_each_node("--memory", self.flags.memory, len(devices))
        on_hosts = _for_each_node("--host-memory", self.flags.host_memory, len(devices))
        return tuple(
            Room((own - self.bytes_alone) / copy_bytes, host / count / copy_bytes if on_gpus else None)
            for own, host, count in zip(on_devices, on_hosts, devices, strict=True)
        )

    def in_words(self, label: str, method: Spec, setting: Setting) -> str:
        """A sentence on the memory that a method needs, on the node that keeps most on its devices."""
        ways = (room.placed(method, setting.workers, setting.job_facts) for room in setting.rooms)
        needs = (peak_memory(way or method, setting.workers, setting.job_facts) for way in ways)
        memory = max(needs, key=lambda need: need.device)
        copy_bytes = 4 * self.workload.layout.count
        own = memory.device if setting.on_gpus else memory.total
        on_device = format_bytes(self.bytes_alone + own * copy_bytes)
        text = f"{label} needs {on_device} on each device beside the activations"
        if setting.on_gpus and memory.host:
            return f"{text}, and {format_bytes(memory.host * copy_bytes)} of host memory for each."
        return f"{text}."


def _for_each_node(flag: str, sizes: tuple[float, ...], nodes: int) -> tuple[float, ...]:
    if len(sizes) not in (0, 1, nodes):
        raise UsageError(f"{flag} has {len(sizes)} sizes for {nodes} nodes. Give one, or one for each.")
    if not sizes:
        return (float("inf"),) * nodes
    return sizes if len(sizes) == nodes else sizes * nodes
