"""The run folder: the record from which the summary, the report and MLflow are made."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from synclab.lab.config.spec import RunSpec
from synclab.lab.errors import UsageError
from synclab.lab.files import write_text
from synclab.lab.runs.goodput import Goodput

FORMAT = 1
_Model = TypeVar("_Model", bound=BaseModel)


class Point(BaseModel):
    """The agreed model at one moment. ``samples`` and ``bytes_sent`` are of all workers together."""

    step: int
    """Where gradients are accumulated, this counts batches. Only an elastic run counts optimiser steps."""
    samples: int
    seconds: float
    bytes_sent: int
    train_loss: float | None
    value: float | None


class WorkerTime(BaseModel):
    """One worker's seconds up to the last point of the curve, by what it spent them on."""

    compute: float
    transfer: float
    waiting: float


class Stretch(BaseModel):
    """Some steps of one worker, which end at ``seconds``."""

    seconds: float
    blocked: float
    samples: int


class Attempt(BaseModel):
    """A whole training of one length, and the validation scores of the model that it ended with."""

    steps: int
    loss: float | None
    value: float | None
    seconds: float
    loss_bound: float | None = None


class Quality(BaseModel):
    """The time to DDP's quality."""

    reached: bool
    """If not, ``steps`` and ``seconds`` are those of the longest attempt, and the need is greater."""
    steps: float
    seconds: float
    obtained: Literal["whole", "unpaced"]
    """From whole timed trainings, or from unpaced ones and a timed step."""
    attempts: list[Attempt]
    gap: float | None
    """The loss above DDP's, of the shortest attempt that reached the target or else of the longest."""
    ddp_loss: float
    ddp_value: float
    ideal_seconds: float
    slowness: float | None
    """R: the time of an fp32 ring all-reduce of the gradient over the time of the balanced step."""

    @property
    def share_of_training(self) -> float:
        """``steps``, which lies between two trained lengths, as a share of the longer one."""
        longer = [attempt.steps for attempt in self.attempts if attempt.steps >= self.steps]
        return self.steps / min(longer, default=self.steps)


class Result(BaseModel):
    """The content of result.json, for a run or a shared training."""

    format: int = FORMAT
    id: str
    """Unique to this training, and a tag of its MLflow run."""
    status: Literal["ok", "diverged", "failed", "skipped"]
    reason: str = ""
    valid: bool = False
    """Whether its times can be trusted. They cannot if the host fell behind the cluster that it emulated."""
    curve: list[Point] = []
    """Ends at the model in the checkpoint."""
    target_step: int | None = None
    """The step of the first point that meets the target."""
    workers: list[WorkerTime] = []
    timelines: dict[int, list[Stretch]] = {}
    """By rank. All are cut at the same steps."""
    checks: dict[str, float] = {}
    """The figures behind ``valid``."""
    uplink_bytes: dict[str, dict[str, int]] = {}
    """By site: the bytes ``up`` and ``down`` its emulated uplink from the first step on, headers included.

    An elastic run's count includes its start.
    """
    choice: str = ""
    """What the strategy said that it chose, and why."""
    loss_bound: float | None = None
    """Of a whole training: how far above DDP's the loss was to end, as the strategy had said half-way."""
    started: float = 0.0
    environment: dict[str, str] = {}
    """Versions, commits, hashes, and the machine that kept the record."""
    own_code: dict[str, str] = {}
    """The hash of each of the user's own modules, by its path."""
    devices: list[str] = []
    """The processor or the GPU of each rank."""
    loss: float | None = None
    """Of a whole training: on the validation split, at its end."""
    step_ends: list[float] = []
    """Of a whole training: seconds since the first step began, for the last rank."""
    quality: Quality | None = None
    trainings: list[str] = []
    """The folders of the whole trainings and the timings behind ``quality``."""
    goodput: Goodput | None = None
    """Of an elastic strategy, with the faults as they were carried out."""

    @property
    def at_target(self) -> Point | None:
        return next((point for point in self.curve if point.step == self.target_step), None)

    @property
    def seconds_to_target(self) -> float | None:
        if self.quality is not None:
            return self.quality.seconds if self.quality.reached else None
        return None if self.at_target is None else self.at_target.seconds

    def best_value(self, higher_is_better: bool) -> float | None:
        """The best score on the validation split, at any point of the curve."""
        values = (point.value for point in self.curve if point.value is not None)
        return max(values, default=None) if higher_is_better else min(values, default=None)


class Evaluation(BaseModel):
    """The content of evaluation.json."""

    format: int = FORMAT
    value: float | None = None
    """The task's metric on the test split."""
    reason: str = ""


class RunFolder:
    """The files of one run. It has ended once it has a result, and is reported once it has an evaluation."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.result = path / "result.json"
        self.evaluation = path / "evaluation.json"
        self.checkpoint = path / "model.ckpt"
        self.log = path / "train.log"
        self.partition = path / "partition.json"
        self.scratch = path / ".scratch"

    def write_spec(self, spec: RunSpec) -> None:
        write_text(self.config, spec_as_yaml(spec))

    def write_result(self, result: Result) -> None:
        write_text(self.result, result.model_dump_json(indent=1))

    def write_evaluation(self, evaluation: Evaluation) -> None:
        write_text(self.evaluation, evaluation.model_dump_json(indent=1))

    def read_spec(self) -> RunSpec:
        stored = self._read(self.config, yaml.safe_load)
        del stored["format"]
        return RunSpec.checked(stored)

    def read_result(self) -> Result:
        return self._read_json(self.result, Result)

    def read_evaluation(self) -> Evaluation:
        return self._read_json(self.evaluation, Evaluation)

    def _read_json(self, path: Path, model: type[_Model]) -> _Model:
        try:
            return model.model_validate(self._read(path, json.loads))
        except ValidationError:
            raise self._damaged(path) from None

    def _damaged(self, path: Path) -> UsageError:
        return UsageError(f"{path} is missing or damaged. Delete {self.path} to train it again.")

    def _read(self, path: Path, parse: Callable[[str], Any]) -> dict[str, Any]:
        try:
            stored: dict[str, Any] = parse(path.read_text(encoding="utf-8"))
            newer = stored["format"] > FORMAT
        except (OSError, ValueError, KeyError, TypeError, yaml.YAMLError):
            raise self._damaged(path) from None
        if newer:
            raise UsageError(f"{path} has format {stored['format']}, newer than {FORMAT}. Upgrade synclab.")
        return stored


def spec_as_yaml(spec: RunSpec) -> str:
    return yaml.safe_dump({"format": FORMAT, **spec.model_dump()}, sort_keys=False, allow_unicode=True)
