"""The stretch of a step in which the training loop calls no collective of its own."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise

# Collectives that come in this many steps in a row are expected in the next.
_STEPS_OF_A_HABIT = 3
_NEARLY = 0.8


class QuietTime:
    """A collective that meets an exchange waits behind it in the link's queue, for up to a whole step.

    So an exchange leaves when the longest gap between a step's collectives begins, and is sized for that gap.
    """

    def __init__(self) -> None:
        self.share = 1.0
        """Of a step's work, the part that lies in that gap."""
        self._collectives_before = 0
        self._usual_seconds = 0.0
        self._counts: deque[int] = deque(maxlen=_STEPS_OF_A_HABIT)
        self._began = time.perf_counter()
        self._times: list[float] = []
        """Of this step's collectives, in seconds of work since its start."""
        self._has_begun = threading.Event()
        self._has_begun.set()

    @contextmanager
    def collective(self) -> Iterator[None]:
        start = time.perf_counter()
        self._times.append(start - self._began)
        yield
        self._began += time.perf_counter() - start
        if len(self._times) >= self._collectives_before:
            self.begin_now()

    def end_step(self) -> None:
        times = self._times
        self._times = []
        now = time.perf_counter()
        seconds = now - self._began
        self._began = now
        self._counts.append(len(times))
        self.begin_now()
        self.share = 1.0
        self._collectives_before = 0
        if times and self._counts.count(len(times)) == _STEPS_OF_A_HABIT:
            # The gap after the last collective reaches into the next step.
            gaps = [later - earlier for earlier, later in pairwise([0.0, *times, seconds + times[0]])]
            longest = max(gaps)
            # Leaving at once gets a replica's progress to the others soonest.
            self._collectives_before = 0 if gaps[0] > _NEARLY * longest else gaps.index(longest)
            self.share = gaps[self._collectives_before] / seconds
            self._usual_seconds = seconds
        if self._collectives_before:
            self._has_begun = threading.Event()

    def begin_now(self) -> None:
        self._has_begun.set()

    def waiter(self) -> Callable[[], object]:
        """For the thread of an exchange that leaves after this step. It gives up after two steps' time."""
        has_begun = self._has_begun
        seconds = 2 * self._usual_seconds
        return lambda: has_begun.wait(seconds)
