"""Runs a callback as soon as some module has been imported.

That lets synclab extend a framework if the user imports it, without paying for that import otherwise.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType


class _ImportHook:
    """A ``sys.meta_path`` finder that adds the callbacks to the loader that another finder gives."""

    def __init__(self) -> None:
        self.calls: dict[str, list[Callable[[ModuleType], object]]] = defaultdict(list)
        self.executing: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.calls:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_then_call(module: ModuleType) -> None:
            self.executing.add(name)
            try:
                execute(module)
            finally:
                self.executing.discard(name)
            for call in self.calls[name]:
                call(module)

        spec.loader.exec_module = execute_then_call  # type: ignore[method-assign]
        return spec


_hook = _ImportHook()


def import_after(trigger: str, follower: str) -> None:
    """Import the module ``follower`` once the module ``trigger`` has been imported."""
    call_after_import(trigger, lambda _: import_module(follower))


def call_after_import(trigger: str, call: Callable[[ModuleType], object]) -> None:
    """Call ``call`` with the module ``trigger`` once that has been imported, which may be at once."""
    if sys.modules.get(trigger) is not None and trigger not in _hook.executing:
        call(sys.modules[trigger])
        return
    _hook.calls[trigger].append(call)
    if _hook not in sys.meta_path:
        sys.meta_path.insert(0, _hook)


def is_installed(package: str) -> bool:
    """Whether a package can be imported. It is not imported to find out."""
    return sys.modules[package] is not None if package in sys.modules else find_spec(package) is not None
