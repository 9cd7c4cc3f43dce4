"""Import one module as soon as another has been imported, and no sooner."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Watcher:
    def __init__(self, trigger: str, follower: str) -> None:
        self._trigger, self._follower = trigger, follower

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
            import_module(self._follower)

        spec.loader.exec_module = execute_then_follow  # type: ignore[method-assign]
        return spec


def import_after(trigger: str, follower: str) -> None:
    if trigger in sys.modules:
        import_module(follower)
    else:
        sys.meta_path.insert(0, _Watcher(trigger, follower))
