"""Finds where in the code a call came from, so that integrations can tell the user's calls from others."""

import inspect
from collections.abc import Iterator
from types import CodeType

Site = tuple[CodeType, int]
"""A place in the code: a function's code object, and the offset of an instruction in it."""


def callers() -> Iterator[tuple[str, Site]]:
    """The module name and the site of each frame on the call stack, the innermost first."""
    frame = inspect.currentframe()
    while frame is not None:
        if (module := frame.f_globals.get("__name__", "")) != __name__:
            yield module, (frame.f_code, frame.f_lasti)
        frame = frame.f_back


def site_outside(*packages: str) -> Site | None:
    """The innermost site on the call stack that lies in none of these packages, or None."""
    return next((site for module, site in callers() if module.partition(".")[0] not in packages), None)
