"""Shell completion. This module completes the command's name, and Hydra the overrides that follow it."""

import os
import re
from contextlib import suppress

from hydra.errors import HydraException

from synclab.lab.errors import UsageError
from synclab.lab.hydra_app.source import run_hydra


def complete(words: list[str], commands: list[str]) -> None:
    """Answer ``synclab -sc WORD``. ``install=bash`` prints a script, which then asks with ``query=bash``."""
    if len(words) != 1 or not re.fullmatch(r"(install|uninstall|query)=(bash|zsh|fish)", words[0]):
        raise UsageError('Write: eval "$(synclab -sc install=bash)". zsh and fish are the other shells.')
    if not words[0].startswith("query="):
        run_hydra(["-sc", *words])
        return
    *before, last = re.split(r"\s+", os.environ.get("COMP_LINE", "").lstrip())
    if len(before) < 2:
        print(*(command for command in commands if command.startswith(last)), sep="\n")
    elif not last.startswith("-"):
        choices = [word for word in before if re.fullmatch(r"\+?[\w/]+=[\w-]+", word)]
        os.environ["COMP_LINE"] = " ".join(["synclab", *choices, last])
        with suppress(HydraException, UsageError):
            run_hydra(["-sc", *words])
