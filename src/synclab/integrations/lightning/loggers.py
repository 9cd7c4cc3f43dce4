"""Hands synclab's records to a Lightning Trainer's loggers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from synclab._checks import is_a
from synclab.core.records import Records

if TYPE_CHECKING:
    from pytorch_lightning import Trainer


def connect_loggers(trainer: Trainer, records: Records) -> None:
    """Send the live metrics to the Trainer's loggers.

    An MLflow logger is used through its client instead, from a thread, so that it cannot hold up training.
    """
    runs_of_the_script = records.mlflow_runs

    def mlflow_runs() -> list[tuple[Any, str]]:
        loggers: list[Any] = [logger for logger in trainer.loggers if is_a(logger, "MLFlowLogger")]
        return [(logger.experiment, logger.run_id) for logger in loggers] or runs_of_the_script()

    def log_metrics(metrics: dict[str, float], step: int) -> None:
        for logger in trainer.loggers:
            if not is_a(logger, "MLFlowLogger"):
                logger.log_metrics(dict(metrics), step=step)

    records.mlflow_runs = mlflow_runs
    records.log_metrics = log_metrics
