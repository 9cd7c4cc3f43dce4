"""Hears of the steps of whichever optimiser holds the replica's parameters."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cache
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook

from synclab._upstream import hook_first_after_step, hook_last_before_step, running_step_hooks
from synclab.core.algorithm import Algorithm, Replica

Call = tuple[tuple[Any, ...], dict[str, Any]]
"""The arguments of ``step``, the optimiser first, and its keywords."""

_listeners: "WeakSet[UpdateListener]" = WeakSet()


class UpdateListener:
    """Calls the algorithm's ``before_update`` and ``after_update``, and keeps ``replica.optimizers`` current.

    Only the outermost ``step()`` counts. An optimiser that is new takes the place of those with which it
    shares a parameter.
    """

    def __init__(self, algorithm: Algorithm, replica: Replica) -> None:
        self._algorithm = algorithm
        self._replica = replica
        self.on_step_begin: Callable[[Optimizer], None] = _ignore
        """For an integration that counts the steps itself. It hears of skipped updates too."""
        self.on_step_end: Callable[[Optimizer], None] = _ignore
        self._hooks: dict[Optimizer, ExitStack] = {}
        self._stepping: Optimizer | None = None
        self._depth = 0
        self._awaits_closure = False
        self._is_in_closure = False
        self._is_update = False
        self._ignore_closures: set[type] = set()

    def listen_to(self, optimizers: Sequence[Optimizer]) -> None:
        """Take these as the replica's optimisers. Call it outside their steps, or in a closure."""
        _hook_all_optimizers()
        _listeners.add(self)
        if not self._is_in_closure:
            # A step that raised has run no post-hook.
            self._stepping = None
        self._set_optimizers(list(optimizers))

    def close(self) -> None:
        _listeners.discard(self)
        self.on_step_begin = _ignore
        self.on_step_end = _ignore
        while self._hooks:
            self._hooks.popitem()[1].close()

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def enter_step(self, optimizer: Optimizer) -> None:
        """Any optimiser of this process has been called, and none of its own hooks has run yet."""
        if self._stepping is not None:
            self._depth += optimizer is self._stepping
        elif self._owner_of(optimizer) is not None or self._adopt(optimizer):
            self._stepping = optimizer
            self._depth = 1
            self._is_update = False
            self._awaits_closure = False
            self._hook(optimizer)
            # The user's own pre-hooks may still change the gradients.
            hook_last_before_step(optimizer, self._before_step)

    def _set_optimizers(self, optimizers: list[Optimizer]) -> None:
        self._replica.optimizers = optimizers
        for replaced in [each for each in self._hooks if self._owner_of(each) is None]:
            self._hooks.pop(replaced).close()
        for optimizer in optimizers:
            # Lightning also takes objects that only look like optimisers. Their inner ones are heard.
            if isinstance(optimizer, Optimizer):
                self._hook(optimizer)

    def _hook(self, optimizer: Optimizer) -> None:
        if optimizer not in self._hooks:
            hooks = self._hooks[optimizer] = ExitStack()
            hooks.enter_context(running_step_hooks(optimizer))
            hooks.enter_context(optimizer.register_step_pre_hook(self._before_step))
            hooks.enter_context(hook_first_after_step(optimizer, self._after_update))
            hooks.enter_context(optimizer.register_step_post_hook(self._leave_step))

    def _owner_of(self, optimizer: Optimizer) -> Optimizer | None:
        """The replica's optimiser that is this one, or that holds it, as SAM holds its base optimiser."""
        known = self._replica.optimizers
        if optimizer in known:
            return optimizer
        return next((owner for owner in known if _holds(owner, optimizer)), None)

    def _adopt(self, optimizer: Optimizer) -> bool:
        parameters = set(_parameters_of(optimizer))
        if parameters.isdisjoint(self._replica.module.parameters()):
            return False
        known = self._replica.optimizers
        placed = [each if parameters.isdisjoint(_parameters_of(each)) else optimizer for each in known]
        self._set_optimizers(list(dict.fromkeys([*placed, optimizer])))
        return True

    def _is_outermost(self, optimizer: Optimizer) -> bool:
        return optimizer is self._stepping and self._depth == 1

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _before_step(
        self, optimizer: Optimizer, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Call | None:
        if not self._is_outermost(optimizer):
            return None
        try:
            self.on_step_begin(self._owner_of(optimizer) or optimizer)
        except BaseException:
            self._stepping = None
            raise
        closure = arguments[1] if len(arguments) > 1 else keywords.get("closure")
        if not callable(closure) or type(optimizer) in self._ignore_closures:
            self._begin_update(optimizer)
            return None
        self._awaits_closure = True
        heard = self._heard(optimizer, closure)
        if len(arguments) > 1:
            return (arguments[0], heard, *arguments[2:]), keywords
        return arguments, keywords | {"closure": heard}

    def _heard(self, optimizer: Optimizer, closure: Callable[..., Any]) -> Callable[..., Any]:
        def heard(*arguments: Any, **keywords: Any) -> Any:
            self._is_in_closure = True
            try:
                loss = closure(*arguments, **keywords)
            except BaseException:
                self._stepping = None
                raise
            finally:
                self._is_in_closure = False
            if self._awaits_closure:
                self._awaits_closure = False
                # Lightning calls the optimiser even where training_step has returned None.
                if loss is not None or any(each.grad is not None for each in _parameters_of(optimizer)):
                    self._begin_update(optimizer)
                else:
                    self._replica.edits.look()
            return loss

        return heard

    def _begin_update(self, optimizer: Optimizer) -> None:
        self._replica.edits.look()
        # A fused optimiser is called even where the loss scaler has found an overflow.
        if self._algorithm.hears_updates and not getattr(optimizer, "found_inf", False):
            self._is_update = True
            with torch.no_grad():
                _unscale_for_fused(optimizer)
                self._algorithm.before_update(optimizer)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _after_update(self, optimizer: Optimizer, *_: Any) -> None:
        if not self._is_outermost(optimizer):
            return
        if self._awaits_closure:
            # Only now does it show that this optimiser never calls its closure.
            self._ignore_closures.add(type(optimizer))
        if self._is_update:
            self._algorithm.after_update(optimizer)
        self._replica.edits.after_update()

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _leave_step(self, optimizer: Optimizer, *_: Any) -> None:
        if self._is_outermost(optimizer):
            self._stepping = None
            self.on_step_end(self._owner_of(optimizer) or optimizer)
        elif optimizer is self._stepping:
            self._depth -= 1


def optimizers_of(module: nn.Module, candidates: Sequence[Optimizer]) -> list[Optimizer]:
    """Those that step some of the module's parameters, in their order, without any that another holds."""
    places: dict[Tensor, int] = {parameter: place for place, parameter in enumerate(module.parameters())}
    first_places = {}
    for optimizer in candidates:
        if own := [places[each] for each in _parameters_of(optimizer) if each in places]:
            first_places[optimizer] = min(own)
    outermost = [each for each in first_places if not any(_holds(other, each) for other in first_places)]
    return sorted(outermost, key=first_places.__getitem__)


@cache
def _hook_all_optimizers() -> None:
    """Once and for good: a change to PyTorch's global hooks would break a step on another thread."""
    register_optimizer_step_pre_hook(_tell_listeners)


def _tell_listeners(optimizer: Optimizer, *_: Any) -> None:
    for listener in tuple(_listeners):
        listener.enter_step(optimizer)


def _ignore(_optimizer: Optimizer) -> None:
    pass


def _parameters_of(optimizer: Optimizer) -> list[Tensor]:
    groups = getattr(optimizer, "param_groups", ())
    return [parameter for group in groups for parameter in group["params"]]


def _holds(owner: Optimizer, inner: Optimizer) -> bool:
    for value in vars(owner).values():
        members = value.values() if isinstance(value, dict) else value
        if value is inner or (isinstance(value, list | tuple | dict) and any(m is inner for m in members)):
            return True
    return False


def _unscale_for_fused(optimizer: Any) -> None:
    """A fused optimiser would divide by the loss scale only within its kernel."""
    if (scale := getattr(optimizer, "grad_scale", None)) is not None:
        for parameter in _parameters_of(optimizer):
            if parameter.grad is not None:
                parameter.grad.div_(scale.to(parameter.device))
        optimizer.grad_scale = None
