"""What the doctor has found, and the clock that keeps it from hanging."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["ok", "note", "PROBLEM"]
    """A note limits what can be done here. A problem must be put right."""
    topic: str
    text: str


class Findings:
    def __init__(self, *, shown: bool = True) -> None:
        self.problems = 0
        self._shown = shown

    def add(self, *findings: Finding) -> None:
        for finding in findings:
            self.problems += finding.level == "PROBLEM"
            if self._shown:
                print(f"{finding.level:<8}{finding.topic:<12}{finding.text}", flush=True)


@contextmanager
def within(seconds: float, doing: str) -> Iterator[None]:
    """End the process if the block overruns. A call stuck in a driver or in gloo cannot be interrupted."""

    def give_up() -> None:
        print(f"synclab: gave up after {seconds:g} s of {doing}.", file=sys.stderr, flush=True)
        os._exit(1)

    timer = threading.Timer(seconds, give_up)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
