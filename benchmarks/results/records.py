"""The record of a published run: one YAML file in published/runs/, named as the run's folder is.

It holds the run's settings, the part of its result that a table or plot uses, its test score, and where it
came from. Lists of points are stored column by column, which takes a fifth of the space.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from synclab.lab.config.spec import RunSpec
from synclab.lab.errors import UsageError
from synclab.lab.files import write_text
from synclab.lab.runs.folder import Evaluation, Result, RunFolder

FOLDER = Path("published", "runs")
FORMAT = 1
_KEPT_OF_RESULT = {"id", "status", "reason", "valid", "curve", "target_step", "workers", "checks", "quality"}
# Named one by one, so that no host name or local path can slip in.
_KEPT_OF_ENVIRONMENT = (
    "commit.synclab",
    "processor",
    "cores",
    "memory",
    "version.python",
    "version.torch",
    "version.pytorch-lightning",
)
_DIGITS = 6
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(frozen=True)
class PublishedRun:
    """What a record says of its run."""

    revisions: dict[str, int]
    """Of the behaviours that the run used."""
    wall_seconds: float | None
    """About how long the machine took to make it, for estimates of the time left."""
    result: Result
    evaluation: Evaluation

    def unpack(self, folder: RunFolder) -> None:
        """Write the files from which the laboratory's report reads a finished run."""
        folder.path.mkdir(parents=True, exist_ok=True)
        folder.result.write_text(self.result.model_dump_json(), encoding="utf-8")
        folder.evaluation.write_text(self.evaluation.model_dump_json(), encoding="utf-8")


def path_of(name: str) -> Path:
    return FOLDER / f"{name}.yaml"


def unpublishable_reason(result: Result, evaluation: Evaluation) -> str | None:
    """Why a run may not be published, or None. A divergence may: it is the algorithm's own doing."""
    if result.status == "diverged":
        return None
    if result.status != "ok" or not result.valid:
        return result.reason or "Its times are invalid."
    if evaluation.value is None and evaluation.reason:
        return evaluation.reason
    return None


def write(spec: RunSpec, run: PublishedRun) -> None:
    result = run.result.model_dump(include=_KEPT_OF_RESULT, exclude_defaults=True)
    result["curve"] = _as_columns(result.get("curve", []), without="train_loss")
    result["workers"] = _as_columns(result.get("workers", []))
    # The one plot of timelines shows how batch orchestration follows disturbed devices.
    if spec.algorithm.name == "boa" and (spec.cluster.stalls or spec.cluster.slowdowns):
        result["timelines"] = {
            rank: _as_columns([stretch.model_dump() for stretch in stretches])
            for rank, stretches in run.result.timelines.items()
        }
    environment = run.result.environment
    content = {
        "format": FORMAT,
        "revisions": run.revisions,
        "environment": {key: environment[key] for key in _KEPT_OF_ENVIRONMENT if key in environment},
        "wall_seconds": None if run.wall_seconds is None else round(run.wall_seconds),
        "spec": spec.model_dump(mode="json", exclude_defaults=True),
        "result": _rounded(result),
        "evaluation": _rounded(run.evaluation.model_dump(exclude_defaults=True)),
    }
    text = yaml.safe_dump(content, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110)
    write_text(path_of(spec.folder_name), text)


def read(name: str) -> PublishedRun | None:
    """The record of the run with this folder name, or None if there is none."""
    path = path_of(name)
    if not path.exists():
        return None
    try:
        stored = yaml.load(path.read_text(encoding="utf-8"), _LOADER)
        if stored["format"] > FORMAT:
            raise UsageError(f"{path} has format {stored['format']}, newer than {FORMAT}. Update synclab.")
        result = stored["result"]
        result["curve"] = [point | {"train_loss": None} for point in _as_rows(result["curve"])]
        result["workers"] = _as_rows(result["workers"])
        result["timelines"] = {rank: _as_rows(own) for rank, own in result.get("timelines", {}).items()}
        return PublishedRun(
            dict(stored["revisions"]),
            stored["wall_seconds"],
            Result(**result, environment=stored["environment"]),
            Evaluation(**stored["evaluation"]),
        )
    except (ValueError, KeyError, TypeError, AttributeError, yaml.YAMLError):
        raise UsageError(f"{path} is damaged. Restore it from git, or delete it to train it again.") from None


def _as_columns(rows: list[dict[str, Any]], without: str = "") -> dict[str, list[Any]]:
    keys = rows[0] if rows else []
    return {key: [row[key] for row in rows] for key in keys if key != without}


def _as_rows(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return float(f"{value:.{_DIGITS}g}") if isinstance(value, float) else value
