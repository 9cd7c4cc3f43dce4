"""Makes the Trainer evaluate and save the model that all ranks agree on, and not each rank's own replica."""

from __future__ import annotations

import warnings
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import nn

from synclab._upstream import shadowed
from synclab.groups.roll_call import ElasticRollCall, RollCall
from synclab.integrations.aliases import Loader
from synclab.integrations.hf.other_hosts import has_checkpoint
from synclab.integrations.hf.patches.resuming import checkpoint_folder
from synclab.integrations.hf.patches.stock import Replacements, Stock
from synclab.integrations.hf.shared_evaluation import SharedEvaluation
from synclab.integrations.loop.files import write_on_leader
from synclab.integrations.loop.synced_model import SyncedModel

if TYPE_CHECKING:
    from transformers import Trainer

FILE_NAME = "synclab.pt"
"""The algorithm's state, in the folder of a Trainer's checkpoint."""


class UsesOfAgreedModel(Replacements):
    """Replaces the Trainer's methods that evaluate or save the model."""

    REPLACES = ("evaluate", "predict", "evaluation_loop", "save_model", "_save_checkpoint")

    def __init__(
        self, trainer: Trainer, model: SyncedModel, roll_call: RollCall | ElasticRollCall, stock_count: Stock
    ) -> None:
        """``stock_count`` is the Trainer's own ``_get_num_items_in_batch``, which an evaluation gets back."""
        self._trainer = trainer
        self._model = model
        self._sync = model.sync
        self._group = model.sync.group
        self._roll_call = roll_call
        self._stock_count = stock_count
        self._saved: list[Path] = []

    def evaluate(self, stock: Stock, *arguments: Any, **keywords: Any) -> Any:
        """Evaluate or predict with the agreed model in place."""
        self.require_all_ranks("an evaluation")
        # Switch a schedule-free optimiser to eval before taking the mean. The Trainer would do it after, from
        # the mean's weights and this rank's own state, and so give each rank another model.
        if callable(set_to_eval := getattr(self._trainer.optimizer, "eval", None)):
            set_to_eval()
        counts_as_usual = shadowed(self._trainer, _get_num_items_in_batch=self._stock_count)
        with self._model.consensus(), counts_as_usual:
            return stock(*arguments, **keywords)

    predict = evaluate

    def evaluation_loop(self, stock: Stock, loader: Loader, *arguments: Any, **keywords: Any) -> Any:
        if self._sync.has_own_data:
            with shadowed(self._trainer, gather_scores=self._group.gather_present):
                return stock(loader, *arguments, **keywords)
        if not self._group.has_process_group and self._group.is_in:
            return SharedEvaluation(self._trainer, self._group).loop(stock, loader, *arguments, **keywords)
        return stock(loader, *arguments, **keywords)

    def save_model(self, stock: Stock, *arguments: Any, **keywords: Any) -> None:
        """Save the model, with a warning if it is not the agreed one.

        A callback may call this on one rank.
        """
        if not self._sync.agreement.holds:
            warnings.warn(
                "save_model writes this rank's own weights now. Set control.should_save.", stacklevel=2
            )
        stock(*arguments, **keywords)

    def require_all_ranks(self, call: str) -> None:
        """Wait for all ranks to reach ``call``, and raise if some have gone on without it."""
        # With a server, a rank that does not come may just be lost.
        if not self._sync.has_server:
            self._roll_call.barrier(
                call, "Let callbacks decide alike on all ranks: a logged loss is a rank's own."
            )

    def _save_checkpoint(self, stock: Stock, model: nn.Module, trial: object) -> None:
        self.require_all_ranks("a checkpoint")
        self._group.save_despite_leader_loss(partial(self._write_checkpoint, stock, model, trial))

    def _write_checkpoint(self, stock: Stock, model: nn.Module, trial: object) -> None:
        """Write the Trainer's checkpoint of the agreed model, and the algorithm's state beside it."""
        trainer = self._trainer
        folder = checkpoint_folder(trainer, trial)
        path = folder / FILE_NAME
        ends = trainer.control.should_training_stop or trainer.state.global_step >= trainer.state.max_steps
        with self._sync.agreement.for_checkpoint(ends=ends):
            if not trainer.args.save_only_model:
                with self._sync.checkpoints.saving(path) as entry:
                    write_on_leader(self._group, path, entry)
                self._saved.append(path)
            with self._group.progress.writing():
                stock(model, trial)
        # The Trainer deletes old checkpoints on the first node alone.
        own = {
            "deleted": [str(saved) for saved in self._saved if not saved.exists()],
            "best": trainer.state.best_model_checkpoint,
        }
        leaders = self._group.broadcast(own, self._group.leader)
        trainer.state.best_model_checkpoint = leaders["best"]
        self._saved = [saved for saved in self._saved if str(saved) not in leaders["deleted"]]
        for name in leaders["deleted"]:
            self._sync.checkpoints.discard(Path(name))

    def load_best_model(self, folder: str) -> None:
        """Give all ranks the best checkpoint's model. It lies on the disk of the rank that led then."""
        group = self._group
        holders = [rank for rank, has_it in group.gather_present(has_checkpoint(folder)).items() if has_it]
        # Shards can be copied only from the first node.
        if not holders or (group.sharded and group.first not in holders):
            warnings.warn(f"The job no longer has {folder}, so it keeps its last model.", stacklevel=2)
            return
        if group.rank in holders:
            self._trainer._load_best_model()
        self._sync.share_weights(holders[0])
