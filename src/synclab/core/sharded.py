"""Models that FSDP2 has sharded inside each node. An algorithm then sees this device's shards."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.hooks import RemovableHandle

from synclab._checks import is_a
from synclab._tensors import is_sharded, mapped
from synclab.core.algorithm import Algorithm

INSTEAD_OF_ZERO = (
    "synclab cannot carry a model that DeepSpeed or the Trainer shards over all nodes. Shard it with FSDP2 "
    "inside each node instead: see 'Coming from ZeRO' in docs/in-your-project.md."
)
NO_TRIAL = "A sharded model's loss cannot be tried on one rank alone."


def meshes_of(module: nn.Module) -> set[tuple[int, ...]]:
    """The sets of ranks over which its parameters are sharded."""
    sharded: list[Any] = list(filter(is_sharded, module.parameters()))
    return {tuple(mesh.mesh.flatten().tolist()) for mesh in {each.device_mesh for each in sharded}}


def refuse_what_shards_cannot_do(algorithm: Algorithm, module: nn.Module) -> None:
    for name in (
        name for name, each in module.named_parameters() if each.requires_grad and not is_sharded(each)
    ):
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
    """Those that ``fully_shard`` was called on."""
    return [each for each in module.modules() if is_a(each, "FSDPModule")]


@contextmanager
def hooking_gathered(module: nn.Module, hook: Callable[[Tensor], Tensor | None]) -> Iterator[None]:
    """``hook`` gets the gradients of the whole parameters, which are in place only during a pass."""
    hooked: dict[Tensor, RemovableHandle] = {}

    def before_forward(part: nn.Module, _inputs: Any) -> None:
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
    """With whole tensors on the host, for a rank that is to ``keep`` them. All of a node call this."""

    def whole(tensor: Any) -> Any:
        if not is_sharded(tensor):
            return tensor
        gathered = tensor.detach().to(tensor.device_mesh.device_type).full_tensor()
        return gathered.cpu() if keep else None

    return mapped(whole, state)


def for_module(state: Mapping[str, Any], module: nn.Module) -> Mapping[str, Any]:
    """An ordinary ``state_dict``, cut as the module is."""
    if not meshes_of(module):
        return state
    own = module.state_dict()
    return {name: _cut_like(own.get(name), value) for name, value in state.items()}


def for_optimizer(state: dict[str, Any], optimizer: Optimizer) -> dict[str, Any]:
    """The same for an optimiser's, which may also hold this device's shards alone."""
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    if not any(map(is_sharded, parameters)):
        return state
    return state | {
        "state": {
            number: {key: _cut_like(parameters[number], value) for key, value in values.items()}
            for number, values in state["state"].items()
        }
    }


def _cut_like(model: Any, value: Any) -> Any:
    if not is_sharded(model) or not isinstance(value, Tensor):
        return value
    # Imported late, since it takes a second.
    from torch.distributed.tensor import DTensor, distribute_tensor

    where = model.device_mesh, model.placements
    if value.shape == model.shape:
        return distribute_tensor(value, *where, src_data_rank=None).clone()
    if value.shape == model.to_local().shape:
        return DTensor.from_local(value.to(model.device), *where, shape=model.shape, stride=model.stride())
    return value
