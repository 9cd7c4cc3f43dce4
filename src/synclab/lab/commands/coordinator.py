"""``synclab coordinator``: keeps an elastic job's membership outside its nodes, so that any may be lost."""

import argparse
import logging
import signal
import threading

from synclab.lab.commands import Commands
from synclab.lab.errors import UsageError


def add_to(commands: Commands) -> None:
    parser = commands.add_parser("coordinator", help="let an elastic job outlive any of its nodes")
    parser.add_argument("--bind", default="0.0.0.0", help="the address to listen at (default: all of IPv4)")
    parser.add_argument("--port", type=int, default=29510, help="default: %(default)s")
    parser.set_defaults(command=run, words=[], extra=None)


def run(arguments: argparse.Namespace, words: list[str]) -> int:
    from synclab.groups.elastic.coordinator import Coordinator
    from synclab.net.handshake import job_secret

    if words or not 0 <= arguments.port < 2**16:
        raise UsageError("The coordinator takes only --bind ADDRESS and --port, from 0 to 65535.")
    try:
        coordinator = Coordinator(arguments.bind.strip("[]"), arguments.port, job_secret())
    except (OSError, ValueError) as error:
        raise UsageError(str(error)) from None
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    print("The coordinator listens at {}:{}.".format(*coordinator.address), flush=True)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    stop.wait()
    coordinator.close()
    return 0
