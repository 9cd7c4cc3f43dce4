"""Logs synclab's metrics, and who left or joined an elastic job, to MLflow and the loop's loggers."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from synclab.groups.elastic.events import Event

NODES_METRIC = "synclab/nodes"
# How long the end of training waits for MLflow: for who left and joined, and for the last metrics.
_LAST_EVENTS_SECONDS = 5.0
_LAST_METRICS_SECONDS = 0.5
# The share of the training thread's time that a slow logger may take for the metrics.
_LOGGER_TIME_FRACTION = 0.001
log = logging.getLogger("synclab")


class _MlflowClient(Protocol):
    """The part of ``mlflow.MlflowClient`` that is used here. The library does not depend on MLflow."""

    def log_metric(self, run_id: str, key: str, value: float, *, step: int) -> object: ...

    def log_batch(self, run_id: str, metrics: Sequence[Any]) -> object: ...

    def set_tag(self, run_id: str, key: str, value: str) -> object: ...


class Watcher:
    """Observes a training without changing it. This base does nothing; ``synclab.live`` has the real one."""

    def metrics(self) -> dict[str, float]:
        """The job's latest figures."""
        return {}

    def start(self) -> None: ...

    def after_step(self) -> None: ...

    def close(self, *, finished: bool) -> None:
        """Wait briefly for the threads, and drop the loggers."""


class Records:
    """Writes to the trackers. MLflow is called from threads, so that a server that is down delays nothing."""

    def __init__(self) -> None:
        self.mlflow_runs: Callable[[], list[tuple[_MlflowClient, str]]] = _active_runs
        """Returns each MLflow client to write to, with the id of its run."""
        self.log_metrics: Callable[[dict[str, float], int], None] | None = None
        """Logs metrics and a step to other loggers. Few are thread-safe, so the training thread calls it."""
        self._event_threads: list[threading.Thread] = []
        self._metric_threads: list[threading.Thread] = []
        self._next_logger_call = 0.0
        self._has_warned_of_metrics = False

    def write(self, events: list[Event], step: int, nodes: int) -> None:
        """Log the number of nodes, and a tag for each event."""
        tags = {f"synclab.step_{step:07d}.{event.kind}.rank_{event.rank}": event.text for event in events}

        def to_mlflow(client: _MlflowClient, run: str) -> None:
            client.log_metric(run, NODES_METRIC, nodes, step=step)
            for key, text in tags.items():
                client.set_tag(run, key, text)

        def warn(error: Exception) -> None:
            log.warning("synclab: the tracker was not told who left or joined: %s", error)

        if self.log_metrics is not None:
            _call_or_warn(warn, self.log_metrics, {NODES_METRIC: nodes}, step)
        self._event_threads = [thread for thread in self._event_threads if thread.is_alive()]
        _call_or_warn(warn, self._start_for_each_run, to_mlflow, warn, self._event_threads)

    def log(self, metrics: dict[str, float], step: int) -> None:
        """Log periodic metrics, unless MLflow is still busy with the last.

        After each call, the loop's own loggers are left out for a thousand times as long as it took.
        """

        def to_mlflow(client: _MlflowClient, run: str) -> None:
            metric = sys.modules["mlflow"].entities.Metric
            client.log_batch(
                run, [metric(name, value, milliseconds, step) for name, value in metrics.items()]
            )

        def warn(error: Exception) -> None:
            if not self._has_warned_of_metrics:
                log.warning("synclab: a tracker did not take synclab's metrics: %s", error)
            self._has_warned_of_metrics = True

        milliseconds = int(1e3 * time.time())
        began = time.monotonic()
        if self.log_metrics is not None and began >= self._next_logger_call:
            _call_or_warn(warn, self.log_metrics, metrics, step)
            self._next_logger_call = began + (time.monotonic() - began) / _LOGGER_TIME_FRACTION
        if not any(thread.is_alive() for thread in self._metric_threads):
            self._metric_threads = []
            _call_or_warn(warn, self._start_for_each_run, to_mlflow, warn, self._metric_threads)

    def close(self) -> None:
        _join_all(self._event_threads, _LAST_EVENTS_SECONDS)
        _join_all(self._metric_threads, _LAST_METRICS_SECONDS)
        # A trainer that has finished may be pickled, which its loggers' closures cannot.
        self.mlflow_runs = _active_runs
        self.log_metrics = None

    def _start_for_each_run(
        self,
        write: Callable[[_MlflowClient, str], None],
        warn: Callable[[Exception], None],
        threads: list[threading.Thread],
    ) -> None:
        for client, run in self.mlflow_runs():
            threads.append(
                threading.Thread(target=_call_or_warn, args=(warn, write, client, run), daemon=True)
            )
            threads[-1].start()


def active_run_id() -> str | None:
    """The id of the MLflow run that the script has started, or None. It never imports MLflow."""
    run = sys.modules["mlflow"].active_run() if "mlflow" in sys.modules else None
    return None if run is None else str(run.info.run_id)


def _active_runs() -> list[tuple[_MlflowClient, str]]:
    run = active_run_id()
    return [] if run is None else [(sys.modules["mlflow"].MlflowClient(), run)]


def _join_all(threads: list[threading.Thread], seconds: float) -> None:
    """Wait for the threads, at most ``seconds`` for all together, and empty the list."""
    deadline = time.monotonic() + seconds
    while threads:
        threads.pop().join(max(deadline - time.monotonic(), 0))


def _call_or_warn(warn: Callable[[Exception], None], call: Callable[..., None], *arguments: object) -> None:
    try:
        call(*arguments)
    except Exception as error:
        warn(error)
