"""Carries out plans between nodes: many chunks at once, each at another stage, through reused buffers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from synclab.routes.base import Encoding, cut
from synclab.routes.plans import Plan, Stage

# An atom is the smallest message. Small ones fill a pipeline soon; large ones cost less CPU and headers.
SMALLEST_ATOM_BYTES = 64 * 1024
LARGEST_ATOM_BYTES = 1024 * 1024
# With one server, the first chunks only go up and the last only come down, so they must be smaller.
SMALLEST_SERVER_ATOM_BYTES = 16 * 1024
CHUNKS_WANTED = 192
STAGES_IN_FLIGHT = 6
TAGS = 64
"""The most that a pipeline uses for one lane of up to four stages."""

Steps = Iterator[None]
"""A chunk's progress. It pauses after posting its receives, and after sending each stage."""


@dataclass(frozen=True)
class Receipt:
    """Stands in for the work of a receive."""

    wait: Callable[[], None]


class Slot:
    """The host memory and message tags of one chunk in flight. Later chunks reuse them."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.buffers: dict[str, Tensor] = {}

    def take(self, purpose: str, count: int, dtype: torch.dtype, *, pinned: bool = False) -> Tensor:
        nbytes = count * dtype.itemsize
        if purpose not in self.buffers or self.buffers[purpose].numel() < nbytes:
            self.buffers[purpose] = torch.empty(nbytes, dtype=torch.uint8, pin_memory=pinned)
        return self.buffers[purpose][:nbytes].view(dtype)

    def on_host(self, purpose: str, tensor: Tensor) -> Tensor:
        """gloo sends from host memory only."""
        if tensor.device.type == "cpu":
            return tensor
        return self.take(purpose, tensor.numel(), tensor.dtype, pinned=True).copy_(tensor)


class Pipeline:
    """Chunks take turns among the lanes, so that all lanes are in flight together, each on its own plan.

    One thread drives them in an order that is the same on every node, so no wait can be circular.
    """

    def __init__(
        self, node: int, leaders: list[int], groups: list[dist.ProcessGroup], first_tag: int = 0
    ) -> None:
        self._node = node
        self._leaders = leaders
        self._groups = groups
        self._first_tag = first_tag
        self._slots: dict[int, Slot] = {}

    def sum(self, lanes: list[Plan], flat: Tensor) -> None:
        chunks = _chunks(lanes, flat.numel(), flat.nbytes / len(lanes[0].owners))
        self._run(lanes, chunks, lambda plan, slot, part: self._sum(plan, slot, flat[part]))

    def sum_encoded(self, lanes: list[Plan], flat: Tensor, residual: Tensor, encoding: Encoding) -> None:
        atom_bytes = encoding.encoded_bytes(flat.numel()) / len(lanes[0].owners)

        def steps(plan: Plan, slot: Slot, part: slice) -> Steps:
            return self._sum_encoded(plan, slot, flat[part], residual[part], encoding)

        self._run(lanes, _chunks(lanes, flat.numel(), atom_bytes, encoding.block), steps)

    def all_gather(self, lanes: list[Plan], rows: Tensor) -> None:
        """Fill in the other nodes' rows. There is one for each of the plans' owners, by their numbers."""
        chunks = _chunks(lanes, rows.shape[1], rows[0].nbytes)
        self._run(lanes, chunks, lambda plan, slot, part: self._gather(plan, slot, rows[:, part]))

    def _run(
        self, lanes: list[Plan], chunks: list[slice], start: Callable[[Plan, Slot, slice], Steps]
    ) -> None:
        stages = len(lanes[0].reduce) + len(lanes[0].gather)
        # A stage is awaited this many turns after it was sent, so the link has work in the meantime.
        lag = max(1, -(-STAGES_IN_FLIGHT // stages))
        # A chunk's first turn only posts its receives, so that peers know of them before they have to send.
        stages += 1
        slots = (lag * stages + 1) * len(lanes)
        turns = sorted(
            (index // len(lanes) + lag * stage, index)
            for index, part in enumerate(chunks)
            if part.stop > part.start
            for stage in range(stages + 1)
        )
        running: dict[int, Steps] = {}
        for _, index in turns:
            if index not in running:
                slot = self._slots.setdefault(index % slots, Slot(index % slots))
                running[index] = start(lanes[index % len(lanes)], slot, chunks[index])
            next(running[index], None)

    def _sum(self, plan: Plan, slot: Slot, chunk: Tensor) -> Steps:
        values = slot.on_host("values", chunk)
        edges = [0, *(piece.stop for piece in cut(values.numel(), len(plan.owners)))]
        span = _spans(values, edges)
        yield from self._exchange(plan, slot, span, span, lambda atoms, part: span(atoms).add_(part))
        if values is not chunk:
            chunk.copy_(values)

    def _sum_encoded(
        self, plan: Plan, slot: Slot, values: Tensor, residual: Tensor, encoding: Encoding
    ) -> Steps:
        """Values are coded on their own device, so only encoded bytes cross to the host and back."""
        pieces = cut(values.numel(), len(plan.owners), encoding.block)
        edges = [0, *accumulate(encoding.encoded_bytes(piece.stop - piece.start) for piece in pieces)]
        span = _spans(slot.take("encoded", edges[-1], torch.uint8, pinned=values.is_cuda), edges)

        def encoded(atoms: range) -> Tensor:
            for atom in atoms:
                outbox = span(range(atom, atom + 1))
                payload = outbox if values.is_cpu else torch.empty_like(outbox, device=values.device)
                encoding.encode(values[pieces[atom]], payload, residual[pieces[atom]])
                if payload is not outbox:
                    outbox.copy_(payload)
            return span(atoms)

        def decode(atoms: range, payload: Tensor, add: bool = True) -> None:
            parts = payload.to(values.device).split([edges[atom + 1] - edges[atom] for atom in atoms])
            for atom, part in zip(atoms, parts, strict=True):
                encoding.decode(part, values[pieces[atom]], add=add)

        yield from self._exchange(plan, slot, span, encoded, decode)
        # The owner too adopts the decoded bytes, so all nodes match.
        decode(range(len(pieces)), span(range(len(pieces))), add=False)

    def _gather(self, plan: Plan, slot: Slot, rows: Tensor) -> Steps:
        nodes, width = rows.shape
        atoms = slot.take("rows", nodes * width, rows.dtype, pinned=rows.is_cuda)
        span = _spans(atoms, [atom * width for atom in range(nodes + 1)])
        row_of = dict(zip(sorted(plan.owners), rows, strict=True))
        yield from self._exchange(plan, slot, span, lambda own: span(own).copy_(row_of[self._node]), None)
        for owner, row in zip(plan.owners, atoms.view(nodes, width), strict=True):
            row_of[owner].copy_(row)

    def _exchange(
        self,
        plan: Plan,
        slot: Slot,
        span: Callable[[range], Tensor],
        ready: Callable[[range], Tensor],
        add: Callable[[range, Tensor], Any] | None,
    ) -> Steps:
        """``span`` is where atoms lie to travel; ``ready`` puts this node's there; ``add`` takes a peer's.

        gloo sends nothing until the receiver has asked, so all receives are posted first. Gathered atoms
        land where this node's share was sent from: they cannot arrive before that share has left.
        """
        summands = [span(atoms) for stage in plan.reduce for _, atoms in stage.receives]
        counts = [summand.numel() for summand in summands]
        inboxes = iter(slot.take("inbox", sum(counts), summands[0].dtype).split(counts) if summands else ())
        stages = [*plan.reduce, *plan.gather]
        reducing = len(plan.reduce)
        awaited = []
        for number, stage in enumerate(stages):
            places = [next(inboxes) if number < reducing else span(atoms) for _, atoms in stage.receives]
            tag = self._first_tag + slot.number * len(stages) + number
            peers = (peer for peer, _ in stage.receives)
            works = [self._post(dist.irecv, stage, *each, tag) for each in zip(peers, places, strict=True)]
            awaited.append((tag, places, works))

        yield
        sent = []
        for number, (stage, (tag, places, works)) in enumerate(zip(stages, awaited, strict=True)):
            if number == reducing and self._node in plan.owners:
                own = plan.owners.index(self._node)
                ready(range(own, own + 1))
            source = ready if number < reducing else span
            sent += [self._post(dist.isend, stage, peer, source(atoms), tag) for peer, atoms in stage.sends]
            yield
            for (_, atoms), place, work in zip(stage.receives, places, works, strict=True):
                if work is not None:
                    work.wait()
                    if add is not None and number < reducing:
                        add(atoms, place)
        for work in filter(None, sent):
            work.wait()

    def _post(self, call: Callable[..., Any], stage: Stage, peer: int, tensor: Tensor, tag: int) -> Any:
        return call(tensor, self._leaders[peer], self._groups[stage.port], tag) if tensor.numel() else None


def _spans(buffer: Tensor, edges: list[int]) -> Callable[[range], Tensor]:
    return lambda atoms: buffer[edges[atoms.start] : edges[atoms.stop]]


def _chunks(lanes: list[Plan], count: int, atom_bytes_if_uncut: float, block: int = 1) -> list[slice]:
    in_each_lane = atom_bytes_if_uncut / len(lanes)
    smallest = SMALLEST_SERVER_ATOM_BYTES if len(lanes[0].owners) == 1 else SMALLEST_ATOM_BYTES
    atom_bytes = min(max(in_each_lane / CHUNKS_WANTED, smallest), LARGEST_ATOM_BYTES)
    return cut(count, len(lanes) * max(1, round(in_each_lane / atom_bytes)), block)
