"""Balance between rounds: batch sizes, or numbers of steps, by speed."""

from typing import TYPE_CHECKING, Any

from torch import Tensor

from synclab._checks import unknown
from synclab.balance.feeds import Turn, Turns
from synclab.balance.step_counts import REPORT_PERIOD, StepCounts
from synclab.strategies.gradient.weighted import WeightedSync
from synclab.strategies.unequal_steps.shared_clock import SharedClock

if TYPE_CHECKING:
    from pytorch_lightning import Trainer


class RoundBalance(WeightedSync, SharedClock):
    """Reports are posted every few steps and read one period later, so ranks may drift that far apart."""

    def __init__(self, *, balance: str | None, **arguments: Any) -> None:
        if balance not in (None, "batch", "steps"):
            raise ValueError(unknown("balance", balance, ["batch", "steps"]) + " Or None, for equal work.")
        super().__init__(**arguments)
        self._balance = balance
        self._counts = StepCounts(0, 1)
        self._round_samples = self._until_report = self._lookahead = 0
        self._earlier_samples: list[int] = []
        """Of the last fragments' turns, where rounds overlap."""
        self._is_filler = False

    @property
    def _round_weight(self) -> float | None:
        return None if self._balance is None else self._round_samples + sum(self._earlier_samples)

    def _ends_round_in(self, steps: int) -> bool:
        raise NotImplementedError

    def setup(self, trainer: "Trainer") -> None:
        if trainer.state.fn == "fit":
            self._round_samples, self._earlier_samples, self._until_report = 0, [], REPORT_PERIOD
            if self._balance == "batch":
                self._size_batches(trainer, None)
            elif self._balance == "steps":
                self._counts = StepCounts(self.global_rank, self.world_size)
                self._measure_speeds()
                self._share_the_clock(trainer)
        super().setup(trainer)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        super().on_train_batch_start(batch, batch_idx)
        if self._sizes is not None:
            self._is_filler = not self._sizes.shares(batch_idx)[self.global_rank]

    def backward(self, closure_loss: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return super().backward(closure_loss * 0 if self._is_filler else closure_loss, *args, **kwargs)

    def _after_batch(self, index: int) -> None:
        if self._balance == "steps":
            return
        super()._after_batch(index)
        if self._sizes is not None and self._speeds is not None and not self._syncs_gradients:
            samples = self._sizes.shares(index)[self.global_rank]
            self._round_samples += samples
            self._speeds.stopwatch.lap(samples)
            if (index + 1) % REPORT_PERIOD == 0:
                if (reports := self._speeds.collect()) is not None and self._follows_speeds:
                    self._sizes.consider(reports, index + 1)
                self._speeds.post()
            self._log_if_due()
        trainer = self._module.trainer
        self._after_cluster_batch(
            ends_epoch=trainer.is_last_batch or index + 1 == trainer.num_training_batches
        )

    def _deal(self, steps: range, loader_lookahead: int) -> Turns:
        assert self._speeds is not None
        self._lookahead = max(self._from_all_ranks(loader_lookahead))
        # A wish in the last report was about the last epoch.
        if (reports := self._speeds.collect()) is not None:
            self._counts.consider(reports, 0)
        self._speeds.stopwatch.forget()
        self._step = steps.start
        return self._counts.turns(steps, lambda step: self._ends_round_in(step - self._step))

    def _take_turn(self, turn: Turn, span: range) -> None:
        assert self._speeds is not None
        self._speeds.stopwatch.resume()
        super()._take_turn(turn, span)
        self._speeds.stopwatch.lap(1)
        self._round_samples += turn.samples

    def _after_turns(self, step: int) -> None:
        assert self._speeds is not None
        self._step = step + 1
        self._until_report -= 1
        if self._until_report > 0:
            return
        if (reports := self._speeds.collect()) is not None:
            self._counts.consider(reports, step + 1 + self._lookahead)
            if reports.stops.any():
                self._last_step = step
        self._speeds.post(stop=self._wants_cut)
        self._until_report = self._counts.report_period

    def _rank_state(self) -> dict[str, Any]:
        samples = {"round_samples": self._round_samples, "earlier_samples": self._earlier_samples}
        return {**super()._rank_state(), **samples}

    def _load_state(self, shared: dict[str, Any], own: dict[str, Any]) -> None:
        super()._load_state(shared, own)
        self._round_samples = own.get("round_samples", 0)
        self._earlier_samples = list(own.get("earlier_samples", ()))
