"""The algorithm that ``synclab.enable`` has chosen for this process, and the notices that it prints.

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
"""The variable that names a file.

A process under ``synclab wrap`` creates it once it has printed a notice, so that the first process need not
report that nothing was taken over.
"""

new_algorithm: Callable[[], Algorithm] | None = None
"""Makes an algorithm for each model. None until ``enable`` is called."""
has_spoken = False
"""Whether this process has taken something over, or said why not."""


def note_takeover(what: str | None, algorithm: Algorithm, is_leader: bool) -> None:
    """Announce that ``what`` now trains with ``algorithm``.

    Pass None where the script asked for it itself.
    """
    if what is None:
        _note_spoken()
    else:
        say(f"{what} now synchronises with {_as_written(algorithm)}.", is_leader=is_leader)


def say(text: str, *, is_leader: bool | None = None) -> None:
    """Print a notice on one rank: the leader, or rank 0 where ``is_leader`` is not known."""
    _note_spoken()
    if is_leader is None:
        is_leader = os.environ.get("RANK", "0") == "0"
    if is_leader:
        print(f"synclab: {text}", file=sys.stderr, flush=True)


def _note_spoken() -> None:
    global has_spoken
    has_spoken = True
    # Another rank may have made the marker file already, and another host may lack its folder.
    with suppress(OSError):
        os.close(os.open(os.environ.get(MARKER, ""), os.O_CREAT | os.O_EXCL, 0o600))


def _as_written(algorithm: Algorithm) -> str:
    """The algorithm as a constructor call, with those simple arguments that differ from their defaults."""
    from synclab.groups.preflight import parameters_of

    given = []
    for name, parameter in parameters_of(type(algorithm)).items():
        value = getattr(algorithm, name, parameter.default)
        if isinstance(value, bool | int | float | str) and value != parameter.default:
            given.append(f"{name}={value!r}")
    return f"{type(algorithm).__name__}({', '.join(given)})"
