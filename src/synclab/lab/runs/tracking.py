"""Mirrors runs in MLflow. Only launchers write to it, never ranks."""

import hashlib
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

# MLflow reads this on import.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from synclab.lab.config.spec import RunSpec, flatten
from synclab.lab.errors import describe
from synclab.lab.files import exclusively
from synclab.lab.runs.folder import Result, RunFolder
from synclab.lab.runs.listing import STORE, Listing

_STATUS = {"ok": "FINISHED", "diverged": "FAILED", "failed": "FAILED"}
_PARENT = "mlflow.parentRunId"
# Left to itself, MLflow tries a server that is down for minutes.
_UNLESS_SET = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


class Tracker:
    """Writes one study's runs to MLflow, each under a parent run that stands for the study.

    A failure of MLflow is reported once, and costs no run: ``publish`` can make up for it later.
    """

    def __init__(self, listing: Listing | None) -> None:
        """Open the experiment and the parent run of ``listing``. Without one, the tracker does nothing."""
        self._disabled = listing is None
        self._uploading = True
        if listing is None:
            return
        self._listing = listing
        # Not on import: a fork of the server takes its caller's environment.
        os.environ.update({**_UNLESS_SET, **os.environ, "MLFLOW_DISABLE_TELEMETRY": "true"})
        uri = os.environ.get("MLFLOW_TRACKING_URI")
        store = STORE.resolve()
        # Processes that create the store's tables at the same time corrupt it.
        with self._tolerant(), nullcontext() if uri else exclusively(store.with_name(f"{STORE}.lock")):
            if not uri and not store.exists():
                _create_store(store)
            self._client = MlflowClient(uri or f"sqlite:///{store}")
            self._experiment = self._open_experiment(listing.experiment)
            self._parent = None if listing.parent is None else self._open_parent(listing.parent)

    def begin(self, spec: RunSpec, folder: RunFolder, identity: str, environment: dict[str, str]) -> None:
        """Open the run, which shows as running from now on."""
        if self._disabled:
            return
        with self._tolerant():
            where = f"tags.folder = '{folder.path.name}' and attributes.status = 'RUNNING'"
            for interrupted in self._client.search_runs([self._experiment], where):
                if interrupted.data.tags.get("path") == str(folder.path.resolve()):
                    self._client.set_terminated(interrupted.info.run_id, "KILLED")
            run = self._create(folder, identity, environment, time.time())
            self._run = run.info.run_id
            self._describe(run, spec, self._listing)

    def log(self, step: int, values: dict[str, float | None]) -> None:
        if self._disabled:
            return
        with self._tolerant():
            now = int(time.time() * 1e3)
            metrics = [
                Metric(_key(name), value, now, step) for name, value in values.items() if value is not None
            ]
            self._client.log_batch(self._run, metrics=metrics)

    def publish(self, folder: RunFolder, listing: Listing) -> None:
        """Bring MLflow up to what the folder holds, wherever an earlier try was cut short."""
        spec = folder.read_spec()
        result = folder.read_result()
        if self._disabled or result.status == "skipped":
            return
        test_value = folder.read_evaluation().value if folder.evaluation.exists() else None
        metrics = _metrics(spec, result, test_value)
        with self._tolerant():
            found = self._client.search_runs([self._experiment], f"tags.id = '{result.id}'", ViewType.ALL)
            run = found[0] if found else self._create(folder, result.id, result.environment, result.started)
            if run.info.lifecycle_stage == "deleted":
                return
            identity = run.info.run_id
            tags = run.data.tags
            self._describe(run, spec, listing)
            if "status" in tags:
                missing = [metric for metric in metrics if metric.key not in run.data.metrics]
            else:
                histories = (self._client.get_metric_history(identity, key) for key in run.data.metrics)
                logged = {(metric.key, metric.step) for history in histories for metric in history}
                missing = [metric for metric in metrics if (metric.key, metric.step) not in logged]
            if missing:
                self._client.log_batch(identity, metrics=missing)
            if "status" not in tags:
                self._client.set_terminated(identity, _STATUS[result.status])
                # Last, since it says that the curves are whole.
                valid = str(result.valid).lower()
                self._tag(identity, {"status": result.status, "valid": valid, "reason": result.reason})
            news = "\n".join(result.goodput.news) if result.goodput else ""
            if "artifacts" not in tags and self._upload(identity, [folder.config, folder.checkpoint], news):
                self._tag(identity, {"artifacts": "uploaded"})

    def attach_report(self) -> None:
        """Upload the files in the study's folder to its parent run."""
        if self._disabled or self._parent is None or self._listing.parent is None:
            return
        with self._tolerant():
            self._upload(self._parent, sorted(self._listing.parent.glob("[!.]*")))
            self._client.set_terminated(self._parent)

    def _open_experiment(self, name: str) -> str:
        found = self._client.get_experiment_by_name(name)
        if found is None:
            tags = {"mlflow.experimentKind": "custom_model_development"}
            return self._client.create_experiment(name, tags=tags)
        if found.lifecycle_stage == "deleted":
            self._client.restore_experiment(found.experiment_id)
        return str(found.experiment_id)

    def _open_parent(self, folder: Path) -> str:
        """The id of the run that stands for the study in ``folder``, which is created if need be."""
        # A path may hold any character, and a filter may not.
        identity = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:32]
        if found := self._client.search_runs([self._experiment], f"tags.study = '{identity}'"):
            return str(found[-1].info.run_id)
        tags = {"study": identity, "path": str(folder.resolve())}
        parent = self._client.create_run(self._experiment, tags=tags, run_name=folder.resolve().name)
        # It only holds its children, and would otherwise show as running for good after a kill.
        self._client.set_terminated(parent.info.run_id)
        return str(parent.info.run_id)

    def _create(self, folder: RunFolder, identity: str, environment: dict[str, str], started: float) -> Run:
        tags = {"id": identity, "folder": folder.path.name, "path": str(folder.path.resolve()), **environment}
        return self._client.create_run(self._experiment, int(started * 1e3), tags)

    def _describe(self, run: Run, spec: RunSpec, listing: Listing) -> None:
        """Give a run its parameters, its parent and its name.

        The name is set again only when a grown study needs more words for it, so a user's own name stays.
        """
        if not run.data.params:
            chosen = flatten(spec.model_dump(exclude={"algorithm": {"python", "baseline"}}))
            params = [Param(_key(key.removesuffix(".name")), str(value)) for key, value in chosen.items()]
            self._client.log_batch(run.info.run_id, params=params)
        tags: dict[str, str] = {}
        parent = self._parent
        if parent and _PARENT not in run.data.tags:
            tags[_PARENT] = parent
            self._mark_replaced(run.data.tags.get("folder", ""))
        is_ours = run.data.tags.get(_PARENT, parent) == parent
        if is_ours and run.data.tags.get("variant") != listing.variant:
            tags |= {"variant": listing.variant, "mlflow.runName": f"{listing.variant} seed {spec.seed}"}
        self._tag(run.info.run_id, tags)

    def _mark_replaced(self, folder: str) -> None:
        """Rename the earlier tries of a run, which stay but must not pass for the one in the report."""
        where = f"tags.folder = '{folder}' and tags.`{_PARENT}` = '{self._parent}'"
        for earlier in self._client.search_runs([self._experiment], where):
            if "replaced" not in earlier.data.tags:
                names = {"mlflow.runName": earlier.info.run_name, "variant": earlier.data.tags.get("variant")}
                marked = {key: f"{name} (replaced)" for key, name in names.items()}
                self._tag(earlier.info.run_id, marked | {"replaced": "true"})

    def _tag(self, identity: str, tags: dict[str, str]) -> None:
        if tags:
            self._client.log_batch(identity, tags=[RunTag(*tag) for tag in tags.items()])

    def _upload(self, identity: str, paths: list[Path], membership: str = "") -> bool:
        """Upload files, and say whether that worked. They may go to another service than metrics do."""
        if not self._uploading:
            return False
        try:
            for path in filter(Path.is_file, paths):
                self._client.log_artifact(identity, str(path))
            if membership:
                self._client.log_text(identity, membership, "membership.txt")
        except Exception as error:
            self._uploading = False
            print(f"MLflow gets the metrics, but takes no files ({describe(error)}).", file=sys.stderr)
        return self._uploading

    @contextmanager
    def _tolerant(self) -> Iterator[None]:
        """Turn an error of MLflow's into one warning, after which the tracker does nothing."""
        try:
            yield
        except Exception as error:
            self._disabled = True
            print(
                f"MLflow is not being updated ({describe(error)}). The run folders are complete, "
                "and synclab report sends what it lacks.",
                file=sys.stderr,
            )


def _metrics(spec: RunSpec, result: Result, test_value: float | None) -> list[Metric]:
    """A run's curves, both by step and by millisecond, and its final figures."""
    metric = spec.task.metric
    rows: list[tuple[str, float | None, float, int]] = []
    for point in result.curve:
        curves = {f"val_{metric}": point.value, "train_loss": point.train_loss}
        by_step = curves | {"seconds": point.seconds, "bytes_sent": point.bytes_sent}
        rows += [(name, value, point.seconds, point.step) for name, value in by_step.items()]
        moment = round(point.seconds * 1e3)
        rows += [(f"{name}_by_ms", value, point.seconds, moment) for name, value in curves.items()]
    end = result.curve[-1].seconds if result.curve else 0.0
    quality = result.quality
    steps = result.target_step
    if quality is not None:
        steps = round(quality.steps) if quality.reached else None
    finals = {f"test_{metric}": test_value, "train_time_s": end or None, **result.checks}
    finals |= {"time_to_target_s": result.seconds_to_target, "steps_to_target": steps}
    rows += [(name, value, end, 0) for name, value in finals.items()]
    if result.goodput is not None:
        rows += result.goodput.metrics()
    return [
        Metric(_key(name), value, int((result.started + seconds) * 1e3), step)
        for name, value, seconds, step in rows
        if value is not None
    ]


def _create_store(store: Path) -> None:
    """Create the database under another name first, as MLflow cannot open one whose making was cut short."""
    draft = store.with_name(f"{store.name}.partial")
    for leftover in store.parent.glob(f"{draft.name}*"):
        leftover.unlink()
    MlflowClient(f"sqlite:///{draft}").search_experiments()
    draft.replace(store)


def _key(name: str) -> str:
    """The name without the characters that MLflow refuses in a key."""
    return re.sub(r"[^\w.\- ]", "_", name)


def publish(runs: list[tuple[RunFolder, Listing]], with_report: bool) -> None:
    """Bring MLflow up to date with these runs of one study."""
    tracker = Tracker(runs[0][1] if runs else None)
    for folder, listing in runs:
        tracker.publish(folder, listing)
    if with_report:
        tracker.attach_report()
