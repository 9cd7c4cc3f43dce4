"""The round engine: workers train alone, and meet every H steps or once."""

import copy
from typing import TYPE_CHECKING, Any, Literal

from torch import Tensor

from synclab._checks import is_count, require, require_outer_step, unknown
from synclab.codecs import Codec
from synclab.routes import Route
from synclab.strategies import replicas
from synclab.strategies.agreed_model import AgreedModel, shared_tensors
from synclab.strategies.round_balance import RoundBalance

if TYPE_CHECKING:
    from pytorch_lightning import Trainer


class ModelAveraging(RoundBalance):
    """Lets each worker train alone, and averages the models in rounds.

    Nothing is sent between rounds. Validation and checkpoints in mid-round see a temporary mean, which
    does not alter training. ``fit`` ends with one model, and raises if the ranks do not agree on it.

    Args:
        every: A number of optimiser steps, ``"epoch"``, or ``"end"`` for one average after training.
        outer_lr: The rate at which the mean delta is applied. 1 with no momentum is plain averaging.
        outer_momentum: Nesterov momentum on the mean delta (BMUF, DiLoCo).
        balance: For unequal devices: ``"batch"`` sizes batches by speed, and ``"steps"`` lets fast workers
            take more steps in a round. Deltas are then weighted by samples.
        offload: Between rounds, keep the agreed model, the momentum and the codec's error in pinned host
            memory, which leaves the GPU's memory to the activations.
        route: How the bytes travel: a name, or an object from ``synclab.routes``.
        codec: What is sent: ``None`` for exact deltas, a name, or an object from ``synclab.codecs``.
        **ddp_arguments: Passed on to ``DDPStrategy``. Those that tune DDP's buckets have no effect.
    """

    _engine_name = "round"
    _optimizers_differ = True

    def __init__(
        self,
        *,
        every: int | Literal["epoch", "end"] = 32,
        outer_lr: float = 1.0,
        outer_momentum: float = 0.0,
        balance: Literal["batch", "steps"] | None = None,
        offload: bool = False,
        route: str | Route = "native",
        codec: str | Codec | None = None,
        **ddp_arguments: Any,
    ) -> None:
        if isinstance(every, str) and every not in ("epoch", "end"):
            raise ValueError(unknown("every", every, ["epoch", "end"]) + " Or give a number of steps.")
        require(isinstance(every, str) or is_count(every), "every", every, "1 or more, 'epoch' or 'end'")
        require_outer_step(outer_lr, outer_momentum)
        require(isinstance(offload, bool), "offload", offload, "True or False")
        super().__init__(balance=balance, route=route, codec=codec, **ddp_arguments)
        self._every, self._outer_lr, self._outer_momentum = every, outer_lr, outer_momentum
        self._offload = offload
        self._forget_fit()

    def _forget_fit(self) -> None:
        self._agreed: AgreedModel | None = None
        self._round_start = 0
        self._mid_round = False
        self._set_aside: dict[str, Tensor] | None = None
        self._resumed: tuple[dict[str, Any], dict[str, Tensor]] | None = None

    def setup(self, trainer: "Trainer") -> None:
        if trainer.state.fn == "fit":
            self._forget_fit()
            self._install_hooks(trainer)
        super().setup(trainer)

    def configure_ddp(self) -> None:
        """The model stays unwrapped: DDP would send gradients and buffers at every step."""
        replicas.copy_from_rank_zero(shared_tensors(self._module))

    def on_train_start(self) -> None:
        super().on_train_start()
        self._agreed = AgreedModel(
            self._module, self._route, self._codec, self._outer_lr, self._outer_momentum
        )
        self._round_start = self._module.global_step
        if self._resumed is not None:
            shared, local = self._resumed
            self._agreed.load_state_dict(shared["agreed"])
            self._agreed.restore(local)
            self._round_start, self._mid_round = shared["round_start"], bool(local)
            self._resumed = None
        if self._offload:
            self._agreed.offload(self.root_device)

    def on_validation_end(self) -> None:
        super().on_validation_end()
        if self._agreed is not None and self._set_aside is not None:
            self._agreed.restore(self._set_aside)
            self._set_aside = None

    def on_train_end(self) -> None:
        super().on_train_end()
        # A weight-averaging callback has just put its own rank's average into the model.
        if self._agreed is not None and replicas.differing(shared_tensors(self._module)):
            self._agreed.adopt_mean()
            replicas.check_agreement(shared_tensors(self._module))
        self._agreed = None

    def lightning_module_state_dict(self) -> dict[str, Any]:
        if self._agreed is None or not self._replicas_differ() or not self._ranks_can_meet():
            return super().lightning_module_state_dict()
        local = self._agreed.adopt_mean(self._round_weight)
        state = copy.deepcopy(super().lightning_module_state_dict())
        self._agreed.restore(local)
        return state

    def teardown(self) -> None:
        self._agreed = None
        super().teardown()

    def _replicas_differ(self) -> bool:
        return self._mid_round and self._set_aside is None

    def _ends_round_in(self, steps: int) -> bool:
        since_start = self._module.global_step + steps - self._round_start
        return isinstance(self._every, int) and since_start % self._every == 0

    def _after_cluster_batch(self, *, ends_epoch: bool) -> None:
        self._mid_round = True
        if isinstance(self._every, int):
            if self._module.global_step - self._round_start >= self._every:
                self._end_round()
        elif ends_epoch:
            self._end_round_of_epoch()

    def _after_epoch(self) -> None:
        super()._after_epoch()
        self._end_round_of_epoch()

    def _end_round_of_epoch(self) -> None:
        if self._every == "epoch" and self._mid_round:
            self._end_round()

    def _end_round(self) -> None:
        assert self._agreed is not None
        self._agreed.outer_step(self._round_weight)
        self._round_samples = 0
        self._round_start, self._mid_round = self._module.global_step, False

    def _before_validation(self) -> None:
        if self._agreed is not None and self._replicas_differ():
            self._set_aside = self._agreed.adopt_mean(self._round_weight)

    def _after_training(self) -> None:
        assert self._agreed is not None
        if self._mid_round and self._every == "end":
            self._end_round()
        elif self._mid_round:
            # A cut-short round gets no momentum: the result is the model that validation last saw.
            self._agreed.adopt_mean(self._round_weight)
            self._mid_round = False
        replicas.check_agreement(shared_tensors(self._module))

    def _shared_state(self) -> dict[str, Any]:
        if self._agreed is None:
            return {}
        return {"agreed": self._agreed.state_dict(), "round_start": self._round_start}

    def _rank_state(self) -> dict[str, Any]:
        local: dict[str, Tensor] = {}
        if self._agreed is not None:
            self._agreed.await_offload()
        if self._agreed is not None and self._mid_round:
            local = self._set_aside or self._agreed.local_values()
        return {**super()._rank_state(), "local": local}

    def _load_state(self, shared: dict[str, Any], own: dict[str, Any]) -> None:
        super()._load_state(shared, own)
        self._resumed = (shared, own["local"]) if shared else None
