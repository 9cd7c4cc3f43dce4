"""Injects seeded faults, checks what follows each, and prints the seconds until the job had stopped.

python benchmarks/faults.py [--seed N] [ranks] [launchers] [study]
"""

import argparse
import contextlib
import os
import random
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import command_faults
from injection import SERVED, STRATEGIES, Fault
from small_disk import in_a_fork, mount_small_disk

from synclab.lab.isolation import Crash, isolated

TIMEOUT = 4.0
KILL_LIMIT = 10.0
STOPPING = 3.0
Case = tuple[str, float | None, Callable[[], float]]
"""A name, the most seconds that it may take, and the injection."""


def rank_faults(dice: random.Random) -> Iterator[Case]:
    names = list(STRATEGIES)
    few = ["freeze", "freeze", "stuck", "loader", "cut", "cut", "cut", "raise"]
    for kinds in (["kill"] * len(names), few, ["sigterm", "sigterm_all"] * (len(names) // 2)):
        for kind, name in zip(dice.sample(kinds, len(kinds)), names, strict=True):
            waits = kind in ("freeze", "stuck", "loader", "cut")
            fault = Fault(
                kind,
                name,
                rank=dice.randrange(3),
                step=dice.randrange(6, 20),
                delay=dice.uniform(0, 0.2),
                # A kill or a signal must not owe its end to the time-out.
                timeout=TIMEOUT * (3 if name in SERVED else 1) if waits else 3600,
                in_validation=dice.random() < 0.2 and kind != "loader",
            )
            limit = None if fault.is_survived else fault.timeout + STOPPING if waits else KILL_LIMIT
            label = f"{kind}, rank {fault.rank} of {name}" + ", survived" * fault.is_survived
            yield label, limit, partial(isolated, "injection:inject", fault)


def launcher_faults(_dice: random.Random) -> Iterator[Case]:
    cases: list[Case] = [
        ("kill under torchrun, which restarts", KILL_LIMIT, command_faults.torchrun_restarts),
        ("node lost under torchrun, which shrinks", KILL_LIMIT, command_faults.torchrun_shrinks),
        ("sigterm to torchrun", KILL_LIMIT, command_faults.torchrun_is_terminated),
        ("freeze under Lightning's launcher", 10 + STOPPING, command_faults.launched_rank_freezes),
    ]
    for case in cases:
        with contextlib.chdir(tempfile.mkdtemp(dir=Path.cwd())):
            yield case


def study_faults(dice: random.Random) -> Iterator[Case]:
    mount_small_disk(Path("disk"), 64 * 2**20)
    for kind, moment, longest in [
        ("kill", "start", 4.0),
        ("kill", "store", 0.3),
        ("full_disk", "training", 1.0),
        ("ctrl_c", "result", 0.1),
        ("kill", "result", 0.1),
        ("kill", "training", 1.0),
        ("full_disk", "result", 0.1),
    ]:
        strike = partial(command_faults.study_is_struck, kind, moment, dice.uniform(0, longest))
        yield f"{kind} in a study, after its {moment}", None, strike
    command_faults.study_finishes()
    print("The study then finished, and kept every result.", flush=True)


GROUPS = {"ranks": rank_faults, "launchers": launcher_faults, "study": study_faults}


def run_group(name: str, seed: int) -> list[bool]:
    passed = []
    for label, limit, inject in GROUPS[name](random.Random(f"{name} {seed}")):
        try:
            seconds = inject()
        except (AssertionError, Crash) as error:
            print(f"{label:<48} FAILED: {error}", *getattr(error, "__notes__", ()), flush=True)
            passed.append(False)
            continue
        passed.append(limit is None or seconds <= limit)
        print(f"{label:<48} {seconds:5.1f} s" + f"  OVER {limit} s" * (not passed[-1]), flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if unknown := set(arguments.groups) - GROUPS.keys():
        parser.error(f"unknown group {unknown.pop()!r}")
    # So that the jobs in progress are ended too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    passed = []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["TMPDIR"] = folder
        for name in arguments.groups or GROUPS:
            # The small disk is mounted for a process of its own.
            passed += (
                in_a_fork(run_group, name, arguments.seed)
                if name == "study"
                else run_group(name, arguments.seed)
            )
    print(f"{sum(passed)} of {len(passed)} faults ended in time, with nothing lost (measured).")
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
