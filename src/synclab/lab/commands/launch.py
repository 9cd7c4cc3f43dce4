"""``synclab launch``: runs a user's script on an emulated cluster, as torchrun would on a real one."""

import argparse
import itertools
import re
import sys
from pathlib import Path

from synclab.lab.commands import Commands
from synclab.lab.errors import UsageError


def add_to(commands: Commands) -> None:
    launch = commands.add_parser(
        "launch",
        help="run a torchrun-style script on an emulated cluster",
        usage="synclab launch [--cluster NAME] [cluster.key=value ...] SCRIPT [its arguments ...]",
        allow_abbrev=False,
    )
    launch.add_argument("--cluster", default="emulated", metavar="NAME", help="default: emulated")
    launch.add_argument("words", nargs=argparse.REMAINDER, metavar="SCRIPT", help="a Python file")
    launch.set_defaults(command=_launch, extra="launch")


def _launch(arguments: argparse.Namespace, words: list[str]) -> int:
    from synclab.lab.config.catalogue import Catalogue
    from synclab.lab.config.overrides import override_axes
    from synclab.lab.config.sweep import expand

    overrides = list(itertools.takewhile(lambda word: re.match(r"cluster(\..*)?=", word), words))
    script = words[len(overrides) :]
    if not script or not Path(script[0]).is_file():
        problem = f"There is no script {script[0]!r}" if script else "Name a script"
        raise UsageError(f"{problem}. Write: synclab launch --cluster NAME script.py ARGUMENTS")
    catalogue = Catalogue()
    runs = expand(catalogue, {"cluster": [arguments.cluster], **override_axes(catalogue, overrides)})
    if len(runs) > 1:
        raise UsageError("synclab launch runs on one cluster. Give each key one value, or a list as [a,b].")
    cluster = runs[0].spec.cluster
    cluster.require_plain_links()
    if cluster.launcher != "emulated":
        raise UsageError(
            f"{cluster.name!r} is a real cluster: start the script there with torchrun or srun. "
            "synclab launch takes one with launcher: emulated."
        )
    if sys.platform != "linux":
        raise UsageError("Emulation needs Linux network namespaces.")
    from synclab.lab.cluster.scripts import launch

    return launch(cluster, script)
