"""The replica group of all ranks of ``torch.distributed``'s default process group."""

import os
import re
import socket
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from synclab._background import Background
from synclab._groups import abort_all_groups, abort_own_groups, is_nccl, is_stuck, joined_group, release
from synclab._mailbox import SMALL_BYTES, Mailbox, Tag, can_send_directly, default_mailbox
from synclab._piggyback import Piggyback
from synclab._tensors import as_bytes
from synclab._upstream import collectives_issued, timeout_of_default_group
from synclab._versions import warn_if_torch_is_untested
from synclab.balance.ledger import Gather
from synclab.balance.solver import Floats
from synclab.faults import star
from synclab.faults.halt import Halt, RankLost
from synclab.faults.monitor import Monitor
from synclab.groups import preflight
from synclab.groups.base import OfferServices, ReplicaGroup, mean_dtype
from synclab.groups.nodes import Nodes
from synclab.net import address
from synclab.routes.base import Place, Route
from synclab.routes.two_level import TwoLevel
from synclab.server.link import CHANNELS, Link
from synclab.server.meetings import EVERYONE, meet
from synclab.server.members import Members
from synclab.server.node import InteractionNode

_LEFT_TO_THE_MONITOR = timedelta(days=7)
_LOST_PEER = re.compile(r"Connection (closed|reset)|Broken pipe|gloo|NCCL|The interaction node")
_VERDICT_SECONDS = 2.0


class FixedGroup(ReplicaGroup):
    """While it has an interaction node, its collectives pass through that, and so outlive any worker."""

    def __init__(self, device: torch.device, node: int, main_address: str, timeout: timedelta) -> None:
        super().__init__(dist.get_rank(), dist.get_world_size(), node, device)
        warn_if_torch_is_untested()
        self._main_address = main_address
        self._timeout = timeout
        self.limit = timeout
        self._server: InteractionNode | None = None
        self._routes: dict[int, Route] = {}
        """Those in use, under the identity of the one that was given."""
        self._on_host: dist.ProcessGroup | None = None
        self._numbers: Mailbox | None = None
        """For gathers in the background, once there has been one."""
        self._on_nccl = is_nccl()
        if self._on_nccl:
            self.progress.collectives = collectives_issued
        # Checkpoints and speeds travel on gloo, which would go by the host's name: often loopback.
        name = self._on_nccl and address.interface_to_peers(node, main_address, self.gather)
        if name:
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)

    @property
    def mailbox(self) -> Mailbox | None:
        return default_mailbox(Tag.VALUES) if dist.is_initialized() else None

    def arrange(self, meshes: set[tuple[int, ...]], gather: Gather) -> None:
        places = gather((self.node, meshes))
        self._node_of_each_rank = [node for node, _ in places]
        numbers = sorted(set(self._node_of_each_rank))
        members = [[rank for rank, (node, _) in enumerate(places) if node == number] for number in numbers]
        self.sharded = any(each for _, each in places)
        in_nodes = all(places[rank][1] == {tuple(node)} for node in members for rank in node)
        if self.sharded and not (in_nodes and len(set(map(len, members))) == 1):
            raise ValueError(
                f"The nodes have the ranks {members}, and rank 0 shards over {sorted(places[0][1])}. "
                "Shard over each node's own devices, as many on all: fully_shard(layer, mesh=mesh['device']) "
                "with mesh = init_device_mesh(kind, (nodes, devices), mesh_dim_names=('node', 'device'))."
            )
        # On one node, its devices are the replicas.
        if self.sharded or 1 < len(members) < self.size:
            self.nodes = Nodes(members, self.limit)
            star.keep_all_alive()

    def start(
        self, settings: preflight.Facts, patience: float | None, kill_launched: Callable[[], None]
    ) -> None:
        """Compare the ranks' settings. Then, until ``close``, a lost rank stops the others, which name it."""
        advice = "Start every rank with the same script and arguments."
        gather = Piggyback(self.gather_requiring_equal("settings", settings, advice), self._timeout)
        try:
            peers = self._connect_to_rank_zero(gather)
        except ConnectionError as error:
            if self.rank == 0:
                warnings.warn(f"Lost ranks and SIGTERM will not be handled. {error}", stacklevel=2)
            return
        timeout = gather.extras[0]
        halt = Halt(kill_launched)
        own_addresses = [connection.getsockname()[0] for connection in peers.values()]
        self.own_address = next(iter(own_addresses), None)
        self.monitor = Monitor(self.rank, peers, self.progress, halt, timeout.total_seconds(), patience)
        self.monitor.on_note = self._hear_note
        if peers and patience is None:
            # A group cannot tell slow from lost. But NCCL may hang where the heartbeats show nothing.
            self._set_limit(2 * timeout if self._on_nccl else max(2 * timeout, _LEFT_TO_THE_MONITOR))

    def send_note(self, job_rank: int, note: Any) -> None:
        if (monitor := self.monitor) is not None:
            monitor.send_note(job_rank, note)

    def explain(self, error: BaseException) -> None:
        """Tell the others of this rank's error, or add to it the loss of a rank that caused it."""
        if self.monitor is not None:
            self._tell_the_others(self.monitor, error)
        if self._on_nccl and self.size > 1 and dist.is_initialized():
            if not is_stuck(self.device):
                abort_own_groups()
                return
            # Whatever next waits for the GPU would hang, and the error would never be seen.
            traceback.print_exception(error)
            Halt.limit_shutdown()
            with Halt.unless_it_hangs():
                abort_all_groups()

    @contextmanager
    def naming_lost_ranks(self) -> Iterator[None]:
        """For a loop whose errors synclab hears of only at exit, when they have been printed."""
        try:
            yield
        except RuntimeError as error:
            if self.monitor is not None and _LOST_PEER.search(str(error)):
                self._tell_the_others(self.monitor, error)
            raise

    def gather(self, value: Any, *, to: int | None = None) -> list[Any]:
        values: list[Any] = [None] * self.size if to in (None, self.rank) else []
        if self.link is not None:
            offers = meet(self.link.meetings, value, self.size, EVERYONE if to is None else to)
            self._lost |= set(range(len(values))) - offers.keys()
            return [offers.get(rank) for rank in range(len(values))]
        if to is None and (mailbox := default_mailbox(Tag.VALUES)) is not None:
            return mailbox.gather(value, timeout_of_default_group(self.device))
        if to is None:
            dist.all_gather_object(values, value)
        else:
            dist.gather_object(value, values or None, to, self._for_large_values())
        return values

    def start_gather(self, numbers: Floats) -> Callable[[], Floats]:
        if numbers.nbytes <= SMALL_BYTES and (mailbox := self._mailbox_for_numbers()) is not None:
            own = numbers.astype(np.float64).tobytes()
            wait = mailbox.start(own, mailbox.peers, mailbox.peers)

            def rows() -> Floats:
                messages = wait(self.limit)
                return np.stack([np.frombuffer(messages.get(rank, own)) for rank in range(self.size)])

            return rows
        table = torch.empty(self.size, len(numbers), dtype=torch.float64)
        work = dist.all_gather(list(table), torch.from_numpy(numbers), self._host_group(), async_op=True)

        def result() -> Floats:
            work.wait()
            return table.numpy()

        return result

    def time_messages(self, peers: list[int], nbytes: int) -> list[tuple[float, float]]:
        group = None if can_send_directly(None) else self._host_group()
        inboxes = torch.empty(len(peers), 2, nbytes, dtype=torch.uint8, device="cpu")

        def await_both(receipts: list[Any]) -> list[float]:
            moments = []
            for receipt in receipts:
                receipt.wait()
                moments.append(time.monotonic())
            return moments

        # gloo cannot say whether a message has come, so a thread waits for each peer.
        threads = [Background("synclab-probe") for _ in peers]
        try:
            arrivals = []
            for thread, peer, inbox in zip(threads, peers, inboxes, strict=True):
                receipts = [dist.irecv(row, peer, group, Tag.PAIRS) for row in inbox]
                arrivals.append(thread.submit(partial(await_both, receipts)))
            # The notices that those are posted travel with this gather, so the messages take one trip.
            self.gather(None)
            began = time.monotonic()
            message = torch.zeros(nbytes, dtype=torch.uint8, device="cpu")
            sends: list[Any] = [dist.isend(message, peer, group, Tag.PAIRS) for peer in peers + peers]
            for work in sends:
                work.wait()
            moments = [arrival.result() for arrival in arrivals]
        finally:
            for thread in threads:
                thread.close()
        return [(first - began, second - began) for first, second in moments]

    def broadcast(self, value: Any, source: int = 0, *, large: bool = False) -> Any:
        if self.link is not None:
            return super().broadcast(value, source)
        if not large and (mailbox := default_mailbox(Tag.VALUES)) is not None:
            return mailbox.broadcast(value, source, timeout_of_default_group(self.device))
        parcel = [value if self.rank == source else None]
        dist.broadcast_object_list(parcel, source, self._for_large_values() if large else None)
        return parcel[0]

    def copy_from_rank_zero(self, tensors: dict[str, Tensor]) -> None:
        for tensor in filter(Tensor.numel, tensors.values()):
            whole = tensor.contiguous()
            nodes = self.nodes
            if nodes is None:
                dist.broadcast(as_bytes(whole), src=0)
            elif self.sharded or self.rank in nodes.teams[0]:
                dist.broadcast(as_bytes(whole), nodes.own_team[0], nodes.team)
            if nodes is not None and not self.sharded:
                dist.broadcast(as_bytes(whole), nodes.own[0], nodes.inside)
            tensor.copy_(whole)

    def connect(self, route: Route) -> Route:
        route = route.given
        nodes = self.nodes
        if id(route) not in self._routes:
            if self.sharded and not route.takes_teams:
                raise ValueError(f"{type(route).__name__} cannot carry shards. Use one of synclab's routes.")
            teams = nodes.teams if nodes is not None and self.sharded else None
            two_levels = nodes is not None and route.takes_teams and not self.sharded
            used = self._routes[id(route)] = TwoLevel(route, nodes.members) if nodes and two_levels else route
            used.connect(Place(self.device, self.node, self.limit, teams, in_order=route.takes_teams))
            star.keep_all_alive()
        return self._routes[id(route)]

    def serve(self, offer: OfferServices, *, dedicated: bool) -> Link:
        if dedicated and self.size == 1:
            raise ValueError("dedicated_node=True leaves no rank to train. Add devices, or remove it.")
        # A learning-rate finder has trained once already.
        self._stop_serving(finished=True)
        stars = [self._connect_to_rank_zero(self.gather) for _ in range(CHANNELS)]
        members = Members(self.size, dedicated=dedicated)
        server = None
        if self.rank == 0:
            ends = [each for peers in stars for each in peers.items()]
            for peers in stars:
                peers[0], other_end = socket.socketpair()
                ends.append((0, other_end))
            server = self._server = InteractionNode(members, ends)
            offer(members, server.services)
        self.gather(None)
        self.link = Link([peers[0] for peers in stars], lambda: server and server.failure)
        self.trains = self.rank > 0 or not dedicated
        if self.monitor is not None:
            self.monitor.tolerate(members.hear)
        return self.link

    def close(self, *, finished: bool) -> None:
        """Gathering and broadcasting still work afterwards, unless a rank was lost."""
        try:
            # Still monitored, because closing a group waits for its work.
            self._stop_serving(finished=finished)
            if finished and not self.lost and self._numbers is not None:
                self._numbers.drain(self.limit)
            while self._routes:
                self._routes.popitem()[1].close()
            if self.nodes is not None:
                self.nodes.close()
            release(self._on_host)
            if self._on_nccl and self.lost and dist.is_initialized():
                # At exit, the default group would wait for the lost ranks.
                abort_all_groups()
        finally:
            monitor = self.monitor
            self.monitor = None
            self._on_host = None
            self.nodes = None
            self._numbers = None
            if monitor is not None:
                monitor.close()
            if self.limit != self._timeout:
                self._set_limit(self._timeout)

    def _tell_the_others(self, monitor: Monitor, error: BaseException) -> None:
        text = "" if self.keeps_errors_private else str(error).strip().partition("\n")[0][:500]
        # The first to fail may only have lost its peer.
        follows = isinstance(error, RuntimeError) and _LOST_PEER.search(str(error))
        failure = f"{type(error).__name__}: {text}".removesuffix(": ").removesuffix(".") + "."
        verdict = monitor.explain(failure, _VERDICT_SECONDS if follows else 0)
        if verdict is not None and follows and not isinstance(error, RankLost):
            error.args = (f"{verdict.text} On rank {self.rank} that shows as: {error}",)

    def _connect_to_rank_zero(self, gather: Gather) -> star.Peers:
        return star.connect(self.rank, self.node, self._main_address, gather) if self.size > 1 else {}

    def _stop_serving(self, *, finished: bool) -> None:
        if finished and self.link is not None:
            self.link.leave()
        if self._server is not None:
            self._server.close(linger=finished and self.link is not None)
        if self.link is not None:
            self.link.close()
        self.link = self._server = None

    def _means(self, tensors: list[Tensor]) -> list[Tensor]:
        if self.link is not None:
            return super()._means(tensors)
        totals = [each.to(self.device, mean_dtype(each), copy=True).contiguous() for each in tensors]
        team = self.nodes.team if self.nodes is not None and self.sharded else None
        for total in filter(Tensor.numel, totals):
            dist.all_reduce(total, group=team)
        return [total.div_(dist.get_world_size(team)) for total in totals]

    def _host_group(self) -> dist.ProcessGroup:
        if self._on_host is None:
            self._on_host = joined_group(timeout=self.limit, backend="gloo")
            star.keep_all_alive()
        return self._on_host

    def _mailbox_for_numbers(self) -> Mailbox | None:
        if self._numbers is None:
            self._numbers = default_mailbox(Tag.NUMBERS)
        if self._numbers is None and can_send_directly(self._host_group()):
            self._numbers = Mailbox(self._host_group(), Tag.NUMBERS)
        return self._numbers

    def _for_large_values(self) -> dist.ProcessGroup | None:
        """NCCL would pass them through the GPU's memory."""
        return self._host_group() if self._on_nccl else None

    def _set_limit(self, limit: timedelta) -> None:
        self.limit = limit
        if dist.group.WORLD is not None:
            dist.group.WORLD.set_timeout(limit)
