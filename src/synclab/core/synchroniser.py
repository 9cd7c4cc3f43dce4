"""Ties an algorithm to a replica, its samples and its saved state. Integrations talk to this alone."""

import warnings
from collections.abc import Callable, Sequence

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from synclab._checks import is_a
from synclab._tensors import copied_to
from synclab._upstream import around_buffer_broadcasts, detach_reducer
from synclab.core import preflight
from synclab.core.algorithm import Algorithm, Replica, State
from synclab.core.rng_state import rng_state, set_rng_state
from synclab.core.shares import Epoch, Shares
from synclab.core.updates import UpdateListener

STATE_VERSION = 1
_RNG_STATE = "dice"  # its key in the stored format


class Synchroniser:
    """``model`` is what to call in a training step: the module, or DDP around it."""

    def __init__(
        self, algorithm: Algorithm, replica: Replica, wrap: Callable[[nn.Module], DistributedDataParallel]
    ) -> None:
        self.algorithm, self.replica, self.group, self._wrap = algorithm, replica, replica.group, wrap
        self.model: nn.Module = replica.module
        self.running = self._has_started = self._in_epoch = False
        self.reductions = 0
        self._frozen: list[Tensor] = []
        self.set_aside: dict[str, Tensor] | None = None
        self._local_names: list[str] = []
        self._resumed: tuple[State, State] | None = None
        self._updates = UpdateListener(algorithm.after_update)
        facts = preflight.of_model(replica.module)
        self.group.require_equal("models", facts, "Build the same model on every rank.")
        algorithm.attach(replica)
        self._fit_wrapper()
        if not algorithm.syncs_gradients:
            # With one seed on all ranks, no weight has to cross a slow link.
            tensors = replica.tensors()
            self.group.copy_from_rank_zero({name: tensors[name] for name in self.group.differing(tensors)})

    @property
    def shares(self) -> Shares:
        return self.replica.shares

    def start(self, optimizers: Sequence[Optimizer], step: int) -> None:
        algorithm, replica = self.algorithm, self.replica
        replica.optimizers, replica.step = optimizers, step
        self._updates.listen_to(optimizers)
        self._refuse_what_needs_lockstep()
        algorithm.start()
        if (codec := algorithm.spec().codec) is not None:
            codec.load_state_dict({})
        if self._resumed is not None:
            self._resume(*self._resumed)
        if algorithm.syncs_gradients or not algorithm.spec().local_optimizers:
            advice = "The replicas would drift apart. Scale a rate by the world size, not by devices."
            self.group.require_equal("optimisers", preflight.of_optimizers(optimizers), advice)
        self._fit_wrapper()
        self._resumed, self.running, self._has_started = None, True, True

    def begin_epoch(self, epoch: Epoch) -> None:
        self._in_epoch = True
        self.algorithm.before_epoch()
        self.shares.begin_epoch(epoch)

    def begin_batch(self, index: int) -> None:
        self._fit_wrapper()
        self._updates.listen_to(self.replica.optimizers)
        self.shares.begin_batch(index, syncs_gradients=self.model is not self.replica.module)

    def end_batch(self) -> None:
        self.algorithm.after_batch(self.shares.end_batch())

    def reach_step(self, step: int) -> None:
        if step != self.replica.step:
            self.replica.step = step
            self.algorithm.after_step()
            if self.algorithm.syncs_gradients and self.model is self.replica.module:
                self._local_names = []
            self._fit_wrapper()

    def end_epoch(self) -> None:
        if self._in_epoch:
            self._in_epoch = False
            self.algorithm.after_epoch()

    def agree(self) -> bool:
        """Put the agreed model in place. True unless it was already, and so ``disagree`` must follow."""
        if not self.running or self.set_aside is not None:
            return False
        self.set_aside = {} if self._keeps_own_buffers else self.algorithm.agree()
        self._local_names = list(self.set_aside)
        return True

    def disagree(self) -> None:
        if self.set_aside:
            self.replica.adopt(self.set_aside)
        self.set_aside = None
        self.shares.stopwatch.forget()

    def finish(self) -> None:
        self.disagree()
        if self.running and not self._keeps_own_buffers:
            self.algorithm.finish()
        self.running, self._local_names = False, []

    def equalise(self) -> None:
        """After ``finish``, and after whatever else has changed the weights at the end of training."""
        self.running = False
        self.shares.speeds.collect()
        if not self.algorithm.syncs_gradients:
            self.group.average_where_different(self.replica.tensors())

    def close(self) -> None:
        self.running = False
        self._updates.listen_to(())
        self.algorithm.close()
        self.shares.close()
        self._unwrap()

    def state(self) -> State:
        """All ranks call this, after an ``agree`` at the same step. Rank 0 gets the whole state."""
        algorithm, replica, first = self.algorithm, self.replica, self.group.rank == 0
        spec = algorithm.spec()
        own: State = {"precision": {} if replica.scaler is None else replica.scaler.state_dict()}
        if self._has_started:
            # Rank 0's optimisers are stored where they would be without synclab.
            tensors, optimizers = replica.tensors(), replica.optimizers if spec.local_optimizers else ()
            own |= algorithm.local_state() | self.shares.state_dict()
            own |= {
                "local": self.set_aside or {name: tensors[name] for name in self._local_names},
                "route": spec.route.state_dict(),
                "codec": {} if spec.codec is None else spec.codec.state_dict(),
                "codec_name": type(spec.codec).__name__,
                "optimizers": [] if first else [each.state_dict() for each in optimizers],
            }
        own[_RNG_STATE] = rng_state(self.group.device)
        return {
            "version": STATE_VERSION,
            "engine": algorithm.state_name,
            "shared": copied_to("cpu", algorithm.shared_state()) if first and self._has_started else None,
            "ranks": self.group.gather(copied_to("cpu", own), to=0),
        }

    def load_state(self, saved: State | None, optimizers: Sequence[Optimizer]) -> None:
        """Before ``start``. The module holds the checkpoint's weights, and the optimisers rank 0's state."""
        self._resumed = None
        if saved is not None and saved["version"] > STATE_VERSION:
            raise RuntimeError(
                f"This checkpoint has synclab format {saved['version']}, and this synclab reads up to "
                f"{STATE_VERSION}. Upgrade synclab."
            )
        if saved is None or saved["engine"] != self.algorithm.state_name:
            cause: str | None = f"holds no state of {type(self.algorithm).__name__}"
        elif len(saved["ranks"]) != self.group.size:
            cause = f"was saved by {len(saved['ranks'])} ranks, not {self.group.size}"
        elif not (cause := self.algorithm.obstacle_to_loading(saved["shared"] or {})):
            # A rank that was lost before the checkpoint takes up rank 0's state, but not its RNG state.
            own = saved["ranks"][self.group.rank] or {**saved["ranks"][0], _RNG_STATE: None}
            self._resumed = saved["shared"], own
            if own.get("precision") and self.replica.scaler is not None:
                self.replica.scaler.load_state_dict(own["precision"])
            for optimizer, state in zip(optimizers, own.get("optimizers", ()), strict=False):
                optimizer.load_state_dict(state)
            return
        self._warn(
            f"The checkpoint {cause}. All ranks resume from its weights and optimiser state; "
            "codec errors, outer momentum, shares and the place in the round start afresh."
        )

    @property
    def _keeps_own_buffers(self) -> bool:
        return isinstance(self.model, DistributedDataParallel) and not self.model.broadcast_buffers

    def _resume(self, shared: State | None, own: State) -> None:
        if own.get(_RNG_STATE) is not None:
            set_rng_state(own[_RNG_STATE], self.group.device)
        if shared is None:
            return
        self.algorithm.load_state(shared, own)
        self.replica.adopt(own.get("local", {}))
        self.shares.load_state_dict(own)
        spec = self.algorithm.spec()
        spec.route.load_state_dict(own["route"])
        if own["codec_name"] == type(spec.codec).__name__ and spec.codec is not None:
            spec.codec.load_state_dict(own["codec"])
        elif own["codec"]:
            self._warn(f"The checkpoint has the codec {own['codec_name']}, whose errors are dropped.")

    def _warn(self, text: str) -> None:
        if self.group.rank == 0:
            warnings.warn(text, stacklevel=3)

    def _refuse_what_needs_lockstep(self) -> None:
        spec, name = self.algorithm.spec(), type(self.algorithm).__name__
        if not spec.auto and spec.engine != "gradient" and shards_optimizer(self.replica):
            raise ValueError(
                f"ZeroRedundancyOptimizer makes the ranks share every step, which under {name} they do not. "
                "Use a plain optimiser, or gradient sync."
            )
        if spec.unequal_steps and any(isinstance(m, nn.SyncBatchNorm) for m in self.replica.module.modules()):
            raise ValueError(
                f"Under {name} ranks take unequal numbers of steps, so SyncBatchNorm would wait for ever. "
                "Use plain BatchNorm."
            )

    def _fit_wrapper(self) -> None:
        module, wanted = self.replica.module, self.algorithm.syncs_gradients
        # DDP fixes its parameters when it wraps the model, and would let an unfrozen layer drift apart.
        if not wanted or any(parameter.requires_grad for parameter in self._frozen):
            self._unwrap()
        if wanted and self.model is module:
            self._frozen = [parameter for parameter in module.parameters() if not parameter.requires_grad]
            wrapper = self.model = self._wrap(module)
            wrapper.register_comm_hook(None, self._average)
            # There a fast rank waits for a slow one's loader.
            around_buffer_broadcasts(wrapper, self.shares.stopwatch.paused())

    def _unwrap(self) -> None:
        if isinstance(self.model, DistributedDataParallel):
            detach_reducer(self.model)
        self.model, self._frozen = self.replica.module, []

    def _average(self, _state: None, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
        if bucket.is_last():
            self.reductions += 1
            self.shares.stopwatch.pause()
        return self.algorithm.average(bucket)


def shards_optimizer(replica: Replica) -> bool:
    return any(is_a(optimizer, "ZeroRedundancyOptimizer") for optimizer in replica.optimizers)
