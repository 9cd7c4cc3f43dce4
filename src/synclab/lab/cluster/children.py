"""Forked processes that report back, and die with their parent."""

import multiprocessing
import os
import pickle
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from synclab._processes import exit_with_parent
from synclab.lab.cluster import namespaces
from synclab.lab.errors import describe
from synclab.lab.isolation import how_it_ended


class RankFailure(Exception):
    pass


class Child:
    """A forked process that reports its function's value or error, and dies with its parent."""

    def __init__(self, function: Callable[[], Any], *, quiet: bool = False) -> None:
        self.pipe, sender = multiprocessing.Pipe(duplex=False)
        context = multiprocessing.get_context("fork")
        self.process: BaseProcess = context.Process(
            target=_report, args=(function, os.getpid(), sender, quiet)
        )
        self.process.start()
        sender.close()

    def outcome(self) -> tuple[bool, Any]:
        try:
            outcome: tuple[bool, Any] = pickle.loads(self.pipe.recv_bytes())
        except (EOFError, OSError):
            self.process.join()
            return False, how_it_ended(self.process.exitcode)
        return outcome

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()


def _report(function: Callable[[], Any], parent: int, out: Connection, quiet: bool) -> None:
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
