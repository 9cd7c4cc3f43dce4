"""Hands the live view's metrics to a Trainer's callbacks, and so to its ``report_to``."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from synclab._checks import is_a
from synclab._upstream import shadowed
from synclab.core.records import Records

if TYPE_CHECKING:
    from transformers import Trainer, TrainerControl, TrainerState, TrainingArguments

# These would print every figure. MLflow gets them from a thread, in which it cannot hold up training.
_LEFT_OUT = "PrinterCallback", "ProgressCallback", "NotebookProgressCallback", "MLflowCallback"


@contextmanager
def logging_metrics(trainer: Trainer, records: Records) -> Iterator[None]:
    """A context in which synclab's metrics are added to the next training loss that the Trainer logs.

    A separate log call would come on the leader alone, and hang any callback that runs a collective.
    """
    handler = trainer.callback_handler
    pending: dict[str, float] = {}

    def on_log(
        stock: Callable[..., Any],
        args: TrainingArguments,
        state: TrainerState,
        control: TrainerControl,
        logs: dict[str, float],
        **more: Any,
    ) -> Any:
        if not pending or not logs.keys() & {"loss", "train_loss"}:
            return stock(args, state, control, logs, **more)
        with_metrics = logs | pending
        pending.clear()
        with ExitStack() as stack:
            for callback in handler.callbacks:
                if is_a(callback, *_LEFT_OUT):
                    stack.enter_context(shadowed(callback, on_log=partial(_with_logs, callback.on_log, logs)))
            return stock(args, state, control, with_metrics, **more)

    records.log_metrics = lambda metrics, _step: pending.update(metrics)
    with shadowed(handler, on_log=partial(on_log, handler.on_log)):
        yield


def _with_logs(on_log: Callable[..., Any], logs: dict[str, Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Call a callback's ``on_log`` with ``logs`` in place of those that it was given."""
    return on_log(*arguments, **keywords | {"logs": logs})
