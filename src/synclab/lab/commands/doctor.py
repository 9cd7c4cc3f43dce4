"""``synclab doctor``: checks a machine or a cluster, and writes its cluster file. See ``lab.doctor``."""

import argparse
import os
import re

from synclab.lab.commands import Commands
from synclab.lab.errors import UsageError


def add_to(commands: Commands) -> None:
    doctor = commands.add_parser(
        "doctor", help="check this machine, or under torchrun or srun a cluster, and write its cluster file"
    )
    doctor.add_argument(
        "words",
        nargs="*",
        metavar="NAME",
        help="write conf/cluster/NAME.yaml; for a cluster, 'measured' by default",
    )
    doctor.add_argument("--force", action="store_true", help="replace that file if it exists")
    doctor.add_argument(
        "--timeout", type=float, default=120, metavar="SECONDS", help="for each check (default: %(default)s)"
    )
    doctor.set_defaults(command=_doctor)


def _doctor(arguments: argparse.Namespace, names: list[str]) -> int:
    from synclab.lab.cluster import placement

    names = [name.removeprefix("cluster=") for name in names]
    if len(names) > 1 or not all(re.fullmatch(r"\w[\w-]*", name) for name in names):
        raise UsageError(
            f"Give one name for the cluster, of letters, digits, _ and -, not {' '.join(names)!r}."
        )
    if not 0 < arguments.timeout <= 86_400:
        raise UsageError(f"--timeout must be above 0 and at most a day, not {arguments.timeout:g}.")
    # Only the first process of each node takes part.
    by_srun = placement.under_srun() and not placement.under_torchrun()
    if placement.is_spare() or (by_srun and os.environ["SLURM_LOCALID"] != "0"):
        return 0

    from synclab.lab.doctor.examine import Request, examine_cluster, examine_machine

    request = Request(names[0] if names else None, arguments.force, arguments.timeout)
    return examine_cluster(request) if by_srun or placement.under_torchrun() else examine_machine(request)
