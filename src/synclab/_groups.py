"""Creates and destroys synclab's own ``torch.distributed`` process groups, so that closing one is safe."""

import threading
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from synclab._mailbox import Tag, can_send_directly, peers_in
from synclab._upstream import abort_process_group

_DRAIN_SECONDS = 1.0
_open: list[dist.ProcessGroup] = []


def joined_group(
    ranks: list[int] | None = None, *, timeout: timedelta | None, backend: str | None = None
) -> dist.ProcessGroup:
    """As ``dist.new_group``, but returns once every member has connected.

    With gloo, one member may be done while another still connects. If the first then refused the
    model and closed the group, the second would report a lost connection instead of the refusal.
    """
    # Lightning binds the default group to its GPU. A new one would inherit that: a gloo group's barrier
    # would then use the GPU, and ranks outside a group would wait in an NCCL split that no member joins.
    world: Any = dist.group.WORLD
    bound = world.bound_device_id
    world.bound_device_id = None
    try:
        group: dist.ProcessGroup = dist.new_group(ranks, timeout=timeout, backend=backend)
    finally:
        world.bound_device_id = bound
    if ranks is None or dist.get_rank() in ranks:
        _open.append(group)
        if can_send_directly(group):
            _direct_barrier(group)
        elif not is_nccl(group):
            dist.barrier(group)
    return group


def _direct_barrier(group: dist.ProcessGroup) -> None:
    """A barrier in one round trip. gloo's own takes one for each doubling of the ranks."""
    peers = peers_in(group)
    own, *rows = torch.zeros(len(peers) + 1, 1, dtype=torch.uint8, device="cpu")
    works = [
        dist.irecv(row, group=group, tag=Tag.JOINED, group_src=peer)
        for row, peer in zip(rows, peers, strict=True)
    ]
    works += [dist.isend(own, group=group, tag=Tag.JOINED, group_dst=peer) for peer in peers]
    for work in filter(None, works):
        work.wait()


def own_group(
    parts: list[list[int]], *, timeout: timedelta | None, backend: str | None = None
) -> dist.ProcessGroup | None:
    """Create a group for each list of ranks.

    All ranks call this, and get the one that they are in, or None.
    """
    groups = [(ranks, joined_group(ranks, timeout=timeout, backend=backend)) for ranks in parts]
    return next((group for ranks, group in groups if dist.get_rank() in ranks), None)


def is_nccl(group: dist.ProcessGroup | None = None) -> bool:
    """Whether a GPU's tensors travel by NCCL. A backend may also read "cpu:gloo,cuda:nccl"."""
    return "cuda:nccl" in dist.get_backend_config(group)


def release(*groups: dist.ProcessGroup | None) -> None:
    """Destroy groups that ``joined_group`` made, unless they are gone already."""
    for group in groups:
        if group in _open:
            _open.remove(group)
            if dist.is_initialized():
                dist.destroy_process_group(group)


def abort_own_groups() -> None:
    """Abort synclab's NCCL groups, for a rank that leaves alone.

    Destroying them would wait for the others.
    """
    for group in list(filter(is_nccl, _open)):
        _open.remove(group)
        abort_process_group(group)


def abort_all_groups() -> None:
    """Abort every group, the default one too. That ends the collectives in which the GPU waits."""
    _open.clear()
    abort_process_group()


def is_stuck(device: torch.device) -> bool:
    """Whether a GPU has work that does not end, such as a collective that a peer never joins."""
    draining = threading.Thread(target=torch.accelerator.synchronize, args=(device,), daemon=True)
    draining.start()
    draining.join(_DRAIN_SECONDS)
    return draining.is_alive()
