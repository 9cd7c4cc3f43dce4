"""What became of a rank, as it passes between hosts.

It goes through PyTorch's store, to which anybody on the network can write. So it is JSON, and is checked
against the type that the job expects.
"""

import json
from typing import Any, Literal

from pydantic import TypeAdapter

Outcome = tuple[bool, Any]
"""Whether the rank's work has succeeded, and its value or else how it failed."""


def encoded(outcome: Outcome) -> bytes:
    return json.dumps(TypeAdapter(Any).dump_python(outcome)).encode()


def decoded(content: bytes, returns: Any) -> Outcome:
    """``returns`` is the type of the work's value. Whatever else was sent counts as a failure."""
    expected: TypeAdapter[Outcome] = TypeAdapter(tuple[Literal[True], returns] | tuple[Literal[False], str])
    try:
        return expected.validate_python(json.loads(content))
    except (ValueError, RecursionError):
        return False, "sent a report that is not synclab's. Check that only the job can reach MASTER_PORT"
