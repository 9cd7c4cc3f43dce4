"""Import one module, or call a function, as soon as another has been imported, and no sooner."""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType


class _Watcher:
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

        def execute_then_follow(module: ModuleType) -> None:
            self.executing.add(name)
            try:
                execute(module)
            finally:
                self.executing.discard(name)
            for call in self.calls[name]:
                call(module)

        spec.loader.exec_module = execute_then_follow  # type: ignore[method-assign]
        return spec


_watcher = _Watcher()


def import_after(trigger: str, follower: str) -> None:
    call_after_import(trigger, lambda _: import_module(follower))


def call_after_import(trigger: str, call: Callable[[ModuleType], object]) -> None:
    if sys.modules.get(trigger) is not None and trigger not in _watcher.executing:
        call(sys.modules[trigger])
        return
    _watcher.calls[trigger].append(call)
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)


def is_installed(package: str) -> bool:
    """Without importing it."""
    return sys.modules[package] is not None if package in sys.modules else find_spec(package) is not None
