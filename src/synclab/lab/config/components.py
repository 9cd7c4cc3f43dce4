"""Builds the objects that a config names with ``_target_``: models, data modules and strategies.

Hydra's ``instantiate`` builds them. This module checks names and keywords first, so that a mistake is
answered with the nearest valid choice.
"""

import inspect
import pkgutil
import re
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

_HYDRA_KEYS = ("_target_", "_args_", "_partial_", "_convert_")


def build(component: object, where: str, package: str | None = None) -> Any:
    """Instantiate a component and those nested in it, or raise a UsageError that names the failing one.

    Args:
        component: A mapping with ``_target_``, or plain data that may hold such mappings.
        where: The component's dotted key, such as ``task.model``, for messages.
        package: The Lightning package to which classes that derive from Lightning's are adapted.
    """
    # Imported here, since the GPU checks use this module's other functions on machines without Hydra.
    from hydra.errors import InstantiationException
    from hydra.utils import instantiate
    from omegaconf import OmegaConf

    config = OmegaConf.create({"root": _checked(component, where, package)}, flags={"allow_objects": True})
    try:
        return instantiate(config, _convert_="all")["root"]
    except InstantiationException as failure:
        if nested := re.search(r"full_key: root(\S*)$", str(failure)):
            where += nested[1]
        error = failure.__cause__ or failure
        if isinstance(error, UsageError):
            raise error from None
        if isinstance(error, TypeError | ValueError):
            raise UsageError(f"{where}: {error}{_users_line(error)}") from None
        raise UsageError(f"{where}: {blame(error)}") from None


def import_targets(component: object) -> None:
    """Import every class that a component names, without building any."""
    if isinstance(component, dict):
        if "_target_" in component:
            _locate(str(component["_target_"]), "_target_")
        import_targets(list(component.values()))
    elif isinstance(component, list):
        for item in component:
            import_targets(item)


def spec_of(strategy: object) -> Spec | None:
    """The planner's description of a strategy, or None if it has none. No strategy counts as DDP."""
    if strategy is None or type(strategy).__name__ == "DDPStrategy":
        return Spec()
    return strategy.spec() if hasattr(strategy, "spec") else None


def check_keywords(target: Callable[..., object], arguments: dict[str, Any], where: str) -> None:
    """Raise a UsageError for an argument that ``target`` does not take."""
    accepted = _keywords(target)
    for name in arguments:
        if accepted is not None and name not in accepted:
            raise UsageError(f"{where}: {unknown('key', name, accepted)}")


def blame(error: BaseException) -> str:
    """One line about an error, with the last line of the user's own code in its traceback."""
    return describe(error) + _users_line(error)


def _checked(component: object, where: str, package: str | None) -> object:
    """The component as Hydra is to see it: classes located, keywords checked, quoted numbers converted."""
    if isinstance(component, str) and "${" in component:
        # Interpolations are resolved already, so this is literal text, which Hydra would resolve again.
        return {"_target_": partial(str, component)}
    if isinstance(component, list):
        return [_checked(item, where, package) for item in component]
    if not isinstance(component, dict):
        return component
    arguments = {
        key: _checked(value, f"{where}.{key}", package)
        for key, value in component.items()
        if key not in _HYDRA_KEYS
    }
    if "_target_" not in component:
        return arguments
    target = _locate(str(component["_target_"]), where)
    check_keywords(target, arguments, where)
    arguments = with_numbers(target, arguments)
    if package is not None and isinstance(target, type):
        target = rebound(target, package)
    return arguments | {
        # OmegaConf takes the classes dict, list and tuple for containers.
        "_target_": component["_target_"] if target in (dict, list, tuple) else target,
        "_args_": _checked(component.get("_args_", []), where, package),
        "_partial_": bool(component.get("_partial_")),
    }


def _users_line(error: BaseException) -> str:
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        if is_own(file):
            return f" ({file.name}, line {frame.lineno})"
    return ""


def _locate(path: str, where: str) -> Callable[..., object]:
    """The class or function with this import path."""
    owner, _, name = path.rpartition(".")
    if not owner or owner.endswith(".py") or name == "py" or "/" in path or ":" in path:
        raise UsageError(f"{where}: name a class as in an import, such as my_file.MyClass, not {path!r}.")
    try:
        namespace = pkgutil.resolve_name(owner)
    except Exception as error:
        raise UsageError(f"{where}: cannot import {path!r} from {Path.cwd()}: {blame(error)}") from None
    target: Callable[..., object] | None = getattr(namespace, name, None)
    if not callable(target):
        classes = [attribute for attribute in dir(namespace) if attribute[0].isupper()]
        raise UsageError(f"{where}: {unknown(f'name in {owner}', name, classes)}")
    return target


def _keywords(target: Callable[..., object]) -> set[str] | None:
    """The keywords that ``target`` takes, or None if it takes any."""
    # Strategies hand unknown keywords up to DDP, which would refuse them only once training starts.
    bases = getattr(target, "__mro__", ())[:-1]
    is_ddp = any(base.__name__ == "DDPStrategy" for base in bases)
    owners: list[Callable[..., object]] = [*bases, DistributedDataParallel] if is_ddp else [target]
    parameters: list[inspect.Parameter] = []
    try:
        for owner in owners:
            parameters += inspect.signature(owner).parameters.values()
    except ValueError:
        return None
    if not is_ddp and any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return None
    by_keyword = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    return {parameter.name for parameter in parameters if parameter.kind in by_keyword}
