"""Tells the experiment's tracker who left an elastic job and who joined it."""

import logging
import sys
import threading
from collections.abc import Callable
from typing import Any

from synclab.groups.elastic.events import Event

NODES_METRIC = "synclab/nodes"
_LAST_SECONDS = 5.0
log = logging.getLogger("synclab")


class Records:
    """Writes in threads of its own, since a tracker that is down must not hold up the job."""

    def __init__(self) -> None:
        self.mlflow_runs: Callable[[], list[tuple[Any, str]]] = _active_runs
        """Gives each client, with the id of its run."""
        self.log_nodes: Callable[[int, int], None] | None = None
        """For loggers of other kinds."""
        self._threads: list[threading.Thread] = []

    def write(self, events: list[Event], step: int, nodes: int) -> None:
        tags = {f"synclab.step_{step:07d}.{event.kind}.rank_{event.rank}": event.text for event in events}

        def to_mlflow(client: Any, run: str) -> None:
            client.log_metric(run, NODES_METRIC, nodes, step=step)
            for key, text in tags.items():
                client.set_tag(run, key, text)

        def start() -> None:
            if self.log_nodes is not None:
                self.log_nodes(nodes, step)
            self._threads = [thread for thread in self._threads if thread.is_alive()]
            for run in self.mlflow_runs():
                self._threads.append(threading.Thread(target=_tried, args=(to_mlflow, *run), daemon=True))
                self._threads[-1].start()

        _tried(start)

    def close(self) -> None:
        while self._threads:
            self._threads.pop().join(_LAST_SECONDS)


def active_run_id() -> str | None:
    """Of the MLflow run that the script has started, if it has."""
    run = sys.modules["mlflow"].active_run() if "mlflow" in sys.modules else None
    return None if run is None else str(run.info.run_id)


def _active_runs() -> list[tuple[Any, str]]:
    run = active_run_id()
    return [] if run is None else [(sys.modules["mlflow"].MlflowClient(), run)]


def _tried(call: Callable[..., None], *arguments: Any) -> None:
    try:
        call(*arguments)
    except Exception as error:
        log.warning("synclab: the tracker was not told who left or joined: %s", error)
