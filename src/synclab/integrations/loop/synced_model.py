"""The model wrapper that a training loop calls in place of DDP's."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.overrides import handle_torch_function, has_torch_function

from synclab._tensors import mapped
from synclab._upstream import names_ddp_ignores
from synclab.core.synchroniser import Synchroniser
from synclab.integrations.aliases import ModelOutput


class SyncedModel(DistributedDataParallel):
    """Calls the bare model or a real DDP wrapper, whichever the algorithm needs at the moment.

    It stays the same object when the algorithm changes. It derives from DDP only because other libraries
    recognise a wrapper by that class, and runs none of DDP's code.
    """

    broadcast_buffers = True
    device_ids = None
    process_group: Any
    is_one_call = False
    """Whether a ``TorchFunctionMode`` is to see the module as one function, and nothing inside it."""

    def __init__(
        self,
        sync: Synchroniser,
        before_forward: Callable[[], None] = lambda: None,
        after_forward: Callable[[ModelOutput], None] = lambda _output: None,
    ) -> None:
        nn.Module.__init__(self)
        self.module: nn.Module = sync.module
        self.sync = sync
        self._before_forward = before_forward
        self._after_forward = after_forward
        self._forward_was_in_no_sync = False
        self.in_consensus = False
        self.require_backward_grad_sync = True

    def show_ddp_attributes(self, ddp_arguments: Mapping[str, Any]) -> None:
        """Set the attributes that scripts read from DDP's wrapper."""
        self.process_group = dist.group.WORLD
        self.device = self.sync.group.device
        self.device_type = self.device.type
        self.device_ids = ddp_arguments.get("device_ids")
        self.dim = ddp_arguments.get("dim", 0)
        self.require_forward_param_sync = True
        self.output_device = ddp_arguments.get("output_device")
        self.parameters_to_ignore = names_ddp_ignores(self.module)
        self.broadcast_buffers = ddp_arguments.get("broadcast_buffers") is not False
        self.find_unused_parameters = bool(ddp_arguments.get("find_unused_parameters"))
        self.gradient_as_bucket_view = bool(ddp_arguments.get("gradient_as_bucket_view"))
        self.static_graph = bool(ddp_arguments.get("static_graph"))

    @property
    def accumulates(self) -> bool:
        """Whether a backward pass leaves the gradients incomplete."""
        return self._forward_was_in_no_sync or not self.require_backward_grad_sync

    # Under torch.compile, only the module is compiled.
    @torch.compiler.disable(recursive=False)  # type: ignore[untyped-decorator]
    def forward(self, *arguments: Any, **keywords: Any) -> ModelOutput:
        model, arguments, keywords, no_sync = self._begin_forward(arguments, keywords)
        try:
            if self.is_one_call:
                output = _as_one_call(model, arguments, keywords)
            else:
                output = model(*arguments, **keywords)
        finally:
            _close(no_sync)
        self._end_forward(output)
        return output

    @contextmanager
    def consensus(self, *, exchange: bool = True) -> Iterator[None]:
        """A context in which the model holds the agreed weights. Without ``exchange`` it keeps its own."""
        must_restore = exchange and self.sync.agreement.begin()
        before = self.in_consensus
        self.in_consensus = True
        has_failed = True
        try:
            yield
            has_failed = False
        finally:
            self.in_consensus = before
            if must_restore:
                self.sync.agreement.end(alone=has_failed)

    def register_comm_hook(self, state: object, hook: Callable[..., Any]) -> None:
        name = getattr(hook, "__name__", "of the script")
        self.sync.say(f"synclab: the algorithm takes the place of the communication hook {name}.")

    def join_hook(self, **_: object) -> NoReturn:
        raise RuntimeError(
            "synclab needs as many steps on every rank, and cannot serve DDP's join. Give the ranks equally "
            "many batches, as DistributedSampler does."
        )

    def __getstate__(self) -> NoReturn:
        raise TypeError(
            "sync.model cannot be copied or pickled. Use the bare model, which is sync.model.module."
        )

    def _model_for_evaluation(self) -> nn.Module:
        """The bare model. DDP would broadcast its buffers, and so hang a rank that validates alone."""
        return self.module

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _begin_forward(self, arguments: Any, keywords: Any) -> tuple[nn.Module, Any, Any, ExitStack]:
        """The module to call, its arguments, and a stack of contexts to close after the call."""
        self._before_forward()
        self.sync.note_progress()
        no_sync = ExitStack()
        if torch.is_grad_enabled():
            model = self.sync.model
            self._forward_was_in_no_sync = not self.require_backward_grad_sync
        else:
            model = self._model_for_evaluation()
        if not self.require_backward_grad_sync:
            no_sync.enter_context(self.sync.no_sync())
        if self.device_ids and model is self.module:
            arguments, keywords = mapped(lambda tensor: tensor.to(self.device), (arguments, keywords))
        return model, arguments, keywords, no_sync

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _end_forward(self, output: ModelOutput) -> None:
        if torch.is_grad_enabled():
            self._after_forward(output)


@torch.compiler.disable(recursive=False)  # type: ignore[untyped-decorator]
def _as_one_call(model: nn.Module, arguments: Any, keywords: Any) -> Any:
    """Call the model so that an active ``TorchFunctionMode`` sees one function, and not its layers."""
    # A plain tensor has a torch function only while a mode is active.
    if not has_torch_function((torch.empty(0),)):
        return model(*arguments, **keywords)
    return handle_torch_function(model, (), *arguments, **keywords)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _close(stack: ExitStack) -> None:
    stack.close()
