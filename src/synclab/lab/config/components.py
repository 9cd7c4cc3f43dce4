"""Builds the objects that a config names with ``_target_``."""

import inspect
import pkgutil
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from torch.nn.parallel import DistributedDataParallel

from synclab._checks import unknown
from synclab.core.spec import Spec
from synclab.integrations.lightning.packages import rebound
from synclab.lab.config.numbers import with_numbers
from synclab.lab.errors import UsageError, describe
from synclab.lab.runs.fingerprints import is_own

_INSTRUCTIONS = ("_target_", "_args_", "_partial_", "_convert_")


def build(component: Any, where: str, package: str | None = None) -> Any:
    """Like Hydra's ``instantiate``, but a wrong name or value is refused with the nearest choice.

    Classes that derive from Lightning's are made to fit ``package``.
    """
    if isinstance(component, list):
        return [build(item, where, package) for item in component]
    if not isinstance(component, dict):
        return component
    arguments = {
        key: build(value, f"{where}.{key}", package)
        for key, value in component.items()
        if key not in _INSTRUCTIONS
    }
    if "_target_" not in component:
        return arguments
    target = _locate(str(component["_target_"]), where)
    check_keywords(target, arguments, where)
    arguments = with_numbers(target, arguments)
    if package is not None and isinstance(target, type):
        target = rebound(target, package)
    call = partial(target, *build(component.get("_args_", []), where, package), **arguments)
    try:
        return call if component.get("_partial_") else call()
    except UsageError:
        raise
    except (TypeError, ValueError) as error:
        raise UsageError(f"{where}: {error}{_place(error)}") from None
    except Exception as error:
        raise UsageError(f"{where}: {blame(error)}") from None


def import_targets(component: Any) -> None:
    if isinstance(component, dict):
        if "_target_" in component:
            _locate(str(component["_target_"]), "_target_")
        component = list(component.values())
    for inner in component if isinstance(component, list) else ():
        import_targets(inner)


def spec_of(strategy: Any) -> Spec | None:
    """None for a strategy that states none."""
    if strategy is None or type(strategy).__name__ == "DDPStrategy":
        return Spec()
    return strategy.spec() if hasattr(strategy, "spec") else None


def check_keywords(target: Callable[..., Any], arguments: dict[str, Any], where: str) -> None:
    accepted = _keywords(target)
    for name in arguments:
        if accepted is not None and name not in accepted:
            raise UsageError(f"{where}: {unknown('key', name, accepted)}")


def blame(error: Exception) -> str:
    """One line about an error, with the last line of the user's own code that it passed."""
    return describe(error) + _place(error)


def _place(error: Exception) -> str:
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if is_own(file := Path(frame.filename)):
            return f" ({file.name}, line {frame.lineno})"
    return ""


def _locate(path: str, where: str) -> Callable[..., Any]:
    owner, _, name = path.rpartition(".")
    if not owner or owner.endswith(".py") or name == "py" or "/" in path or ":" in path:
        raise UsageError(f"{where}: name a class as in an import, such as my_file.MyClass, not {path!r}.")
    try:
        namespace = pkgutil.resolve_name(owner)
    except Exception as error:
        raise UsageError(f"{where}: cannot import {path!r} from {Path.cwd()}: {blame(error)}") from None
    target: Callable[..., Any] | None = getattr(namespace, name, None)
    if not callable(target):
        public = [each for each in dir(namespace) if each[0].isupper()]
        raise UsageError(f"{where}: {unknown(f'name in {owner}', name, public)}")
    return target


def _keywords(target: Callable[..., Any]) -> set[str] | None:
    """The keywords that ``target`` takes, or None where it takes any."""
    # Strategies hand unknown keywords up to DDP, which would refuse them only once training starts.
    bases = getattr(target, "__mro__", ())[:-1]
    is_ddp = any(base.__name__ == "DDPStrategy" for base in bases)
    owners: list[Any] = [*bases, DistributedDataParallel] if is_ddp else [target]
    try:
        parameters = [each for owner in owners for each in inspect.signature(owner).parameters.values()]
    except ValueError:
        return None
    if not is_ddp and any(each.kind is each.VAR_KEYWORD for each in parameters):
        return None
    return {each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)}
