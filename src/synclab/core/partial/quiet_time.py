"""Fits partial averaging's exchanges between the training loop's own collectives, such as for logging.

It changes when within a step an exchange starts, and nothing in the rule.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise

# If this many steps in a row have the same number of collectives, the next is expected to be alike.
_STEPS_OF_A_PATTERN = 3
# The gap at a step's start is preferred if it has at least this share of the longest gap's length.
_NEARLY_LONGEST = 0.8


class QuietTime:
    """Finds the longest gap between the collectives of a step, and holds exchanges back until it begins.

    A collective that starts during an exchange queues behind it on the link, for up to a whole step. So an
    exchange leaves when that gap begins, and is sized to fit it.
    """

    def __init__(self) -> None:
        self.share = 1.0
        """The share of a step's working time that lies in the gap."""
        self._collectives_before = 0
        """How many of a step's collectives come before the gap."""
        self._usual_seconds = 0.0
        self._counts: deque[int] = deque(maxlen=_STEPS_OF_A_PATTERN)
        self._began = time.perf_counter()
        self._times: list[float] = []
        """When this step's collectives began, in seconds of work since its start."""
        self._has_begun = threading.Event()
        self._has_begun.set()

    @contextmanager
    def collective(self) -> Iterator[None]:
        """Wrap one of the loop's collectives."""
        start = time.perf_counter()
        self._times.append(start - self._began)
        yield
        self._began += time.perf_counter() - start
        if len(self._times) >= self._collectives_before:
            self.begin_now()

    def end_step(self) -> None:
        """Choose the next step's gap from the collectives of the step that has ended."""
        times = self._times
        self._times = []
        now = time.perf_counter()
        seconds = now - self._began
        self._began = now
        self._counts.append(len(times))
        self.begin_now()
        self.share = 1.0
        self._collectives_before = 0
        if times and self._counts.count(len(times)) == _STEPS_OF_A_PATTERN:
            # The gap after the last collective reaches into the next step.
            gaps = [later - earlier for earlier, later in pairwise([0.0, *times, seconds + times[0]])]
            longest = max(gaps)
            # Leaving at once gets a replica's progress to the others soonest.
            self._collectives_before = 0 if gaps[0] > _NEARLY_LONGEST * longest else gaps.index(longest)
            self.share = gaps[self._collectives_before] / seconds
            self._usual_seconds = seconds
        if self._collectives_before:
            self._has_begun = threading.Event()

    def begin_now(self) -> None:
        """Let the waiting exchanges leave."""
        self._has_begun.set()

    def waiter(self) -> Callable[[], object]:
        """A function that blocks until the next step's gap begins, or for two steps' time at most."""
        has_begun = self._has_begun
        seconds = 2 * self._usual_seconds
        return lambda: has_begun.wait(seconds)
