"""Serialises a rank's outcome, its value or its failure, for the way from its host to node 0.

It goes through PyTorch's store, to which anybody on the network can write. So it is JSON and not a pickle,
and is checked against the type that the job expects.
"""

import json
from typing import Any, Literal

from pydantic import TypeAdapter

Outcome = tuple[bool, Any]
"""Whether the rank's work has succeeded, and its value or else how it failed."""


def encoded(outcome: Outcome) -> bytes:
    return json.dumps(TypeAdapter(Any).dump_python(outcome)).encode()


def decoded(content: bytes, returns: Any) -> Outcome:
    """Parse an outcome whose value has the type ``returns``. Anything else counts as a failure."""
    expected: TypeAdapter[Outcome] = TypeAdapter(tuple[Literal[True], returns] | tuple[Literal[False], str])
    try:
        return expected.validate_python(json.loads(content))
    except (ValueError, RecursionError):
        return False, "sent a report that is not synclab's. Check that only the job can reach MASTER_PORT"
