"""The replica group whose members never change: all ranks of the default process group.

Its collectives are those of ``torch.distributed``. Beside them, a heartbeat monitor (``faults/monitor.py``)
stops all ranks with an error that names the cause when one is lost.
"""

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
from synclab.server.gathers import EVERYONE, gather_through_node
from synclab.server.link import CHANNELS, Link
from synclab.server.members import Members
from synclab.server.node import InteractionNode

# The process group's time-out while the monitor watches the ranks: in effect, none.
_LEFT_TO_THE_MONITOR = timedelta(days=7)
# Matches errors that may only be a symptom of another rank's loss.
_LOST_PEER = re.compile(r"Connection (closed|reset)|Broken pipe|gloo|NCCL|The interaction node")
# After such an error, how long a rank waits for the monitor to name the cause.
_VERDICT_SECONDS = 2.0


def gather_from_all(value: object, device: torch.device) -> list[Any]:
    """Each rank's value, over the default process group. Over gloo that takes a single one-way trip."""
    mailbox = default_mailbox(Tag.VALUES)
    if mailbox is not None:
        return mailbox.gather(value, timeout_of_default_group(device))
    values: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


class FixedGroup(ReplicaGroup):
    """The replica group over ``torch.distributed``, whose default process group must exist already.

    After ``serve``, gathers and broadcasts go through the interaction node, and so survive lost workers.

    Args:
        device: The device on which this rank trains.
        node: The number of this rank's node.
        main_address: The address of rank 0's host.
        timeout: How long a rank may be silent or stuck before the job stops.
    """

    def __init__(self, device: torch.device, node: int, main_address: str, timeout: timedelta) -> None:
        super().__init__(dist.get_rank(), dist.get_world_size(), node, device)
        warn_if_torch_is_untested()
        self._main_address = main_address
        self._timeout = timeout
        self.limit = timeout
        """The time-out of collectives. It is raised above the user's while the monitor runs."""
        self._server: InteractionNode | None = None
        self._routes: dict[int, Route] = {}
        """The connected routes, keyed by the ``id`` of the route that was passed to ``connect``."""
        self._on_host: dist.ProcessGroup | None = None
        self._numbers: Mailbox | None = None
        """The mailbox of ``start_gather``, created at its first use."""
        self._on_nccl = is_nccl()
        if self._on_nccl:
            self.progress.collectives = collectives_issued
            # Checkpoints and speeds still travel on gloo. Left alone, it would listen where the host's name
            # resolves to, which is often loopback.
            interface = address.interface_to_peers(node, main_address, self.gather)
            if interface:
                os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)

    @property
    def mailbox(self) -> Mailbox | None:
        return default_mailbox(Tag.VALUES) if dist.is_initialized() else None

    def arrange(self, meshes: set[tuple[int, ...]], gather: Gather) -> None:
        node_of, meshes_of = zip(*gather((self.node, meshes)), strict=True)
        self._node_of_each_rank = list(node_of)
        members = [
            [rank for rank, node in enumerate(node_of) if node == number] for number in sorted(set(node_of))
        ]
        self.sharded = any(meshes_of)
        shards_within_nodes = all(meshes_of[rank] == {tuple(ranks)} for ranks in members for rank in ranks)
        nodes_are_equal = len({len(ranks) for ranks in members}) == 1
        if self.sharded and not (shards_within_nodes and nodes_are_equal):
            raise ValueError(
                f"The nodes have the ranks {members}, and rank 0 shards over {sorted(meshes_of[0])}. "
                "A node is the ranks that one torchrun starts. "
                "Shard over each node's own devices, as many on all: fully_shard(layer, mesh=mesh['device']) "
                "with mesh = init_device_mesh(kind, (nodes, devices), mesh_dim_names=('node', 'device'))."
            )
        # In an unsharded job on a single node, each device is a replica of its own.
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
        # All ranks use rank 0's time-out.
        timeout = gather.extras[0]
        halt = Halt(kill_launched)
        own_addresses = [connection.getsockname()[0] for connection in peers.values()]
        self.own_address = next(iter(own_addresses), None)
        self.monitor = Monitor(self.rank, peers, self.progress, halt, timeout.total_seconds(), patience)
        self.monitor.on_note = self._hear_note
        if peers and patience is None:
            # A process group cannot tell a slow rank from a lost one, so leave that to the monitor. NCCL
            # keeps a time-out, because it can hang while the heartbeats show nothing wrong.
            self._set_limit(2 * timeout if self._on_nccl else max(2 * timeout, _LEFT_TO_THE_MONITOR))

    def send_note(self, job_rank: int, note: object) -> None:
        if (monitor := self.monitor) is not None:
            monitor.send_note(job_rank, note)

    def report_error(self, error: BaseException) -> None:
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
        """Add the lost rank's name to errors, for loops whose errors synclab otherwise sees only at exit."""
        try:
            yield
        except RuntimeError as error:
            if self.monitor is not None and _LOST_PEER.search(str(error)):
                self._tell_the_others(self.monitor, error)
            raise

    def gather(self, value: Any, *, to: int | None = None) -> list[Any]:
        values: list[Any] = [None] * self.size if to in (None, self.rank) else []
        if self.server_link is not None:
            offers = gather_through_node(
                self.server_link.gathers, value, self.size, EVERYONE if to is None else to
            )
            self._lost |= set(range(len(values))) - offers.keys()
            return [offers.get(rank) for rank in range(len(values))]
        if to is None:
            return gather_from_all(value, self.device)
        dist.gather_object(value, values or None, to, self._for_large_values())
        return values

    def start_gather(self, numbers: Floats) -> Callable[[], Floats]:
        if numbers.nbytes <= SMALL_BYTES and (mailbox := self._mailbox_for_numbers()) is not None:
            own = numbers.astype(np.float64).tobytes()
            wait = mailbox.start(own, mailbox.peers, mailbox.peers)

            def await_messages() -> Floats:
                messages = wait(self.limit)
                return np.stack([np.frombuffer(messages.get(rank, own)) for rank in range(self.size)])

            return await_messages
        table = torch.empty(self.size, len(numbers), dtype=torch.float64)
        work = dist.all_gather(list(table), torch.from_numpy(numbers), self._host_group(), async_op=True)

        def await_all_gather() -> Floats:
            work.wait()
            return table.numpy()

        return await_all_gather

    def time_messages(self, peers: list[int], nbytes: int) -> list[tuple[float, float]]:
        group = None if can_send_directly(None) else self._host_group()
        inboxes = torch.empty(len(peers), 2, nbytes, dtype=torch.uint8, device="cpu")

        def await_both(receipts: list[dist.Work | None]) -> list[float]:
            moments = []
            for receipt in filter(None, receipts):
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
            # gloo sends only once it knows that the receive is posted. This barrier gives those notices time
            # to arrive, so that each message is timed over one trip.
            self.gather(None)
            began = time.monotonic()
            message = torch.zeros(nbytes, dtype=torch.uint8, device="cpu")
            sends = [dist.isend(message, peer, group, Tag.PAIRS) for peer in peers + peers]
            for work in filter(None, sends):
                work.wait()
            moments = [arrival.result() for arrival in arrivals]
        finally:
            for thread in threads:
                thread.close()
        return [(first - began, second - began) for first, second in moments]

    def broadcast(self, value: Any, source: int = 0, *, large: bool = False) -> Any:
        if self.server_link is not None:
            return super().broadcast(value, source)
        if not large and (mailbox := default_mailbox(Tag.VALUES)) is not None:
            return mailbox.broadcast(value, source, timeout_of_default_group(self.device))
        parcel = [value if self.rank == source else None]
        dist.broadcast_object_list(parcel, source, self._for_large_values() if large else None)
        return parcel[0]

    def copy_from_rank_zero(self, tensors: dict[str, Tensor]) -> None:
        nodes = self.nodes
        for tensor in filter(Tensor.numel, tensors.values()):
            whole = tensor.contiguous()
            if nodes is None:
                dist.broadcast(as_bytes(whole), src=0)
            elif self.sharded:
                # Each shard comes from the device of the first node that holds it.
                dist.broadcast(as_bytes(whole), nodes.own_team[0], nodes.team)
            else:
                # Cross the network once, to each node's first device, and spread from there.
                if self.rank in nodes.teams[0]:
                    dist.broadcast(as_bytes(whole), nodes.own_team[0], nodes.team)
                dist.broadcast(as_bytes(whole), nodes.own[0], nodes.inside)
            tensor.copy_(whole)

    def connect(self, route: Route) -> Route:
        route = route.given
        if id(route) in self._routes:
            return self._routes[id(route)]
        if self.sharded and not route.takes_teams:
            raise ValueError(f"{type(route).__name__} cannot carry shards. Use one of synclab's routes.")
        used = route
        teams = None
        if self.nodes is not None and self.sharded:
            teams = self.nodes.teams
        elif self.nodes is not None and route.takes_teams:
            used = TwoLevel(route, self.nodes.members)
        self._routes[id(route)] = used
        used.connect(Place(self.device, self.node, self.limit, teams, in_order=route.takes_teams))
        star.keep_all_alive()
        return used

    def serve(self, offer: OfferServices, *, dedicated: bool) -> Link:
        if dedicated and self.size == 1:
            raise ValueError("dedicated_node=True leaves no rank to train. Add devices, or remove it.")
        # An earlier run, such as a learning-rate finder's, may have left its interaction node.
        self._stop_serving(finished=True)
        stars = [self._connect_to_rank_zero(self.gather) for _ in range(CHANNELS)]
        members = Members(self.size, dedicated=dedicated)
        server = None
        if self.rank == 0:
            ends = [end for peers in stars for end in peers.items()]
            # Rank 0 is a client of its own interaction node too.
            for peers in stars:
                peers[0], other_end = socket.socketpair()
                ends.append((0, other_end))
            server = self._server = InteractionNode(members, ends)
            offer(members, server.services)
        self.gather(None)
        self.server_link = Link(
            [peers[0] for peers in stars], lambda: None if server is None else server.failure
        )
        self.trains = self.rank > 0 or not dedicated
        if self.monitor is not None:
            self.monitor.tolerate(members.hear)
        return self.server_link

    def close(self, *, finished: bool) -> None:
        """Release routes and stop the monitor. Gathers and broadcasts still work, unless a rank was lost."""
        try:
            # The monitor stops last, because closing a process group waits for its work and could hang.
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
        """Report ``error`` as this rank's failure. If another rank's loss caused it, add that to its text."""
        text = "" if self.keeps_errors_private else str(error).strip().partition("\n")[0][:500]
        may_be_symptom = isinstance(error, RuntimeError) and _LOST_PEER.search(str(error))
        failure = f"{type(error).__name__}: {text}".removesuffix(": ").removesuffix(".") + "."
        verdict = monitor.explain(failure, _VERDICT_SECONDS if may_be_symptom else 0)
        if verdict is not None and may_be_symptom and not isinstance(error, RankLost):
            error.args = (f"{verdict.text} On rank {self.rank} that shows as: {error}",)

    def _connect_to_rank_zero(self, gather: Gather) -> star.Peers:
        return star.connect(self.rank, self.node, self._main_address, gather) if self.size > 1 else {}

    def _stop_serving(self, *, finished: bool) -> None:
        if finished and self.server_link is not None:
            self.server_link.leave()
        if self._server is not None:
            self._server.close(linger=finished and self.server_link is not None)
        if self.server_link is not None:
            self.server_link.close()
        self.server_link = None
        self._server = None

    def _means(self, tensors: list[Tensor]) -> list[Tensor]:
        if self.server_link is not None:
            return super()._means(tensors)
        totals = [tensor.to(self.device, mean_dtype(tensor), copy=True).contiguous() for tensor in tensors]
        team = self.nodes.team if self.nodes is not None and self.sharded else None
        for total in filter(Tensor.numel, totals):
            dist.all_reduce(total, group=team)
        return [total.div_(dist.get_world_size(team)) for total in totals]

    def _host_group(self) -> dist.ProcessGroup:
        """A gloo group of all ranks. The first call creates it, so all ranks must make that call."""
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
        """The group for large objects: gloo, since NCCL would pass them through the GPU's memory."""
        return self._host_group() if self._on_nccl else None

    def _set_limit(self, limit: timedelta) -> None:
        self.limit = limit
        if dist.group.WORLD is not None:
            dist.group.WORLD.set_timeout(limit)
