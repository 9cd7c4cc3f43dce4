"""The lines that the doctor prints, and the timeout that keeps a check from hanging."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """The outcome of one check."""

    level: Literal["ok", "note", "PROBLEM"]
    """A note limits what can be done here. A problem must be put right."""
    topic: str
    text: str


class Findings:
    """Counts the problems, and prints each finding as it comes, if ``shown``."""

    def __init__(self, *, shown: bool = True) -> None:
        self.problems = 0
        self._shown = shown

    def add(self, *findings: Finding) -> None:
        for finding in findings:
            if finding.level == "PROBLEM":
                self.problems += 1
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
