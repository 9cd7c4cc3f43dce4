"""The check, before the first step, that all ranks have the same settings, model and optimisers.

A difference would otherwise hang the job, or let the replicas drift apart in silence. The ``of_*`` functions
describe one rank's objects as ``Facts``, which the replica group gathers and gives to ``require_equal``.
"""

import hashlib
import inspect
from collections.abc import Collection, Mapping, Sequence

from torch import Tensor, nn
from torch.optim import Optimizer

import synclab
from synclab._source import identity, without_origin
from synclab._upstream import names_ddp_ignores

Facts = dict[str, str]
"""Values as text, under the names that an error message gives them."""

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
    """Raise a ValueError that lists where any rank's facts differ from rank 0's, if they do."""
    first = of_each_rank[0]
    differences = {}
    for rank, facts in enumerate(of_each_rank):
        for key in first | facts:
            if key not in differences and differ(key, first, facts):
                expected = first.get(key, "absent")
                found = facts.get(key, "absent")
                differences[key] = f"{key} is {expected} on rank 0, but {found} on rank {rank}"
    if differences:
        shown = list(differences.values())[:_MOST_DIFFERENCES]
        hidden = len(differences) - _MOST_DIFFERENCES
        more = f"; and {hidden} more" if hidden > 0 else ""
        advice = advice_on(differences, advice)
        raise ValueError(f"The ranks differ in their {what}: {'; '.join(shown)}{more}. {advice}")


def differ(key: str, facts: Facts, other_facts: Facts) -> bool:
    """Whether two ranks differ in the fact ``key``. Where synclab was installed from does not count."""
    if key == _SOURCE:
        return without_origin(facts.get(key, "")) != without_origin(other_facts.get(key, ""))
    return facts.get(key) != other_facts.get(key)


def advice_on(keys: Collection[str], otherwise: str) -> str:
    """The advice for ranks that differ in these facts: ``otherwise``, unless synclab's source differs."""
    return "Install the same commit of synclab on every host." if _SOURCE in keys else otherwise


def of_arguments(kind: type, given: Mapping[str, object]) -> Facts:
    """The constructor arguments of class ``kind``, with their defaults, except those local to a host."""
    arguments = {name: parameter.default for name, parameter in parameters_of(kind).items()} | dict(given)
    return {name: _shown(name, arguments[name]) for name in arguments if name not in _LOCAL_ARGUMENTS}


def of_algorithm(algorithm: object) -> Facts:
    """An algorithm's class and arguments, and the version of synclab's source."""
    facts = {"the algorithm": type(algorithm).__name__, _SOURCE: identity()}
    return facts | of_arguments(type(algorithm), _kept_arguments(algorithm))


def of_model(module: nn.Module) -> Facts:
    """The dtype, shape and order of a model's parameters and persistent buffers, and which are frozen."""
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


def of_optimizers(optimizers: Sequence[Optimizer]) -> Facts:
    """The class and learning rates of each optimiser."""
    return {
        f"optimiser {number}": f"{type(optimizer).__name__} with lr {_rates_of(optimizer)}"
        for number, optimizer in enumerate(optimizers)
    }


def parameters_of(kind: type) -> dict[str, inspect.Parameter]:
    """The named parameters of a class's constructor, and of each base class that gets its ``**kwargs``."""
    variadic = (inspect.Parameter.VAR_KEYWORD, inspect.Parameter.VAR_POSITIONAL)
    named: dict[str, inspect.Parameter] = {}
    for owner in kind.__mro__[:-1]:
        own = list(inspect.signature(owner.__init__).parameters.values())[1:]  # type: ignore[misc]
        named = {parameter.name: parameter for parameter in own if parameter.kind not in variadic} | named
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in own):
            break
    return named


def _rates_of(optimizer: Optimizer) -> list[object]:
    """Each parameter group's learning rate, as plain numbers: a tensor's text would name its device."""
    rates = (group.get("lr") for group in optimizer.param_groups)
    return [rate.tolist() if isinstance(rate, Tensor) else rate for rate in rates]


def _kept_arguments(part: object) -> dict[str, object]:
    """The constructor arguments of an object, read from its attributes ``name`` or ``_name``."""
    return {key: getattr(part, key, getattr(part, f"_{key}", None)) for key in parameters_of(type(part))}


def _shown(name: str, value: object) -> str:
    """An argument as text, without anything particular to one process, such as a memory address."""
    if name == "interfaces" and isinstance(value, Sequence):
        return f"{len(value)} names"
    if isinstance(value, float) and value.is_integer():
        return repr(int(value))
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(_shown(name, item) for item in value)}]"
    if isinstance(value, synclab.codecs.Codec | synclab.routes.Route):
        kept = _kept_arguments(value)
        return f"{type(value).__name__}({', '.join(f'{key}={_shown(key, kept[key])}' for key in kept)})"
    return str(getattr(value, "__name__", type(value).__name__))
