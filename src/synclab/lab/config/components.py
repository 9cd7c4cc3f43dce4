"""Builds the objects that a config names with ``_target_``."""

import inspect
import pkgutil
from collections.abc import Callable
from typing import Any

from pytorch_lightning.strategies import DDPStrategy
from torch.nn.parallel import DistributedDataParallel

from synclab._checks import unknown
from synclab.lab.errors import UsageError


def build(component: Any, where: str) -> Any:
    """Like Hydra's ``instantiate``, but a wrong name or value is refused with the nearest choice."""
    if isinstance(component, list):
        return [build(item, where) for item in component]
    if not isinstance(component, dict):
        return component
    arguments = {key: build(value, f"{where}.{key}") for key, value in component.items() if key != "_target_"}
    if "_target_" not in component:
        return arguments
    target = _locate(component["_target_"], where)
    accepted = _keywords(target)
    for name in arguments:
        if accepted is not None and name not in accepted:
            raise UsageError(f"{where}: {unknown('key', name, accepted)}")
    try:
        return target(**arguments)
    except (TypeError, ValueError) as error:
        raise UsageError(f"{where}: {error}") from None


def _locate(path: str, where: str) -> Callable[..., Any]:
    owner, _, name = path.rpartition(".")
    try:
        namespace = pkgutil.resolve_name(owner)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"{where}: cannot import {path!r} ({error}).") from None
    target: Callable[..., Any] | None = getattr(namespace, name, None)
    if not callable(target):
        public = [each for each in dir(namespace) if each[0].isupper()]
        raise UsageError(f"{where}: {unknown(f'name in {owner}', name, public)}")
    return target


def _keywords(target: Callable[..., Any]) -> set[str] | None:
    """The keywords that ``target`` takes, or None where it takes any."""
    # Strategies hand unknown keywords up to DDP, which would refuse them only once training starts.
    is_ddp = isinstance(target, type) and issubclass(target, DDPStrategy)
    owners: list[Any] = [*inspect.getmro(target)[:-1], DistributedDataParallel] if is_ddp else [target]  # type: ignore[arg-type]
    parameters = [each for owner in owners for each in inspect.signature(owner).parameters.values()]
    if not is_ddp and any(each.kind is each.VAR_KEYWORD for each in parameters):
        return None
    return {each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)}
