"""Import one module, or call a function, as soon as another has been imported, and no sooner."""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Watcher:
    def __init__(self, trigger: str, call: Callable[[ModuleType], object]) -> None:
        self._trigger = trigger
        self._call = call

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._trigger:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_then_follow(module: ModuleType) -> None:
            execute(module)
            self._call(module)

        spec.loader.exec_module = execute_then_follow  # type: ignore[method-assign]
        return spec


def import_after(trigger: str, follower: str) -> None:
    call_after_import(trigger, lambda _: import_module(follower))


def call_after_import(trigger: str, call: Callable[[ModuleType], object]) -> None:
    if trigger in sys.modules:
        call(sys.modules[trigger])
    else:
        sys.meta_path.insert(0, _Watcher(trigger, call))
