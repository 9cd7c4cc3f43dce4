"""The object that a script gets from ``DistributedDataParallel(...)`` under ``synclab.enable``."""

from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from synclab._mixing import mix_in
from synclab.core.wrapper import building_wrapper, builds_wrapper
from synclab.integrations import enabled
from synclab.integrations.aliases import ModelOutput
from synclab.integrations.ddp.patches import pickled_as_ddp, set_static_graph
from synclab.integrations.ddp.training import ScriptTraining
from synclab.integrations.loop.synced_model import SyncedModel

_UNSUPPORTED_ARGUMENTS = "device_mesh", "mixed_precision", "delay_all_reduce_named_params"


class StandIn(SyncedModel):
    """The script's wrapper, which reports its calls and forwards them to the training's ``SyncedModel``.

    It is a separate object so that synclab can tell when the script has dropped it.
    """

    def begin(self, training: ScriptTraining, ddp_arguments: dict[str, Any]) -> None:
        """Initialise an object whose class has just been changed to this one."""
        SyncedModel.__init__(self, training.model.sync)
        self.show_ddp_attributes(ddp_arguments)
        self._training = training
        self._ddp_arguments = ddp_arguments

    @torch.compiler.disable(recursive=False)  # type: ignore[untyped-decorator]
    def forward(self, *arguments: Any, **keywords: Any) -> ModelOutput:
        return self._model_to_call()(*arguments, **keywords)

    def __reduce_ex__(self, _protocol: object) -> tuple[Any, ...]:
        """Pickle or copy this as a stock wrapper, which loads without synclab."""
        arguments: dict[str, Any] = self._ddp_arguments | {"init_sync": False}
        with building_wrapper():
            stock = DistributedDataParallel(self.module, **arguments)
        return pickled_as_ddp(stock)

    def _set_static_graph(self) -> None:
        self.static_graph = True

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _model_to_call(self) -> nn.Module:
        sync = self.sync
        self._training.before_forward()
        if self.static_graph:
            set_static_graph(sync.model)
        if not torch.is_grad_enabled() and sync.running and sync.is_under_ddp:
            # The script was written for DDP, which shares rank 0's buffers before an evaluation.
            sync.note_progress()
            return sync.model
        self._training.model.require_backward_grad_sync = self.require_backward_grad_sync
        return self._training.model


def take_over(wrapper: Any, given: dict[str, Any]) -> bool:
    """Turn a new DDP ``wrapper`` into a ``StandIn``, from its constructor's arguments.

    False if it stays DDP's.
    """
    if builds_wrapper.get() or not dist.is_initialized():
        return False
    assert enabled.new_algorithm is not None
    module = given.pop("module")
    name = f"DistributedDataParallel({type(module).__name__})"
    if reason := _unsupported_reason(module, given):
        enabled.say(f"{name} stays as it is, since {reason}.", is_leader=dist.get_rank() == 0)
        return False
    given.pop("process_group", None)
    algorithm = enabled.new_algorithm()
    training = ScriptTraining(module, algorithm, given, wrapper)
    enabled.note_takeover(name, algorithm, training.is_leader)
    if type(wrapper) is DistributedDataParallel:
        wrapper.__class__ = StandIn
    else:
        mix_in(wrapper, type(wrapper), StandIn)
    wrapper.begin(training, given)
    return True


def _unsupported_reason(module: nn.Module, given: dict[str, Any]) -> str | None:
    """Why this wrapper must stay a stock one, or None."""
    group = given.get("process_group")
    if dist.get_world_size() == 1:
        return "the job has one rank"
    if group is not None and dist.get_world_size(group) != dist.get_world_size():
        return "its process group has only some of the job's ranks"
    if not any(parameter.requires_grad for parameter in module.parameters()):
        return "it has nothing to train"
    if len({parameter.device for parameter in module.parameters()}) > 1:
        return "the model lies on several devices"
    if any(isinstance(layer, DistributedDataParallel) for layer in module.modules()):
        return "it holds another wrapper"
    return next((f"synclab cannot serve {name}=" for name in _UNSUPPORTED_ARGUMENTS if given.get(name)), None)
