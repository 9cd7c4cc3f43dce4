"""The round engine: workers train alone, and meet every H steps or once."""

import copy
from typing import TYPE_CHECKING, Any, Literal

from torch import Tensor

from synclab._checks import is_count, require, require_outer_step, unknown
from synclab.codecs import Codec
from synclab.codecs.fragments import fragment_count
from synclab.routes import Route
from synclab.strategies.common import replicas
from synclab.strategies.common.replicas import shared_tensors
from synclab.strategies.rounds.agreed_model import AgreedModel
from synclab.strategies.rounds.balance import RoundBalance
from synclab.strategies.rounds.streamed_model import StreamedModel

if TYPE_CHECKING:
    from pytorch_lightning import Trainer


class ModelAveraging(RoundBalance):
    """Lets each worker train alone, and averages the models in rounds.

    Without overlap, nothing is sent between rounds. Validation and checkpoints in mid-round see a temporary
    mean, which does not alter training. ``fit`` ends with one model, and raises if the ranks do not agree.

    Args:
        every: A number of optimiser steps, ``"epoch"``, or ``"end"`` for one average after training.
        outer_lr: The rate at which the mean delta is applied. 1 with no momentum is plain averaging.
        outer_momentum: Nesterov momentum on the mean delta (BMUF, DiLoCo).
        warmup_steps: How many steps synchronise gradients, through the same route and codec, before the
            first round begins.
        overlap: Cut the model into fragments that take turns, and travel while training goes on. Each is
            still averaged once in ``every`` steps.
        balance: For unequal devices: ``"batch"`` sizes batches by speed, and ``"steps"`` lets fast workers
            take more steps in a round. Deltas are then weighted by samples.
        offload: Between rounds, keep the agreed model, the momentum and the codec's error in pinned host
            memory, which leaves the GPU's memory to the activations.
        route: How the bytes travel: a name, or an object from ``synclab.routes``.
        codec: What is sent: ``None`` for exact deltas, a name, or an object from ``synclab.codecs``.
        **ddp_arguments: Passed on to ``DDPStrategy``. Those that tune DDP act in the warm-up alone.
    """

    _engine_name = "round"
    _optimizers_differ = True

    def __init__(
        self,
        *,
        every: int | Literal["epoch", "end"] = 32,
        outer_lr: float = 1.0,
        outer_momentum: float = 0.0,
        warmup_steps: int = 0,
        overlap: bool = False,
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
        require(warmup_steps == 0 or is_count(warmup_steps), "warmup_steps", warmup_steps, "0 or more")
        require(isinstance(overlap, bool), "overlap", overlap, "True or False")
        if overlap and isinstance(every, str):
            raise ValueError(f"overlap=True needs every as a number of steps, not {every!r}.")
        if overlap and offload:
            raise ValueError("overlap=True keeps the agreed model on the device. Remove offload.")
        if warmup_steps and balance == "steps":
            raise ValueError("A warm-up has equal steps. Use balance='batch', or warmup_steps=0.")
        super().__init__(balance=balance, route=route, codec=codec, **ddp_arguments)
        self._every, self._outer_lr, self._outer_momentum = every, outer_lr, outer_momentum
        self._warmup_steps, self._overlap, self._offload = warmup_steps, overlap, offload
        self._forget_fit()

    def _forget_fit(self) -> None:
        self._agreed: AgreedModel | None = None
        self._syncs_gradients = self._warmup_steps > 0
        self._round_start = self._next_fragment = 0
        self._mid_round = False
        self._set_aside: dict[str, Tensor] | None = None
        self._resumed: tuple[dict[str, Any], dict[str, Any]] | None = None

    def setup(self, trainer: "Trainer") -> None:
        if trainer.state.fn == "fit":
            self._forget_fit()
        super().setup(trainer)

    def configure_ddp(self) -> None:
        """Outside a warm-up the model stays unwrapped: DDP would send gradients and buffers at every step."""
        if self._syncs_gradients:
            super().configure_ddp()
        else:
            replicas.copy_from_rank_zero(shared_tensors(self._module))

    def on_train_start(self) -> None:
        super().on_train_start()
        if self._resumed is not None or not self._warms_up:
            self._begin_rounds()

    @property
    def _starts_in_step(self) -> bool:
        return self._syncs_gradients

    @property
    def _warms_up(self) -> bool:
        return self._module.global_step < self._warmup_steps

    @property
    def _fragments(self) -> int:
        return fragment_count(int(self._every), unequal_steps=self._balance == "steps")

    def _begin_rounds(self) -> None:
        if self._syncs_gradients:
            self._end_warm_up()
        rule = self._module, self._route, self._codec, self._outer_lr, self._outer_momentum
        self._agreed = StreamedModel(*rule, self._fragments) if self._overlap else AgreedModel(*rule)
        self._round_start = self._module.global_step
        if self._resumed is not None:
            shared, own = self._resumed
            self._agreed.load_state_dict(shared["agreed"])
            self._agreed.load_rank_state(own)
            self._agreed.restore(own["local"])
            self._round_start, self._mid_round = shared["round_start"], bool(own["local"])
            self._next_fragment = shared.get("next_fragment", 0) % self._fragments if self._overlap else 0
            self._resumed = None
        if self._offload:
            self._agreed.offload(self.root_device)

    def _end_warm_up(self) -> None:
        self._unwrap()
        self._syncs_gradients = False
        if self._resumed is not None:
            return
        # DDP would have sent rank 0's buffers before the next batch.
        shared, parameters = shared_tensors(self._module), dict(self._module.named_parameters())
        replicas.copy_from_rank_zero({name: shared[name] for name in shared if name not in parameters})
        if self._codec is not None:
            self._codec.load_state_dict({})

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
        self._end_rounds()

    def lightning_module_state_dict(self) -> dict[str, Any]:
        if self._agreed is None or not self._replicas_differ() or not self._ranks_can_meet():
            return super().lightning_module_state_dict()
        local = self._agreed.adopt_mean(self._round_weight)
        state = copy.deepcopy(super().lightning_module_state_dict())
        self._agreed.restore(local)
        return state

    def teardown(self) -> None:
        self._end_rounds()
        super().teardown()

    def _end_rounds(self) -> None:
        if isinstance(self._agreed, StreamedModel):
            self._agreed.close()
        self._agreed = None

    def _agreed_values(self) -> dict[Tensor, Tensor]:
        """With overlap the replicas never agree, but all hold the same θ."""
        return self._agreed.values() if isinstance(self._agreed, StreamedModel) and self._mid_round else {}

    def _replicas_differ(self) -> bool:
        return self._mid_round and self._set_aside is None

    def _ends_round_in(self, steps: int) -> bool:
        since_start = self._module.global_step + steps - self._round_start
        return isinstance(self._every, int) and not self._overlap and since_start % self._every == 0

    def _after_cluster_batch(self, *, ends_epoch: bool) -> None:
        if self._syncs_gradients:
            if not self._warms_up:
                self._begin_rounds()
            return
        self._mid_round = True
        if self._overlap:
            self._send_due_fragments()
        elif isinstance(self._every, int):
            if self._module.global_step - self._round_start >= self._every:
                self._end_round()
        elif ends_epoch:
            self._end_round_of_epoch()

    def _send_due_fragments(self) -> None:
        assert isinstance(self._agreed, StreamedModel) and isinstance(self._every, int)
        step, fragments = self._module.global_step, self._fragments
        while (step - self._round_start) * fragments >= (self._next_fragment + 1) * self._every:
            self._agreed.send(self._next_fragment, self._round_weight)
            self._earlier_samples = [self._round_samples, *self._earlier_samples][: fragments - 1]
            self._round_samples, self._next_fragment = 0, (self._next_fragment + 1) % fragments
            if self._next_fragment == 0:
                self._round_start += self._every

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
        if self._agreed is None:
            return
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
        self._agreed.settle()
        place = {"round_start": self._round_start, "next_fragment": self._next_fragment}
        return {"agreed": self._agreed.state_dict(), **place}

    def _rank_state(self) -> dict[str, Any]:
        if self._agreed is None:
            return {**super()._rank_state(), "local": {}}
        self._agreed.settle()
        local = (self._set_aside or self._agreed.local_values()) if self._mid_round else {}
        return {**super()._rank_state(), **self._agreed.rank_state(), "local": local}

    def _load_state(self, shared: dict[str, Any], own: dict[str, Any]) -> None:
        super()._load_state(shared, own)
        self._resumed = (shared, own) if "agreed" in shared else None
