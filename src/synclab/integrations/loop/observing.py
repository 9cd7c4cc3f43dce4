"""Intercepts the collectives that a training script calls itself, by wrapping ``torch.distributed``."""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any

import torch
import torch.distributed as dist

from synclab._frames import callers

COLLECTIVES = (
    "all_gather",
    "all_gather_into_tensor",
    "all_gather_single",
    "all_gather_object",
    "all_reduce",
    "all_to_all",
    "all_to_all_single",
    "barrier",
    "broadcast",
    "broadcast_object_list",
    "gather",
    "gather_object",
    "monitored_barrier",
    "reduce",
    "reduce_scatter",
    "reduce_scatter_tensor",
    "scatter",
    "scatter_object_list",
)


@dataclass(frozen=True)
class Collective:
    """One call of a function of ``torch.distributed``."""

    name: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]

    def by_name(self) -> dict[str, Any]:
        """The arguments that were given, in the order of the function's signature."""
        return inspect.signature(self.function).bind(*self.arguments, **self.keywords).arguments


Observer = Callable[[Collective, Callable[[], Any]], Any]
"""Gets a collective and a function that runs it, and returns the result that the script is to see."""

_observers: list[tuple[threading.Thread, Observer]] = []
_replacements = ExitStack()


@contextmanager
def observing(observer: Observer) -> Iterator[None]:
    """A context in which ``observer`` handles the collectives that this thread calls from outside synclab."""
    if not _observers:
        for name in filter(partial(hasattr, dist), COLLECTIVES):
            _replacements.callback(setattr, dist, name, getattr(dist, name))
            setattr(dist, name, _observed(name, getattr(dist, name)))
    entry = threading.current_thread(), observer
    _observers.append(entry)
    try:
        yield
    finally:
        _observers.remove(entry)
        if not _observers:
            _replacements.close()


def _observed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def observed(*arguments: Any, **keywords: Any) -> Any:
        if torch.compiler.is_compiling():
            return function(*arguments, **keywords)
        call: Callable[[], Any] = partial(function, *arguments, **keywords)
        caller = next(module for module, _ in callers() if module != __name__)
        if not caller.startswith("synclab."):
            collective = Collective(name, function, arguments, keywords)
            for thread, observer in _observers:
                if thread is threading.current_thread():
                    call = partial(observer, collective, call)
        return call()

    return observed
