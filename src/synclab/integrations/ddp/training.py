"""Trains one model that a DDP script has wrapped, as if the script had called ``attach``."""

import atexit
import gc
import itertools
import math
import multiprocessing.util
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer
from torch.utils.data import DataLoader

from synclab._frames import callers, site_outside
from synclab.balance.ledger import has_own_iteration, unsplittable_reason
from synclab.core.algorithm import Algorithm
from synclab.core.updates import optimizers_of
from synclab.integrations import enabled
from synclab.integrations.aliases import Batch
from synclab.integrations.ddp import own_loaders
from synclab.integrations.ddp.dealt_pass import DealtPass
from synclab.integrations.ddp.loaders import LoaderWatch, WatchedPass
from synclab.integrations.ddp.patches import listeners
from synclab.integrations.ddp.pauses import Pauses
from synclab.integrations.loop.attached import Attached
from synclab.integrations.loop.joining import require_usable, unwrapped
from synclab.integrations.loop.observing import Collective, observing

# In these a rank is likely to wait for one that validates or saves.
_WAITING_COLLECTIVES = "barrier", "monitored_barrier", "broadcast", "broadcast_object_list"
_NEEDS_LOADER = (
    "Batches can follow the devices' speeds where the training thread takes them from one DataLoader with "
    "a DistributedSampler, which has no __iter__ of its own and is not inside itertools.cycle."
)
_MAY_DIFFER = (
    "batch sizes may follow the devices' speeds. If the script's shapes, loss or metrics count on batches of "
    "{0}, give the algorithm max_batch_size={0} (with --set, under synclab wrap)."
)
_NEEDS_ONE_MODEL = "Batches can follow the devices' speeds where the script trains one wrapped model."
_NEEDS_REDUCTION = (
    "Batches can follow the devices' speeds with --lossy, or with --set reduction=mean if the loss is a mean "
    "of the samples' own terms."
)
_OWN_DATA_NEEDS_LOADER = (
    "With own_data=True, synclab must count and hand out the training batches. So let the training thread "
    "take them from one DataLoader, for one wrapped model. That loader may have no __iter__ of its own, and "
    "must not be inside itertools.cycle."
)
_trainings: list["ScriptTraining"] = []


class ScriptTraining(Attached):
    """An ``Attached`` that finds the optimisers, loader, pauses and end by watching the script."""

    def __init__(
        self, module: nn.Module, algorithm: Algorithm, ddp_arguments: dict[str, Any], wrapper: object
    ) -> None:
        """Training lasts until the script drops the ``wrapper``, wraps the module again, or exits."""
        _refuse_what_a_script_cannot_do(algorithm)
        require_usable(module, algorithm, ddp_arguments)
        for earlier in list(_trainings):
            earlier._leave_if_replaced(module)
        super().__init__(module, [], algorithm, None, None, None, ddp_arguments)
        self._wrapper = weakref.ref(wrapper)
        self._thread = threading.current_thread()
        self._listener = self._passes.listener
        self._pauses = Pauses(self._sync, self._listener, lambda: self._pause("a validation or a checkpoint"))
        self._loaders = LoaderWatch()
        self._loaders.is_on = self._sync.batches.can_balance and not self._sync.batches.need_stated_reduction
        self._lacks_optimizers = False
        self._hooks = ExitStack()
        self._hooks.enter_context(observing(self._around_collective))
        self._listener.before_any_step = self._pauses.before_step
        # A rank that multiprocessing has forked runs no atexit function.
        self._hooks.callback(multiprocessing.util.Finalize(None, _leave_at_exit, exitpriority=0).cancel)
        for registry in (_trainings, listeners):
            registry.append(self)
            self._hooks.callback(registry.remove, self)

    def before_forward(self) -> None:
        """Take a call of the wrapper for a training batch, or without gradients for a sign of a pause."""
        module = self.model.module
        if self not in _trainings:
            return
        if not torch.is_grad_enabled():
            self._note_pause("no_grad" if module.training else "eval")
        elif self._listener.is_in_training_mode or not self._sync.running:
            self._pauses.go_on()
            self._pauses.end()
            self._begin_training()
        self._loaders.forget()

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def before_eval(self, module: nn.Module) -> None:
        own = self.model.module
        # A compiled module passes the call on to its only child, which the script may hold too.
        if module is own or [module] == list(own.children()):
            self._note_pause("eval")

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def before_state_dict(self, module: nn.Module) -> None:
        if self._sync.trains_alone and not set(self.model.module.modules()).isdisjoint(module.modules()):
            self._note_pause("state_dict")

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def before_save(self) -> None:
        self._note_pause("save")

    def position_in(self, loader: DataLoader[Any]) -> int | None:
        """Under ``own_data``, the position in the node's data at which a training pass begins.

        Otherwise None.
        """
        if not self._sync.has_own_data:
            return None
        if loader is self._given_loader and torch.is_grad_enabled():
            return int(self._dealt_loader.position())
        return 0 if torch.is_grad_enabled() and self._listener.is_in_training_mode else None

    def watch(self, loader: DataLoader[Any], batches: Iterator[Batch]) -> Iterator[Batch]:
        return self._loaders.watch(loader, batches)

    def leave(self) -> None:
        """End training, because the script exits or destroys its process group."""
        error = sys.exception() or getattr(sys, "last_value", None)
        if isinstance(error, SystemExit) and not error.code:
            error = None
        if error is not None and self._sync.batches.were_unequal:
            enabled.say(_MAY_DIFFER.format(self._sync.batches.size), is_leader=True)
        try:
            if error is None:
                self._pauses.leave()
                self._sync.settle()
        finally:
            self._close(error, finished=error is None)

    def _close(self, error: BaseException | None, *, finished: bool = False) -> None:
        self._hooks.close()
        super()._close(error, finished=finished)

    def _leave_if_replaced(self, new_module: nn.Module) -> None:
        """End this training if every rank has dropped its wrapper, or is wrapping its parameters again."""
        gc.collect()
        is_wrapped_again = not set(self.model.module.parameters()).isdisjoint(new_module.parameters())
        # A rank may wait here while another still validates.
        self._pauses.begin("wrapping", wants_model=False)
        self._pauses.go_on()
        if all(self._group.gather(is_wrapped_again or self._wrapper() is None)):
            self.leave()

    def _note_pause(self, sign: str, *, wants_model: bool = True) -> None:
        """Pass on a sign of a pause, if it comes from the script's training thread."""
        if not self._sync.trains_alone or threading.current_thread() is not self._thread:
            return
        if not (wants_model and _called_by_synclab()):
            # Signs count by call site: one may read the weights in every step, and another only to save them.
            self._pauses.begin((sign, site_outside("synclab", "torch")), wants_model=wants_model)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _around_collective(self, collective: Collective, call: Callable[[], Any]) -> Any:
        if collective.name in _WAITING_COLLECTIVES:
            self._note_pause(collective.name, wants_model=False)
        self._pauses.go_on()
        return call()

    # The optimisers

    def _begin_training(self) -> None:
        is_first = not self._sync.running
        if is_first or (self._lacks_optimizers and self._optimizers):
            self._find_optimizers()
            self._start(self._sync.step)
        if is_first or self._is_in_dealt_pass:
            self._find_loader()

    def _find_optimizers(self) -> None:
        """Search the heap for the model's optimisers and scaler, which may be older than any hook of ours."""
        gc.collect()
        found = [
            item for item in gc.get_objects() if issubclass(type(item), Optimizer | torch.amp.GradScaler)
        ]
        scalers = [item for item in found if not isinstance(item, Optimizer) and item.is_enabled()]
        self._sync.scaler = scalers[0] if len(scalers) == 1 else None
        candidates = [unwrapped(item, "optimizer") for item in found if isinstance(item, Optimizer)]
        self._listener.follow(optimizers_of(self.model.module, candidates), in_order=False)
        self._lacks_optimizers = not self._optimizers

    # The loader

    @property
    def _is_in_dealt_pass(self) -> bool:
        return isinstance(self._listener.own_batches, DealtPass)

    def _find_loader(self) -> None:
        """At the first batch of a pass, agree with the other ranks on whether synclab deals the rest."""
        fresh = self._loaders.fresh()
        dealable = [watched for watched in fresh if self._can_deal(watched.loader)]
        current = self._listener.own_batches
        if isinstance(current, DealtPass) and current.has_batch(fresh, dealable):
            return
        if not self._loaders.is_on:
            self._keep_own_batches(_NEEDS_REDUCTION)
        elif any(other._sync.running for other in _trainings if other is not self):
            self._keep_own_batches(_NEEDS_ONE_MODEL)
        elif all(self._group.gather(len(fresh) == len(dealable) == 1 and not self._is_replayed(fresh[0]))):
            self._deal(dealable[0])
        else:
            self._keep_own_batches(_NEEDS_LOADER)

    def _can_deal(self, loader: DataLoader[Any]) -> bool:
        # Only the stock iterator is watched, so a subclass would work on synclab's batches a second time.
        if has_own_iteration(loader):
            return False
        return self._sync.has_own_data or unsplittable_reason(loader, self._group.size) is None

    def _is_replayed(self, watched: WatchedPass) -> bool:
        """Whether ``itertools.cycle`` keeps this pass's batches, and would repeat unequal ones unweighted."""
        # Searching the heap takes a while, so only the first pass is checked.
        if self._is_in_dealt_pass:
            return False
        holders = gc.get_referrers(watched)
        if adapters := [holder for holder in holders if isinstance(holder, Iterator)]:
            # As in cycle(enumerate(loader)), or with a generator between the two.
            holders += gc.get_referrers(*adapters)
        return any(isinstance(holder, itertools.cycle) for holder in holders)

    def _keep_own_batches(self, reason: str) -> None:
        """Leave the batches to the script from now on, and tell the user the ``reason``."""
        if self._sync.has_own_data:
            raise ValueError(_OWN_DATA_NEEDS_LOADER)
        self._passes.end_own_batch()
        self._loaders.is_on = False
        self._follow_own_batches(reason)
        if self._sync.batches.can_balance:
            self._sync.batches.return_to_equal(reason)
            enabled.say(f"batch sizes stay equal. {reason}", is_leader=self.is_leader)

    def _deal(self, watched: WatchedPass) -> None:
        """Take over a pass, whose further batches then come from synclab's version of its loader."""
        # Reuse it across epochs, and with it the loader's persistent workers.
        if watched.loader is not self._given_loader:
            self._dealt_loader = self._sync.batches.dealt_from(watched.loader, may_resume=True)
            self._given_loader = watched.loader
            if self._sync.has_own_data:
                own_loaders.require_length(watched.loader, len(self._dealt_loader))
        last = self._listener.own_batches
        if not isinstance(last, DealtPass) and (self._sync.is_auto or not self._sync.has_own_data):
            enabled.say(_MAY_DIFFER.format(watched.loader.batch_size), is_leader=self.is_leader)
        depth = last.depth if isinstance(last, DealtPass) else 0
        self._listener.own_batches = DealtPass(self._sync, self._passes, watched, self._dealt_loader, depth)


def _refuse_what_a_script_cannot_do(algorithm: Algorithm) -> None:
    name = type(algorithm).__name__
    if algorithm.elastic:
        raise ValueError(
            "A script that starts its own process group cannot be elastic, since no node could join that "
            "again. Call synclab.attach in place of init_process_group and DistributedDataParallel."
        )
    spec = algorithm.spec()
    if math.isinf(spec.every) and not spec.one_shot and not spec.has_server:
        raise ValueError("synclab cannot tell where a script's epochs end. Give every= as a number of steps.")
    if spec.unequal_steps:
        raise ValueError(
            f"Under this {name} ranks take unequal numbers of steps, and a script for DDP counts its own. "
            "Take --lossy, or call synclab.attach and count by sync.step."
        )


def _called_by_synclab() -> bool:
    """Whether the patched function was called by synclab itself, and not by the script."""
    return any(module.startswith(("synclab.core.", "synclab.integrations.loop.")) for module, _ in callers())


@atexit.register
def _leave_at_exit() -> None:
    for training in [training for training in _trainings if training.is_unfinished]:
        training.leave()
