"""Forked processes that send their result to their parent and die with it. The launcher's ranks are such."""

import multiprocessing
import os
import pickle
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from synclab._processes import exit_with_parent
from synclab.lab.cluster import namespaces
from synclab.lab.cluster.outcomes import Outcome
from synclab.lab.errors import describe
from synclab.lab.isolation import how_it_ended


class RankFailure(Exception):
    """A rank of a job raised an error, died or stopped responding."""


class Child:
    """Runs ``function`` in a forked process. With ``quiet``, a failure prints no traceback."""

    def __init__(self, function: Callable[[], object], *, quiet: bool = False) -> None:
        self.pipe, sender = multiprocessing.Pipe(duplex=False)
        context = multiprocessing.get_context("fork")
        self.process: BaseProcess = context.Process(
            target=_run_and_report, args=(function, os.getpid(), sender, quiet)
        )
        self.process.start()
        sender.close()

    def outcome(self) -> Outcome:
        """Wait for the process. Returns (True, the function's value) or (False, how it failed)."""
        try:
            outcome: Outcome = pickle.loads(self.pipe.recv_bytes())
        except (EOFError, OSError):
            self.process.join()
            return False, how_it_ended(self.process.exitcode)
        return outcome

    def stop(self) -> None:
        """Kill the process if it still runs, and close its pipe."""
        self.process.kill()
        self.process.join()
        self.pipe.close()


def _run_and_report(function: Callable[[], object], parent: int, out: Connection, quiet: bool) -> None:
    """In the child: call ``function``, send the outcome to the parent, and exit without clean-up."""
    if sys.platform == "linux":
        namespaces.die_with(parent)
    else:
        exit_with_parent()
    try:
        message = pickle.dumps((True, function()))
    except BaseException as error:
        if not quiet and not isinstance(error, RankFailure):
            traceback.print_exc()
        message = pickle.dumps((False, f"failed: {describe(error)}"))
    sys.stdout.flush()
    sys.stderr.flush()
    out.send_bytes(message)
    os._exit(0)
