"""Diaries: the logs of steps that the ranks of an elastic run write, since they may be killed at any time.

Each start of a rank has a file of its own. The launcher works out the run's times and goodput from them.
"""

import json
import math
import time
import zlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Entry:
    """One line of a diary: a rank's weights at one moment, and its work since the line before."""

    time: float
    """On the monotonic clock, which the nodes of one host share."""
    model: int
    """A checksum of the weights."""
    samples: int = 0
    """Trained on since the last entry."""
    busy: float = 0.0
    """The device's seconds for them."""
    late: float = 0.0
    """Seconds by which the host overran ``busy``."""
    final: bool = False
    """Whether these are the weights that ``fit`` ended with."""
    step: int = 0
    """The optimiser steps that the cluster has taken."""
    agreed: bool = False
    """Whether the algorithm has an agreed model now."""
    port_bytes: int = 0
    """Sent by the rank's node so far, as the kernel counts them."""


Diaries = list[tuple[int, list[Entry]]]
"""The rank and the entries of each diary."""


class Diary:
    """Writes the diary of one start of one rank."""

    def __init__(self, folder: Path, rank: int, parameters: Iterable["Tensor"]) -> None:
        self._parameters = list(parameters)
        self._path = folder / f"diary-{rank}-{time.monotonic_ns()}.jsonl"

    def note(self, samples: int = 0, busy: float = 0.0, late: float = 0.0, **facts: Any) -> Entry:
        """Append an entry for this moment and these weights. ``facts`` are its other fields."""
        checksum = 0
        for parameter in self._parameters:
            checksum = zlib.crc32(parameter.detach().float().contiguous().numpy().data, checksum)
        entry = Entry(time.monotonic(), checksum, samples, busy, late, **facts)
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(asdict(entry)) + "\n")
        return entry


def read_diaries(folder: Path) -> Diaries:
    """The diaries in a folder, without empty ones and without a line that a kill cut short."""
    diaries = []
    for path in sorted(folder.glob("diary-*.jsonl")):
        rank = int(path.name.split("-")[1])
        whole_lines = path.read_text(encoding="utf-8").split("\n")[:-1]
        if whole_lines:
            diaries.append((rank, [Entry(**json.loads(line)) for line in whole_lines]))
    return diaries


def first_starts(folder: Path) -> dict[int, float]:
    """When each rank that has begun to train first did so, on the monotonic clock."""
    starts: dict[int, float] = {}
    for path in folder.glob("diary-*.jsonl"):
        _, rank, nanoseconds = path.stem.split("-")
        starts[int(rank)] = min(int(nanoseconds) / 1e9, starts.get(int(rank), math.inf))
    return starts


class TrainingClock:
    """Seconds since every rank has begun to train, and None until then."""

    def __init__(self, folder: Path, ranks: int) -> None:
        self._folder = folder
        self._ranks = ranks
        self.zero: float | None = None

    def __call__(self) -> float | None:
        if self.zero is None:
            starts = first_starts(self._folder)
            if len(starts) < self._ranks:
                return None
            self.zero = max(starts.values())
        return time.monotonic() - self.zero
