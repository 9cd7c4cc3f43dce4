"""Ends a study when a signal has ended the process of one of its jobs.

Such a job raises KeyboardInterrupt in its thread. Snakemake takes that for Ctrl-C, and never reports the job
to its scheduler. If Ctrl-C has not reached the scheduler too, as after SIGTERM, it would wait for ever.
"""

import signal
import threading
from types import FrameType

# Ctrl-C reaches Snakemake and a job's process at about the same time.
_PATIENCE_SECONDS = 1.0
_interrupted = threading.Event()


def note_interrupts() -> None:
    """Let SIGINT interrupt the main thread, which calls this, even if the shell has set it to be ignored."""

    def interrupt(_number: int, _frame: FrameType | None) -> None:
        _interrupted.set()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)


def interrupt_snakemake() -> None:
    """Interrupt the main thread from a job's thread, unless Ctrl-C does so."""
    if not _interrupted.wait(_PATIENCE_SECONDS):
        _interrupted.set()
        main_thread = threading.main_thread().ident
        assert main_thread is not None
        signal.pthread_kill(main_thread, signal.SIGINT)
