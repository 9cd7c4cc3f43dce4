"""Runs a route's plans (``plans.py``) between nodes, with many chunks of a tensor in flight at once.

A tensor is cut into *chunks*, and each chunk goes through all stages of one plan. The plan cuts a chunk into
*atoms*, one for each node that owns a part of the sum. A route has one plan for each *lane*, usually a lane
for each port, and the chunks are dealt to the lanes in turn. Each chunk's progress is a generator, and
``Pipeline._run`` interleaves them so that the links are never idle.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate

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
"""The most message tags that a pipeline uses for one lane of up to four stages."""

Steps = Iterator[None]
"""A chunk's progress. It pauses after posting its receives, and after sending each stage."""


@dataclass(frozen=True)
class Receipt:
    """Stands in for the ``dist.Work`` of a receive that does not go straight through gloo."""

    wait: Callable[[], None]


Pending = dist.Work | Receipt
"""A send or receive that has been posted, and can be waited for."""
Post = Callable[..., dist.Work | None]
"""``dist.isend`` or ``dist.irecv``."""


class Slot:
    """The host memory and message tags of one chunk in flight. Later chunks reuse them."""

    def __init__(self, number: int) -> None:
        self.number = number
        self.buffers: dict[str, Tensor] = {}

    def take(self, purpose: str, count: int, dtype: torch.dtype, *, pinned: bool = False) -> Tensor:
        """A buffer of ``count`` elements, which reuses the memory last taken for the same ``purpose``."""
        nbytes = count * dtype.itemsize
        if purpose not in self.buffers or self.buffers[purpose].numel() < nbytes:
            self.buffers[purpose] = torch.empty(nbytes, dtype=torch.uint8, pin_memory=pinned)
        return self.buffers[purpose][:nbytes].view(dtype)

    def on_host(self, purpose: str, tensor: Tensor) -> Tensor:
        """The tensor itself if it is on the CPU, or else a pinned copy, since gloo sends only from there."""
        if tensor.device.type == "cpu":
            return tensor
        return self.take(purpose, tensor.numel(), tensor.dtype, pinned=True).copy_(tensor)


class Pipeline:
    """One node's end of sums and gathers by plan.

    One thread advances the chunks in an order that is the same on every node, so no wait can be circular.

    Args:
        node: This node's number in the plans.
        leaders: For each node, the rank that sends and receives for it.
        groups: The gloo group of each port.
        first_tag: The lowest message tag to use, so that several pipelines can share a group.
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
        """Replace ``flat`` with its sum over the nodes."""
        chunks = _chunks(lanes, flat.numel(), flat.nbytes / len(lanes[0].owners))
        self._run(lanes, chunks, lambda plan, slot, part: self._sum(plan, slot, flat[part]))

    def sum_encoded(self, lanes: list[Plan], flat: Tensor, residual: Tensor, encoding: Encoding) -> None:
        """Sum in encoded form. See ``Route.sum_encoded``."""
        atom_bytes = encoding.encoded_bytes(flat.numel()) / len(lanes[0].owners)

        def steps(plan: Plan, slot: Slot, part: slice) -> Steps:
            return self._sum_encoded(plan, slot, flat[part], residual[part], encoding)

        self._run(lanes, _chunks(lanes, flat.numel(), atom_bytes, encoding.block), steps)

    def all_gather(self, lanes: list[Plan], rows: Tensor) -> None:
        """Fill in the other nodes' rows. ``rows`` has one for each of the plans' owners, in node order."""
        chunks = _chunks(lanes, rows.shape[1], rows[0].nbytes)
        self._run(lanes, chunks, lambda plan, slot, part: self._gather(plan, slot, rows[:, part]))

    def _run(
        self, lanes: list[Plan], chunks: list[slice], start: Callable[[Plan, Slot, slice], Steps]
    ) -> None:
        """Advance all chunks to their end, in staggered turns. ``start`` makes a chunk's generator."""
        stages = len(lanes[0].reduce) + len(lanes[0].gather)
        # A stage is awaited this many turns after it was sent, so the link has work in the meantime.
        lag = max(1, math.ceil(STAGES_IN_FLIGHT / stages))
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
        """One chunk's encoded sum. Values are coded on their device, so only encoded bytes reach the host."""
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
        add: Callable[[range, Tensor], object] | None,
    ) -> Steps:
        """Take one chunk through all stages of ``plan``.

        gloo sends nothing until the receiver has asked, so all receives are posted first. Gathered atoms land
        where this node's share was sent from, which is safe: they cannot arrive before that share has left.

        Args:
            plan: This node's part in the exchange.
            slot: The chunk's buffers and tags.
            span: Returns the part of the host buffer in which these atoms travel.
            ready: Puts this node's values of these atoms into their span, and returns it.
            add: Adds a peer's values of these atoms to this node's. None for a plan that only gathers.
        """
        summands = [span(atoms) for stage in plan.reduce for _, atoms in stage.receives]
        counts = [summand.numel() for summand in summands]
        inboxes = iter(slot.take("inbox", sum(counts), summands[0].dtype).split(counts) if summands else ())
        stages = [*plan.reduce, *plan.gather]
        reduce_stages = len(plan.reduce)
        awaited = []
        for number, stage in enumerate(stages):
            buffers = [
                next(inboxes) if number < reduce_stages else span(atoms) for _, atoms in stage.receives
            ]
            tag = self._first_tag + slot.number * len(stages) + number
            peers = (peer for peer, _ in stage.receives)
            works = [
                self._post(dist.irecv, stage, peer, buffer, tag)
                for peer, buffer in zip(peers, buffers, strict=True)
            ]
            awaited.append((tag, buffers, works))

        yield
        sent = []
        for number, (stage, (tag, buffers, works)) in enumerate(zip(stages, awaited, strict=True)):
            if number == reduce_stages and self._node in plan.owners:
                own = plan.owners.index(self._node)
                ready(range(own, own + 1))
            source = ready if number < reduce_stages else span
            sent += [self._post(dist.isend, stage, peer, source(atoms), tag) for peer, atoms in stage.sends]
            yield
            for (_, atoms), buffer, work in zip(stage.receives, buffers, works, strict=True):
                if work is not None:
                    work.wait()
                    if add is not None and number < reduce_stages:
                        add(atoms, buffer)
        for work in filter(None, sent):
            work.wait()

    def _post(self, call: Post, stage: Stage, peer: int, tensor: Tensor, tag: int) -> Pending | None:
        """Start one send or receive, unless the tensor is empty. Subclasses change the transport here."""
        if not tensor.numel():
            return None
        return call(tensor, self._leaders[peer], self._groups[stage.port], tag)


def _spans(buffer: Tensor, edges: list[int]) -> Callable[[range], Tensor]:
    """A function from a range of atoms to their part of ``buffer``, given the atoms' boundaries."""
    return lambda atoms: buffer[edges[atoms.start] : edges[atoms.stop]]


def _chunks(lanes: list[Plan], count: int, atom_bytes_if_uncut: float, block: int = 1) -> list[slice]:
    """Cut ``count`` elements into equally many chunks for each lane, so that atoms have a good size."""
    in_each_lane = atom_bytes_if_uncut / len(lanes)
    smallest = SMALLEST_SERVER_ATOM_BYTES if len(lanes[0].owners) == 1 else SMALLEST_ATOM_BYTES
    atom_bytes = min(max(in_each_lane / CHUNKS_WANTED, smallest), LARGEST_ATOM_BYTES)
    return cut(count, len(lanes) * max(1, round(in_each_lane / atom_bytes)), block)
