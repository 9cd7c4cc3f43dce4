"""Process groups that a rank may close at any time."""

from datetime import timedelta

import torch.distributed as dist


def joined_group(
    ranks: list[int] | None = None, *, timeout: timedelta | None, backend: str | None = None
) -> dist.ProcessGroup:
    """As ``dist.new_group``, but returns once every member has connected.

    With gloo, one member may be done while another still connects. If the first then refused the
    model and closed the group, the second would report a lost connection instead of the refusal.
    """
    group: dist.ProcessGroup = dist.new_group(ranks, timeout=timeout, backend=backend)
    if (ranks is None or dist.get_rank() in ranks) and dist.get_backend(group) == "gloo":
        dist.barrier(group)
    return group


def own_group(
    parts: list[list[int]], *, timeout: timedelta | None, backend: str | None = None
) -> dist.ProcessGroup | None:
    """All ranks make a group for each part, and get their own, if they are in one."""
    groups = [(ranks, joined_group(ranks, timeout=timeout, backend=backend)) for ranks in parts]
    return next((group for ranks, group in groups if dist.get_rank() in ranks), None)
