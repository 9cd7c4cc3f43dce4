"""Argument checks whose messages name the cause and the fix."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import timedelta
from difflib import get_close_matches


def unknown(kind: str, given: object, choices: Iterable[str]) -> str:
    """The message for a name that is none of ``choices``, with the nearest one."""
    by_lowercase = {choice.lower(): choice for choice in sorted(choices)}
    nearest = get_close_matches(str(given).lower(), by_lowercase, n=1, cutoff=0.5)
    hint = f" Did you mean {by_lowercase[nearest[0]]!r}?" if nearest else ""
    return f"Unknown {kind} {given!r}.{hint} Choices: {', '.join(by_lowercase.values()) or 'none'}."


def is_count(value: object) -> bool:
    """Whether ``value`` is a whole number of 1 or more. A bool is not."""
    return isinstance(value, int) and not isinstance(value, bool) and value >= 1


def is_number(value: object) -> bool:
    """Whether ``value`` is a finite int or float. A bool is not."""
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def require(holds: bool, name: str, value: object, wanted: str) -> None:
    """Unless ``holds``, raise a ValueError that says "<name> must be <wanted>, not <value>"."""
    if not holds:
        raise ValueError(f"{name} must be {wanted}, not {value!r}.")


def require_outer_step(lr: float, momentum: float) -> None:
    require(is_number(lr) and lr > 0, "outer_lr", lr, "a number above 0")
    require(is_number(momentum) and 0 <= momentum < 1, "outer_momentum", momentum, "at least 0 and below 1")


def require_largest_batch(value: object, balance: str | None = "batch") -> None:
    caps = value if isinstance(value, Sequence) else [value]
    usable = value is None or (len(caps) > 0 and all(map(is_count, caps)))
    require(usable, "max_batch_size", value, "a whole number of 1 or more, or one for each rank")
    if value is not None and balance != "batch":
        raise ValueError(
            "max_batch_size needs balance='batch'. Otherwise all batches keep the loader's size."
        )


def require_reduction(value: object) -> None:
    require(value in (None, "mean", "sum"), "reduction", value, "'mean', 'sum' or None")


def require_switch(name: str, value: object) -> None:
    require(isinstance(value, bool), name, value, "True or False")


def require_server(patience: float, dedicated_node: bool, own_data: bool) -> None:
    require(is_number(patience) and patience > 0, "patience", patience, "a number of seconds above 0")
    require_switch("dedicated_node", dedicated_node)
    if own_data:
        raise ValueError(
            "With a server a worker counts by its speed, and with own_data=True it must count by its data. "
            "Use Auto(lossy=True, own_data=True)."
        )


def require_timeout(timeout: timedelta | None) -> timedelta:
    """Check ``timeout`` and return it. None gives PyTorch's default of 30 minutes."""
    usable = timeout is None or (isinstance(timeout, timedelta) and timeout > timedelta(0))
    require(usable, "timeout", timeout, "a timedelta above 0, such as timedelta(minutes=5)")
    return timeout or timedelta(minutes=30)


def require_count(name: str, value: object) -> None:
    require(is_count(value), name, value, "a whole number of 1 or more")


def is_a(value: object, *class_names: str) -> bool:
    """Like ``isinstance``, by class name. It needs no import, and serves both Lightning namespaces."""
    return any(kind.__name__ in class_names for kind in type(value).__mro__)


def host_and_port(coordinator: object) -> tuple[str, int]:
    """Parse a coordinator's ``"host:port"``. An IPv6 host stands in brackets."""
    found = re.fullmatch(r"(\[[^]]+\]|[^\s:/]+):([0-9]{1,5})", str(coordinator).strip())
    usable = found is not None and 0 < int(found[2]) < 2**16
    require(
        usable, "coordinator", coordinator, "the host and port of `synclab coordinator`, as 'desk1:29510'"
    )
    assert found is not None
    return found[1].strip("[]"), int(found[2])


def require_elastic(elastic: bool, coordinator: str | None) -> None:
    require_switch("elastic", elastic)
    if coordinator is not None:
        host_and_port(coordinator)
        require(elastic, "elastic", elastic, "True where there is a coordinator")
