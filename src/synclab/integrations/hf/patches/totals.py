"""Counts the Trainer's tokens, operations and logged loss without a collective in every step."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from synclab._upstream import shadowed
from synclab.core.synchroniser import Synchroniser
from synclab.integrations.aliases import Batch
from synclab.integrations.hf.patches.stock import Replacements, Stock

if TYPE_CHECKING:
    from transformers import Trainer


class Totals(Replacements):
    """Replaces the methods in which the Trainer adds numbers up over all ranks.

    Their collectives would make ranks wait for each other between the algorithm's exchanges.
    """

    REPLACES = ("_track_num_input_tokens", "_maybe_log_save_evaluate", "store_flos")

    def __init__(self, trainer: Trainer, sync: Synchroniser, batch_index: Callable[[], int]) -> None:
        self._trainer = trainer
        self._sync = sync
        self._batch_index = batch_index
        self.counted_tokens = 0
        """All ranks' tokens, up to when the ranks last added theirs up."""
        self._own_tokens = 0
        """The tokens that this rank has seen since then."""

    def _track_num_input_tokens(self, stock: Stock, inputs: Batch) -> None:
        """Count input tokens.

        In local steps, each rank assumes that the others have seen as many as it has.
        """
        state = self._trainer.state
        if further := self._sync.batches.further(self._batch_index()):
            counted = inputs.keys() & {
                getattr(self._trainer.model, "main_input_name", "input_ids"),
                "attention_mask",
            }
            inputs = {key: torch.cat([part[key].flatten() for part in (inputs, *further)]) for key in counted}
        if self._sync.is_under_ddp:
            with self._sync.stopwatch.paused():
                stock(inputs)
            self.counted_tokens = state.num_input_tokens_seen
        elif inputs:
            state.num_input_tokens_seen = self._own_tokens
            with shadowed(self._trainer.accelerator, gather=lambda tokens: tokens):
                stock(inputs)
            self._own_tokens = state.num_input_tokens_seen
            state.num_input_tokens_seen = self.counted_tokens + self._sync.group.size * self._own_tokens

    def _maybe_log_save_evaluate(
        self, stock: Stock, loss: Tensor, norm: Tensor | float | None, *more: Any, **keywords: Any
    ) -> None:
        """In local steps, log this rank's own loss first, so that the stock method gathers none."""
        trainer = self._trainer
        steps = trainer.state.global_step - trainer._globalstep_last_logged
        if trainer.control.should_log and steps > 0 and not self._sync.is_under_ddp:
            total = loss.item()
            rate = keywords.get("learning_rate")
            loss.zero_()
            trainer._total_loss_scalar += total
            trainer._globalstep_last_logged = trainer.state.global_step
            logs = {"loss": total / steps}
            if norm is not None:
                logs["grad_norm"] = float(norm)
            logs["learning_rate"] = trainer._get_learning_rate() if rate is None else rate
            start_time = more[-1]
            trainer.log(logs, start_time)
        stock(loss, norm, *more, **keywords)

    def store_flos(self, stock: Stock) -> None:
        """Add up the ranks' floating-point operations, and in local steps their tokens too."""
        if self._sync.is_under_ddp:
            stock()
            return
        trainer = self._trainer
        counts = self._sync.group.gather_present((float(trainer.current_flos), int(self._own_tokens)))
        for flos, tokens in counts.values():
            trainer.state.total_flos += flos
            self.counted_tokens += tokens
        trainer.state.num_input_tokens_seen = self.counted_tokens
        trainer.current_flos = 0
        self._own_tokens = 0
