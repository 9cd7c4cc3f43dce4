"""Where in the code a call has come from."""

import inspect
from collections.abc import Iterator
from types import CodeType

Site = tuple[CodeType, int]
"""A place in the code."""


def callers() -> Iterator[tuple[str, Site]]:
    """The module and the place of each call that leads here, the innermost first."""
    frame = inspect.currentframe()
    while frame is not None:
        if (module := frame.f_globals.get("__name__", "")) != __name__:
            yield module, (frame.f_code, frame.f_lasti)
        frame = frame.f_back


def site_outside(*packages: str) -> Site | None:
    """The innermost place that lies in none of these packages."""
    return next((site for module, site in callers() if module.partition(".")[0] not in packages), None)
