"""Detects optimiser steps through PyTorch's step hooks, whichever optimiser the user's loop calls.

The synchroniser has one ``UpdateListener``. An *update* is a ``step()`` that moves the weights, as against
one that is skipped.
"""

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
        """For an integration that counts the steps itself. It is called for skipped updates too."""
        self.on_step_end: Callable[[Optimizer], None] = _ignore
        self._hooks: dict[Optimizer, ExitStack] = {}
        self._stepping: Optimizer | None = None
        """The optimiser whose outermost ``step()`` is running."""
        self._depth = 0
        self._awaits_closure = False
        self._is_in_closure = False
        self._is_update = False
        self._types_ignoring_closures: set[type] = set()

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
        """Called when any optimiser of this process begins a step, before its own hooks."""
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
        for replaced in [hooked for hooked in self._hooks if self._owner_of(hooked) is None]:
            self._hooks.pop(replaced).close()
        for optimizer in optimizers:
            # Lightning also takes objects that only look like optimisers. Their inner ones get hooks
            # when they first step.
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
        """Make an unknown optimiser the replica's if it holds any of its parameters.

        Returns whether it does.
        """
        parameters = set(_parameters_of(optimizer))
        if parameters.isdisjoint(self._replica.module.parameters()):
            return False
        known = self._replica.optimizers
        placed = [old if parameters.isdisjoint(_parameters_of(old)) else optimizer for old in known]
        self._set_optimizers(list(dict.fromkeys([*placed, optimizer])))
        return True

    def _is_outermost(self, optimizer: Optimizer) -> bool:
        return optimizer is self._stepping and self._depth == 1

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _before_step(
        self, optimizer: Optimizer, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Call | None:
        """The last pre-hook. Begins the update, or wraps the closure to do that once gradients exist."""
        if not self._is_outermost(optimizer):
            return None
        try:
            self.on_step_begin(self._owner_of(optimizer) or optimizer)
        except BaseException:
            self._stepping = None
            raise
        closure = arguments[1] if len(arguments) > 1 else keywords.get("closure")
        if not callable(closure) or type(optimizer) in self._types_ignoring_closures:
            self._begin_update(optimizer)
            return None
        self._awaits_closure = True
        wrapped = self._wrap_closure(optimizer, closure)
        if len(arguments) > 1:
            return (arguments[0], wrapped, *arguments[2:]), keywords
        return arguments, keywords | {"closure": wrapped}

    def _wrap_closure(self, optimizer: Optimizer, closure: Callable[..., Any]) -> Callable[..., Any]:
        """A closure that runs ``closure``, and begins the update after its first call."""

        def wrapped(*arguments: Any, **keywords: Any) -> Any:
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
                if loss is not None or any(
                    parameter.grad is not None for parameter in _parameters_of(optimizer)
                ):
                    self._begin_update(optimizer)
                else:
                    self._replica.edits.detect()
            return loss

        return wrapped

    def _begin_update(self, optimizer: Optimizer) -> None:
        self._replica.edits.detect()
        # A fused optimiser is called even where the loss scaler has found an overflow.
        if self._algorithm.hears_updates and not getattr(optimizer, "found_inf", False):
            self._is_update = True
            with torch.no_grad():
                _unscale_for_fused(optimizer)
                self._algorithm.before_update(optimizer)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _after_update(self, optimizer: Optimizer, *_: object) -> None:
        if not self._is_outermost(optimizer):
            return
        if self._awaits_closure:
            # Only now does it show that this optimiser never calls its closure.
            self._types_ignoring_closures.add(type(optimizer))
        if self._is_update:
            self._algorithm.after_update(optimizer)
        self._replica.edits.after_update()

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _leave_step(self, optimizer: Optimizer, *_: object) -> None:
        if self._is_outermost(optimizer):
            self._stepping = None
            self.on_step_end(self._owner_of(optimizer) or optimizer)
        elif optimizer is self._stepping:
            self._depth -= 1


def optimizers_of(module: nn.Module, candidates: Sequence[Optimizer]) -> list[Optimizer]:
    """The outermost ``candidates`` that hold parameters of the module, in the order of those parameters."""
    indices: dict[Tensor, int] = {parameter: index for index, parameter in enumerate(module.parameters())}
    first_indices = {}
    for optimizer in candidates:
        own = [indices[parameter] for parameter in _parameters_of(optimizer) if parameter in indices]
        if own:
            first_indices[optimizer] = min(own)
    outermost = [inner for inner in first_indices if not any(_holds(owner, inner) for owner in first_indices)]
    return sorted(outermost, key=first_indices.__getitem__)


@cache
def _hook_all_optimizers() -> None:
    """Register the global pre-hook. It is never removed, which could break a step on another thread."""
    register_optimizer_step_pre_hook(_notify_listeners)


def _notify_listeners(optimizer: Optimizer, *_: object) -> None:
    for listener in tuple(_listeners):
        listener.enter_step(optimizer)


def _ignore(_optimizer: Optimizer) -> None:
    pass


def _parameters_of(optimizer: Optimizer) -> list[Tensor]:
    groups = getattr(optimizer, "param_groups", ())
    return [parameter for group in groups for parameter in group["params"]]


def _holds(owner: Optimizer, inner: Optimizer) -> bool:
    """Whether ``inner`` is an attribute of ``owner``, or lies in a list, tuple or dict that is."""
    for value in vars(owner).values():
        if value is inner:
            return True
        if isinstance(value, list | tuple | dict):
            members = value.values() if isinstance(value, dict) else value
            if any(member is inner for member in members):
                return True
    return False


def _unscale_for_fused(optimizer: Any) -> None:
    """Unscale the gradients now. A fused optimiser would do so only inside its kernel."""
    if (scale := getattr(optimizer, "grad_scale", None)) is not None:
        for parameter in _parameters_of(optimizer):
            if parameter.grad is not None:
                parameter.grad.div_(scale.to(parameter.device))
        optimizer.grad_scale = None
