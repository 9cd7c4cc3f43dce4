"""The algorithm that ``synclab.enable`` has chosen for this process, and what the process tells of it.

Every process under ``synclab wrap`` imports this, so it imports next to nothing itself.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from synclab.core.algorithm import Algorithm

MARKER = "SYNCLAB_WRAP_MARKER"
"""Names a file by which a command's processes tell the first of them that they have said something."""

new_algorithm: Callable[[], Algorithm] | None = None
"""Makes one for each model. None until ``enable``."""
has_spoken = False
"""Whether this process has taken something over, or said why not."""


def note_takeover(what: str | None, algorithm: Algorithm, is_leader: bool) -> None:
    """When training begins with an algorithm. ``what`` is None where the script itself has asked for it."""
    if what is None:
        _note_spoken()
    else:
        say(f"{what} now synchronises with {_as_written(algorithm)}.", is_leader=is_leader)


def say(text: str, *, is_leader: bool | None = None) -> None:
    """On one rank of the job: the leader, or else rank 0."""
    _note_spoken()
    if os.environ.get("RANK", "0") == "0" if is_leader is None else is_leader:
        print(f"synclab: {text}", file=sys.stderr, flush=True)


def _note_spoken() -> None:
    global has_spoken
    has_spoken = True
    # Another rank may have made it, and another host may lack its folder.
    with suppress(OSError):
        os.close(os.open(os.environ.get(MARKER, ""), os.O_CREAT | os.O_EXCL, 0o600))


def _as_written(algorithm: Algorithm) -> str:
    from synclab.groups.preflight import parameters_of

    given = []
    for name, parameter in parameters_of(type(algorithm)).items():
        value = getattr(algorithm, name, parameter.default)
        if isinstance(value, bool | int | float | str) and value != parameter.default:
            given.append(f"{name}={value!r}")
    return f"{type(algorithm).__name__}({', '.join(given)})"
