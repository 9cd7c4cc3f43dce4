"""What the ranks compare before the first step. A difference would otherwise hang, or split the replicas."""

import hashlib
import inspect
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from torch import Tensor, nn

import synclab
from synclab._source import identity, without_origin
from synclab._upstream import names_ddp_ignores

Facts = dict[str, str]

_MOST_DIFFERENCES = 5
_SOURCE = "synclab's source"
# These describe one host, and need not be the same on the next.
_LOCAL_ARGUMENTS = {
    "accelerator",
    "checkpoint_io",
    "cluster_environment",
    "coordinator",
    "device_ids",
    "offload",
    "output_device",
    "parallel_devices",
    "precision_plugin",
    "start_method",
    "timeout",
}


def require_equal(what: str, of_each_rank: Sequence[Facts], advice: str) -> None:
    """Raises the same error on every rank."""
    first = of_each_rank[0]
    differences = {}
    for rank, facts in enumerate(of_each_rank):
        for key in first | facts:
            if key not in differences and differ(key, first, facts):
                values = first.get(key, "absent"), facts.get(key, "absent")
                differences[key] = f"{key} is {values[0]} on rank 0, but {values[1]} on rank {rank}"
    if differences:
        shown = list(differences.values())[:_MOST_DIFFERENCES]
        hidden = len(differences) - _MOST_DIFFERENCES
        more = f"; and {hidden} more" if hidden > 0 else ""
        advice = advice_on(differences, advice)
        raise ValueError(f"The ranks differ in their {what}: {'; '.join(shown)}{more}. {advice}")


def differ(key: str, one: Facts, other: Facts) -> bool:
    """Whether two ranks differ in that fact."""
    if key == _SOURCE:
        return without_origin(one.get(key, "")) != without_origin(other.get(key, ""))
    return one.get(key) != other.get(key)


def advice_on(keys: Collection[str], otherwise: str) -> str:
    """What to do about the facts that differ."""
    return "Install the same commit of synclab on every host." if _SOURCE in keys else otherwise


def of_arguments(kind: type, given: Mapping[str, Any]) -> Facts:
    arguments = {name: parameter.default for name, parameter in parameters_of(kind).items()} | dict(given)
    return {name: _shown(name, arguments[name]) for name in arguments if name not in _LOCAL_ARGUMENTS}


def of_algorithm(algorithm: object) -> Facts:
    facts = {"the algorithm": type(algorithm).__name__, _SOURCE: identity()}
    return facts | of_arguments(type(algorithm), _kept_arguments(algorithm))


def of_model(module: nn.Module) -> Facts:
    persistent = module.state_dict(keep_vars=True)
    ignored = names_ddp_ignores(module)
    facts = {}
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        if name in ignored or (name not in persistent and not isinstance(tensor, nn.Parameter)):
            continue
        if nn.parameter.is_lazy(tensor):
            raise ValueError(f"{name} has no shape yet. Run one batch through the model before training.")
        frozen = " (frozen)" if isinstance(tensor, nn.Parameter) and not tensor.requires_grad else ""
        facts[name] = f"{str(tensor.dtype).removeprefix('torch.')}{list(tensor.shape)}{frozen}"
    return facts | {"the order of the tensors": hashlib.sha256(" ".join(facts).encode()).hexdigest()[:8]}


def of_optimizers(optimizers: Sequence[Any]) -> Facts:
    return {
        f"optimiser {number}": f"{type(each).__name__} with lr {_rates_of(each)}"
        for number, each in enumerate(optimizers)
    }


def parameters_of(kind: type) -> dict[str, inspect.Parameter]:
    """The named arguments of its constructor, and of those to which that passes its other keywords."""
    named: dict[str, inspect.Parameter] = {}
    for owner in kind.__mro__[:-1]:
        own = list(inspect.signature(owner.__init__).parameters.values())[1:]  # type: ignore[misc]
        named = {p.name: p for p in own if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)} | named
        if not any(p.kind is p.VAR_KEYWORD for p in own):
            break
    return named


def _rates_of(optimizer: Any) -> list[Any]:
    """By value, since the text of a tensor names its device."""
    rates = (group.get("lr") for group in optimizer.param_groups)
    return [rate.tolist() if isinstance(rate, Tensor) else rate for rate in rates]


def _kept_arguments(part: object) -> dict[str, Any]:
    return {key: getattr(part, key, getattr(part, f"_{key}", None)) for key in parameters_of(type(part))}


def _shown(name: str, value: Any) -> str:
    """Without anything that is particular to one process, such as an address."""
    if name == "interfaces" and isinstance(value, Sequence):
        return f"{len(value)} names"
    if isinstance(value, float) and value.is_integer():
        return repr(int(value))
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(_shown(name, each) for each in value)}]"
    if isinstance(value, synclab.codecs.Codec | synclab.routes.Route):
        kept = _kept_arguments(value)
        return f"{type(value).__name__}({', '.join(f'{key}={_shown(key, kept[key])}' for key in kept)})"
    return str(getattr(value, "__name__", type(value).__name__))
