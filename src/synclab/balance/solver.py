"""Solves batch orchestration's integer min–max program: the split with which all finish soonest."""

import heapq

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def split(total: int, slopes: Floats, overheads: Floats, caps: Floats, least: int | Floats = 0) -> list[int]:
    """The whole shares, from ``least`` to ``caps``, of ``total`` that minimise max(slope·share + overhead).

    Giving each next sample to the worker that would finish it first is optimal. Bisection on the finishing
    time hands out all but a few at once. Every operation is elementwise or on whole numbers, so unlike CPUs
    get the same answer.
    """
    caps = np.minimum(caps, total)
    floors = np.broadcast_to(least, len(caps)).astype(float)
    if not (caps >= floors).all() or not floors.sum() <= total <= caps.sum():
        raise ValueError(f"{total} cannot be split into shares from {least} to {caps.tolist()}.")
    early = 0.0
    late = float((slopes * caps + overheads).max())
    shares = floors
    while total - shares.sum() > len(caps):
        middle = (early + late) / 2
        if not early < middle < late:
            break
        finished = np.clip(np.floor((middle - overheads) / slopes), floors, caps)
        if finished.sum() <= total:
            early = middle
            shares = finished
        else:
            late = middle

    # The last few samples go one by one. Python's numbers are faster at that than NumPy's.
    whole = [int(share) for share in shares.tolist()]
    slope = slopes.tolist()
    overhead = overheads.tolist()
    cap = caps.tolist()
    queue = [
        (slope[rank] * (share + 1) + overhead[rank], rank)
        for rank, share in enumerate(whole)
        if share < cap[rank]
    ]
    heapq.heapify(queue)
    for _ in range(total - sum(whole)):
        _, rank = heapq.heappop(queue)
        whole[rank] += 1
        if whole[rank] < cap[rank]:
            heapq.heappush(queue, (slope[rank] * (whole[rank] + 1) + overhead[rank], rank))
    return whole
