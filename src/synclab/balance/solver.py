"""The integer min–max program of batch orchestration."""

import heapq

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def split(total: int, slopes: Floats, overheads: Floats, caps: Floats, least: int | Floats = 0) -> list[int]:
    """Whole shares bᵢ from ``least`` to ``caps`` that sum to ``total`` and minimise max(aᵢbᵢ + cᵢ).

    Giving each next sample to the worker that would finish it first is optimal. Bisection on the
    finishing time hands out all but a few at once. Every operation is elementwise or on whole numbers,
    so unlike CPUs get the same answer.
    """
    caps, floors = np.minimum(caps, total), np.broadcast_to(least, len(caps)).astype(float)
    if not (caps >= floors).all() or not floors.sum() <= total <= caps.sum():
        raise ValueError(f"{total} cannot be split into shares from {least} to {caps.tolist()}.")
    early = 0.0
    late = float((slopes * caps + overheads).max())
    shares = floors
    while total - shares.sum() > len(caps) and early < (middle := (early + late) / 2) < late:
        finished = np.clip(np.floor((middle - overheads) / slopes), floors, caps)
        if finished.sum() <= total:
            early = middle
            shares = finished
        else:
            late = middle

    whole = [int(share) for share in shares.tolist()]
    a = slopes.tolist()
    c = overheads.tolist()
    room = caps.tolist()
    queue = [(a[i] * (share + 1) + c[i], i) for i, share in enumerate(whole) if share < room[i]]
    heapq.heapify(queue)
    for _ in range(total - sum(whole)):
        _, i = heapq.heappop(queue)
        whole[i] += 1
        if whole[i] < room[i]:
            heapq.heappush(queue, (a[i] * (whole[i] + 1) + c[i], i))
    return whole
