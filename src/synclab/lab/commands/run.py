"""``synclab run``: checks a study, then replaces this process with a Snakemake that runs it."""

import argparse
import json
import os
import sys
from pathlib import Path

from synclab.lab.commands import Commands


def add_to(commands: Commands) -> None:
    run = commands.add_parser("run", help="run a study: data, train, evaluate, report")
    run.add_argument("words", nargs="*", metavar="[STUDY] key=value", help="a study, and overrides of it")
    run.add_argument("--retry", action="store_true", help="train failed and invalid runs again")
    run.add_argument("--rerun", action="store_true", help="train all runs again, and reuse none")
    run.add_argument("--unlock", action="store_true", help="only remove the lock that a killed study left")
    run.set_defaults(command=_run)


def _run(arguments: argparse.Namespace, words: list[str]) -> int:
    from synclab.lab.config.catalogue import Catalogue
    from synclab.lab.config.study_file import study_axes
    from synclab.lab.config.sweep import expand
    from synclab.lab.files import SHIPPED, require_space
    from synclab.lab.workflow import profile_for

    study = words.pop(0) if words and "=" not in words[0] else "default"
    # Most mistakes show here, sooner than Snakemake could start.
    catalogue = Catalogue()
    runs = expand(catalogue, study_axes(catalogue, study, words))
    require_space(Path.cwd())
    command = [sys.executable, "-m", "snakemake", "--cores", "all"]
    command += ["--snakefile", str(SHIPPED / "Snakefile"), "--workflow-profile", str(profile_for(runs))]
    if arguments.rerun:
        command.append("--forceall")
    if arguments.unlock:
        command.append("--unlock")
    command += ["--config", f"study={study}", f"retry={arguments.retry}", f"overrides={json.dumps(words)}"]
    os.execv(sys.executable, command)
