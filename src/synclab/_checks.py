"""Argument checks whose messages name the cause and the fix."""

import math
from collections.abc import Iterable
from difflib import get_close_matches


def unknown(kind: str, given: object, choices: Iterable[str]) -> str:
    """The message for a name that is none of ``choices``, with the nearest one."""
    by_lowercase = {choice.lower(): choice for choice in sorted(choices)}
    nearest = get_close_matches(str(given).lower(), by_lowercase, n=1, cutoff=0.5)
    hint = f" Did you mean {by_lowercase[nearest[0]]!r}?" if nearest else ""
    return f"Unknown {kind} {given!r}.{hint} Choices: {', '.join(by_lowercase.values()) or 'none'}."


def is_count(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and value >= 1


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def require(holds: bool, name: str, value: object, wanted: str) -> None:
    if not holds:
        raise ValueError(f"{name} must be {wanted}, not {value!r}.")
