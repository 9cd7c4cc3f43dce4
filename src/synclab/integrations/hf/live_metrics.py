"""Hands the live view's metrics to a Trainer's callbacks, and so to its ``report_to``."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from synclab._checks import is_a
from synclab._upstream import shadowed
from synclab.core.records import Records

# These would print every figure. MLflow gets them from a thread, in which it cannot hold up training.
_LEFT_OUT = "PrinterCallback", "ProgressCallback", "NotebookProgressCallback", "MLflowCallback"


@contextmanager
def logging_metrics(trainer: Any, records: Records) -> Iterator[None]:
    """The metrics go with the next training loss that the Trainer logs.

    A call of their own would come on the leader alone, and hang a callback that meets the other ranks.
    """
    handler = trainer.callback_handler
    waiting: dict[str, float] = {}

    def on_log(own: Callable[..., Any], args: Any, state: Any, control: Any, logs: Any, **more: Any) -> Any:
        if not waiting or not logs.keys() & {"loss", "train_loss"}:
            return own(args, state, control, logs, **more)
        with_metrics = logs | waiting
        waiting.clear()
        with ExitStack() as stack:
            for callback in handler.callbacks:
                if is_a(callback, *_LEFT_OUT):
                    stack.enter_context(shadowed(callback, on_log=partial(_with_logs, callback.on_log, logs)))
            return own(args, state, control, with_metrics, **more)

    records.log_metrics = lambda metrics, _step: waiting.update(metrics)
    with shadowed(handler, on_log=partial(on_log, handler.on_log)):
        yield


def _with_logs(on_log: Callable[..., Any], logs: dict[str, Any], /, *arguments: Any, **keywords: Any) -> Any:
    return on_log(*arguments, **keywords | {"logs": logs})
