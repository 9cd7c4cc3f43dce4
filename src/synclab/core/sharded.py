"""Support for models that FSDP2 shards within each node: checks, hooks and checkpoint conversion.

The node is then one replica, and an algorithm sees only this device's shards.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

from synclab._checks import is_a
from synclab._tensors import is_sharded, mapped
from synclab.core.algorithm import Algorithm

ADVICE_ON_SHARDING = (
    "synclab cannot carry a model that DeepSpeed or the Trainer shards over all nodes. Shard it with FSDP2 "
    "inside each node instead: see 'Coming from ZeRO' in docs/in-your-project.md."
)
NO_TRIAL = "A sharded model's loss cannot be tried on one rank alone."


def meshes_of(module: nn.Module) -> set[tuple[int, ...]]:
    """The sets of ranks over which the module's parameters are sharded. Empty if none is."""
    sharded: list[Any] = list(filter(is_sharded, module.parameters()))
    return {tuple(mesh.mesh.flatten().tolist()) for mesh in {parameter.device_mesh for parameter in sharded}}


def refuse_what_shards_cannot_do(algorithm: Algorithm, module: nn.Module) -> None:
    """Raise if a trained parameter is not sharded, or if the algorithm's ranks take unequal steps."""
    for name, parameter in module.named_parameters():
        if parameter.requires_grad and not is_sharded(parameter):
            raise ValueError(
                f"{name} is trained but not sharded, so a node's devices would not share its gradient. "
                "Call fully_shard on a module that holds it, too."
            )
    spec = algorithm.spec()
    if spec.unequal_steps:
        raise ValueError(
            f"Under this {type(algorithm).__name__} ranks take unequal numbers of steps, which the "
            "devices of a sharded node cannot. Use Auto, gradient sync, partial averaging, or model "
            "averaging without balance='steps'."
        )


def sharding_modules(module: nn.Module) -> list[nn.Module]:
    """The submodules on which ``fully_shard`` was called."""
    return [submodule for submodule in module.modules() if is_a(submodule, "FSDPModule")]


@contextmanager
def hooking_gathered(module: nn.Module, hook: Callable[[Tensor], Tensor | None]) -> Iterator[None]:
    """Context in which ``hook`` gets the gradient of each unsharded parameter, before FSDP reduces it."""
    hooked: dict[Tensor, RemovableHandle] = {}

    def before_forward(part: nn.Module, _inputs: object) -> None:
        for parameter in part.parameters():
            if parameter.requires_grad and not is_sharded(parameter) and parameter not in hooked:
                hooked[parameter] = parameter.register_hook(hook)

    handles = [part.register_forward_pre_hook(before_forward) for part in sharding_modules(module)]
    try:
        yield
    finally:
        for handle in (*handles, *hooked.values()):
            handle.remove()


def unsharded(state: Any, *, keep: bool) -> Any:
    """``state`` with each sharded tensor gathered on the host, or as None unless this rank is to ``keep`` it.

    All devices of a node call this.
    """

    def whole(tensor: Any) -> Any:
        if not is_sharded(tensor):
            return tensor
        gathered = tensor.detach().to(tensor.device_mesh.device_type).full_tensor()
        return gathered.cpu() if keep else None

    return mapped(whole, state)


def for_module(state: Mapping[str, Any], module: nn.Module) -> Mapping[str, Any]:
    """An ordinary ``state_dict``, sharded as the module is so that it can be loaded."""
    if not meshes_of(module):
        return state
    own = module.state_dict()
    return {name: _sharded_like(own.get(name), value) for name, value in state.items()}


def for_optimizer(state: dict[str, Any], optimizer: Optimizer) -> dict[str, Any]:
    """An optimiser's ``state_dict``, sharded as its parameters are. It may hold whole tensors or shards."""
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    if not any(map(is_sharded, parameters)):
        return state
    return state | {
        "state": {
            number: {key: _sharded_like(parameters[number], value) for key, value in values.items()}
            for number, values in state["state"].items()
        }
    }


def _sharded_like(reference: Any, value: Any) -> Any:
    if not is_sharded(reference) or not isinstance(value, Tensor):
        return value
    # Imported late, since it takes a second.
    from torch.distributed.tensor import DTensor, distribute_tensor

    layout = reference.device_mesh, reference.placements
    if value.shape == reference.shape:
        return distribute_tensor(value, *layout, src_data_rank=None).clone()
    if value.shape == reference.to_local().shape:
        return DTensor.from_local(
            value.to(reference.device), *layout, shape=reference.shape, stride=reference.stride()
        )
    return value
