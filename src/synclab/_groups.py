"""Process groups that a rank may close at any time."""

from datetime import timedelta
from typing import Any

import torch.distributed as dist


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
    bound, world.bound_device_id = world.bound_device_id, None
    try:
        group: dist.ProcessGroup = dist.new_group(ranks, timeout=timeout, backend=backend)
    finally:
        world.bound_device_id = bound
    if (ranks is None or dist.get_rank() in ranks) and dist.get_backend(group) == "gloo":
        dist.barrier(group)
    return group


def own_group(
    parts: list[list[int]], *, timeout: timedelta | None, backend: str | None = None
) -> dist.ProcessGroup | None:
    """All ranks make a group for each part, and get their own, if they are in one."""
    groups = [(ranks, joined_group(ranks, timeout=timeout, backend=backend)) for ranks in parts]
    return next((group for ranks, group in groups if dist.get_rank() in ranks), None)
