"""Runs a function in a fresh process that has the heavy imports already.

Importing PyTorch, Lightning and MLflow takes longer than a small run. A fork server imports them once,
and never computes: a process that has used CUDA or a thread pool cannot be forked safely.
"""

import multiprocessing
import os
import pickle
import signal
import sys
import traceback
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from synclab._processes import exit_with_parent
from synclab.lab.errors import UsageError, describe

PRELOAD = ["synclab.lab.preload"]
# torch.set_num_threads reaches only the calling thread, and MKL forgets it in a fork. A rank that is
# entitled to more threads asks for them.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
# Without the NVML setting, torch.cuda.is_available() starts the driver, and no later fork can use a GPU.
FORKABLE = _ONE_THREAD | {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
# These signals go to a whole process group. 255 means that they ended the fork server too.
_EXIT_CODES_OF_INTERRUPTS = (-signal.SIGINT, -signal.SIGTERM, -signal.SIGHUP, 255)


class Crash(Exception):
    """The function raised something other than a UsageError, or its process died."""


def isolated(function: str, *arguments: object) -> Any:
    """Call ``"module:name"`` in a new process, which ends with this one. The caller need not import it."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOAD)
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_call_in_child, args=(function, arguments, dict(os.environ), sender))
    try:
        process.start()
    except (EOFError, BrokenPipeError):
        raise UsageError("The libraries could not be loaded; any error above says why.") from None
    sender.close()
    try:
        succeeded, value = pickle.loads(receiver.recv_bytes())
    except EOFError:
        process.join()
        if process.exitcode in _EXIT_CODES_OF_INTERRUPTS:
            raise KeyboardInterrupt from None
        raise Crash(f"the process {how_it_ended(process.exitcode)}") from None
    except BaseException:
        process.kill()
        raise
    finally:
        process.join()
        receiver.close()
    if not succeeded:
        raise value
    return value


def how_it_ended(exit_code: int | None) -> str:
    """A process's exit code in words, such as "was killed by SIGKILL"."""
    if exit_code is not None and exit_code < 0:
        return f"was killed by {signal.Signals(-exit_code).name}"
    return f"exited with status {exit_code}"


def _call_in_child(
    function: str, arguments: tuple[object, ...], environment: dict[str, str], out: Connection
) -> None:
    """Send ``(True, the function's value)`` or ``(False, its error)`` to the caller."""
    exit_with_parent()
    # Ctrl-C ends this process and its ranks at once. The caller tidies up and reports it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.environ.clear()
    os.environ.update(environment | FORKABLE)
    # A task or a codec of the user's own may live in the working folder.
    sys.path.append(str(Path.cwd()))
    outcome: tuple[bool, object]
    try:
        module, name = function.split(":")
        outcome = True, getattr(import_module(module), name)(*arguments)
    except UsageError as error:
        outcome = False, error
    except Exception as error:
        crash = Crash(describe(error))
        crash.add_note(traceback.format_exc())
        outcome = False, crash
    out.send_bytes(pickle.dumps(outcome))
