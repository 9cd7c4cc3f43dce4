"""The default route, which uses the backend's own collectives: NCCL on GPUs, gloo on CPUs."""

import copy

import torch
import torch.distributed as dist
from torch import Tensor

from synclab._groups import is_nccl, own_group, release
from synclab.routes.base import Carrier, Cost, Encoding, Place, Route, cut, even_cost

CHANNELS = 16
"""How many encoded sums may be in flight at once on CPUs. See ``Route.channels``."""


class Native(Route, name="native"):
    """The collectives of NCCL or gloo, as under stock DDP. Named ``"native"``; suits fast networks.

    For N nodes, S bytes and links of rate B, a sum takes at least 2(N−1)/N · S/B. The backend chooses the
    path, and so the number of hops.
    """

    takes_teams = True

    def __init__(self) -> None:
        self._group: dist.ProcessGroup | None = None
        self._queues = False
        """Whether calls only queue work on a CUDA stream, as NCCL's do."""
        self._channel = 0
        self._carrier: Carrier | None = None

    def connect(self, place: Place) -> None:
        self._carrier = place.carrier
        if place.carrier is not None:
            self._queues = False
            return
        teams = place.teams or [list(range(dist.get_world_size()))]
        self.workers = len(teams[0])
        self._queues = place.backend is None and is_nccl()
        # NCCL runs one group's collectives in the order of their calls, and two groups' can deadlock. So the
        # route shares the group of DDP, SyncBatchNorm and the user's own calls.
        if not (self._queues and place.in_order) or place.teams is not None:
            self._group = own_group(teams, timeout=place.timeout, backend=place.backend)

    def close(self) -> None:
        release(self._group)
        self._group = None
        self._carrier = None

    @property
    def blocks_host(self) -> bool:
        return not self._queues

    def sum(self, flat: Tensor) -> None:
        if self._carrier is not None:
            self._carrier.sum(self, flat)
            return
        whole = flat.contiguous()
        dist.all_reduce(whole, group=self._group)
        if whole is not flat:
            flat.copy_(whole)

    def start_sum(self, flat: Tensor) -> torch.futures.Future[Tensor]:
        """Start a ``sum`` on the backend's own threads or stream, and return its future."""
        work = dist.all_reduce(flat, group=self._group, async_op=True)
        summed: torch.futures.Future[Tensor] = work.get_future().then(lambda done: done.value()[0])
        return summed

    def channels(self, device: torch.device) -> list[Route]:
        if not self._sends_messages(device):
            return [self]
        channels = [copy.copy(self) for _ in range(CHANNELS)]
        for number, channel in enumerate(channels):
            channel._channel = number
        return list(channels)

    def sum_encoded(self, flat: Tensor, residual: Tensor, encoding: Encoding) -> None:
        """A reduce-scatter and an all-gather of encoded pieces, in which rank r sums piece r."""
        if self._carrier is not None:
            self._carrier.sum_encoded(self, flat, residual, encoding)
            return
        rank = dist.get_rank(self._group)
        pieces = cut(flat.numel(), self.workers, encoding.block)
        sizes = [encoding.encoded_bytes(piece.stop - piece.start) for piece in pieces]
        # Rows are padded to one size, because not every backend has collectives for unequal sizes.
        outbox, parts, sums = flat.new_zeros((3, self.workers, max(sizes)), dtype=torch.uint8)
        peers = [peer for peer in range(self.workers) if peer != rank]
        point_to_point = self._sends_messages(flat.device) and flat.numel() > 0
        if point_to_point:
            # gloo sends only once it has heard that the receiver is ready, so that notice goes first.
            awaited_parts = self._receive(parts, peers, phase=0)
            awaited_sums = self._receive(sums, peers, phase=1)
        for peer in peers:
            encoding.encode(flat[pieces[peer]], outbox[peer, : sizes[peer]], residual[pieces[peer]])
        if point_to_point:
            _wait_for(self._send(outbox, peers, phase=0) + awaited_parts)
        else:
            dist.all_to_all_single(parts, outbox, group=self._group)
        own = flat[pieces[rank]]
        for peer in peers:
            encoding.decode(parts[peer, : sizes[rank]], own, add=True)
        encoding.encode(own, outbox[rank, : sizes[rank]], residual[pieces[rank]])
        if point_to_point:
            sums[rank] = outbox[rank]
            _wait_for(self._send(outbox[rank].expand_as(sums), peers, phase=1) + awaited_sums)
        else:
            self.all_gather(outbox[rank], sums)
        for owner, piece in enumerate(pieces):
            encoding.decode(sums[owner, : sizes[owner]], flat[piece])

    def _sends_messages(self, device: torch.device) -> bool:
        """Whether an encoded sum uses point-to-point messages: one hop, where gloo's ring takes many."""
        return device.type == "cpu" and not self._queues

    def _receive(self, rows: Tensor, peers: list[int], phase: int) -> list[dist.Work | None]:
        tag = 1 + 2 * self._channel + phase
        return [dist.irecv(rows[peer], group=self._group, group_src=peer, tag=tag) for peer in peers]

    def _send(self, rows: Tensor, peers: list[int], phase: int) -> list[dist.Work | None]:
        tag = 1 + 2 * self._channel + phase
        return [dist.isend(rows[peer], group=self._group, group_dst=peer, tag=tag) for peer in peers]

    def all_gather(self, flat: Tensor, gathered: Tensor) -> None:
        if self._carrier is not None:
            self._carrier.all_gather(self, flat, gathered)
            return
        dist.all_gather(list(gathered), flat.contiguous(), group=self._group)

    def sum_cost(self, nbytes: int, workers: int) -> Cost:
        return even_cost(2 * nbytes / workers, workers, 2 * (workers - 1))

    def gather_cost(self, nbytes: int, workers: int) -> Cost:
        return even_cost(nbytes, workers, workers - 1)


def _wait_for(works: list[dist.Work | None]) -> None:
    for work in filter(None, works):
        work.wait()
