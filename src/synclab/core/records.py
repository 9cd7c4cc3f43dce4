"""Tells the experiment's trackers how the job stands, and who left an elastic job or joined it."""

import logging
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from synclab.groups.elastic.events import Event

NODES_METRIC = "synclab/nodes"
# How long the end of training waits for MLflow: for who left and joined, and for the last metrics.
_LAST_EVENTS_SECONDS = 5.0
_LAST_METRICS_SECONDS = 0.5
# The share of the training thread's time that a slow logger may take for the metrics.
_LOGGER_SHARE = 0.001
log = logging.getLogger("synclab")


class Watcher:
    """Follows a training, and changes nothing of it. This one does nothing: see ``synclab.live``."""

    def metrics(self) -> dict[str, float]:
        """The job's latest figures."""
        return {}

    def start(self) -> None: ...

    def after_step(self) -> None: ...

    def close(self, *, finished: bool) -> None: ...


class Records:
    """Writes to MLflow in threads of its own, since a tracker that is down must not hold up the job."""

    def __init__(self) -> None:
        self.mlflow_runs: Callable[[], list[tuple[Any, str]]] = _active_runs
        """Gives each client, with the id of its run."""
        self.log_metrics: Callable[[dict[str, float], int], None] | None = None
        """For loggers of other kinds, with the step. Few are safe in threads, so training's calls it."""
        self._event_threads: list[threading.Thread] = []
        self._metric_threads: list[threading.Thread] = []
        self._logger_rests_until = 0.0
        self._has_warned_of_metrics = False

    def write(self, events: list[Event], step: int, nodes: int) -> None:
        tags = {f"synclab.step_{step:07d}.{event.kind}.rank_{event.rank}": event.text for event in events}

        def to_mlflow(client: Any, run: str) -> None:
            client.log_metric(run, NODES_METRIC, nodes, step=step)
            for key, text in tags.items():
                client.set_tag(run, key, text)

        def warn(error: Exception) -> None:
            log.warning("synclab: the tracker was not told who left or joined: %s", error)

        if self.log_metrics is not None:
            _tried(warn, self.log_metrics, {NODES_METRIC: nodes}, step)
        self._event_threads = [thread for thread in self._event_threads if thread.is_alive()]
        _tried(warn, self._start_for_each_run, to_mlflow, warn, self._event_threads)

    def log(self, metrics: dict[str, float], step: int) -> None:
        """Metrics of which newer ones will follow. A tracker that is slow gets fewer of them."""

        def to_mlflow(client: Any, run: str) -> None:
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
        if self.log_metrics is not None and began >= self._logger_rests_until:
            _tried(warn, self.log_metrics, metrics, step)
            self._logger_rests_until = began + (time.monotonic() - began) / _LOGGER_SHARE
        if not any(thread.is_alive() for thread in self._metric_threads):
            self._metric_threads = []
            _tried(warn, self._start_for_each_run, to_mlflow, warn, self._metric_threads)

    def close(self) -> None:
        while self._event_threads:
            self._event_threads.pop().join(_LAST_EVENTS_SECONDS)
        while self._metric_threads:
            self._metric_threads.pop().join(_LAST_METRICS_SECONDS)
        # A trainer that has finished may be pickled, which its loggers' closures cannot.
        self.mlflow_runs = _active_runs
        self.log_metrics = None

    def _start_for_each_run(
        self,
        write: Callable[[Any, str], None],
        warn: Callable[[Exception], None],
        threads: list[threading.Thread],
    ) -> None:
        for client, run in self.mlflow_runs():
            threads.append(threading.Thread(target=_tried, args=(warn, write, client, run), daemon=True))
            threads[-1].start()


def active_run_id() -> str | None:
    """Of the MLflow run that the script has started, if it has."""
    run = sys.modules["mlflow"].active_run() if "mlflow" in sys.modules else None
    return None if run is None else str(run.info.run_id)


def _active_runs() -> list[tuple[Any, str]]:
    run = active_run_id()
    return [] if run is None else [(sys.modules["mlflow"].MlflowClient(), run)]


def _tried(warn: Callable[[Exception], None], call: Callable[..., None], *arguments: Any) -> None:
    try:
        call(*arguments)
    except Exception as error:
        warn(error)
