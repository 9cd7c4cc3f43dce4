"""The schema of a task file: the model, the data, and the finish line to which algorithms race."""

import math
import re
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from synclab.lab.cluster.disturbances import SpeedOverTime, seconds_for
from synclab.lab.config.schema import Count, Description, Positive, Whole
from synclab.lab.units import Duration

DEFAULT_EPOCHS = 10
# A tolerance of 1% in perplexity is 5% of this loss. It is never a larger share of a smaller one.
_SMALL_LOSS = 0.2
# Names of metrics that improve by falling, and by rising.
_FALLING = r"loss|err(or)?|perplexity|ppl|nll|entropy|r?mse|mae|mape|wer|cer|bpc|bpd|fid"
_RISING = r"acc(uracy)?|f1|(roc)?auc|auroc|precision|recall|m?iou|dice|bleu|rouge|m?ap|r2|psnr|ssim"
# Arguments of the Trainer that a task must not set, under what decides them.
_SET_ELSEWHERE = {
    "the algorithm": ("strategy",),
    "the cluster": ("accelerator", "devices", "num_nodes"),
    "task.epochs": ("max_epochs",),
    "task.snapshot_samples": ("val_check_interval", "check_val_every_n_epoch", "num_sanity_val_steps"),
    "the laboratory": ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"),
}


def _from_name(component: object) -> object:
    return {"_target_": component} if isinstance(component, str) else component


def _has_target(component: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(component.get("_target_"), str):
        raise ValueError("Name the class with _target_.")
    return component


Component = Annotated[dict[str, Any], BeforeValidator(_from_name), AfterValidator(_has_target)]


class StepTime(Description):
    """How long the forward and backward passes take on an emulated device."""

    fixed: Duration
    per_sample: Duration

    def seconds(self, samples: float, devices: list[SpeedOverTime], start: float) -> float:
        """The time for so many samples from the moment ``start``, if the devices share them perfectly."""
        return self.fixed + seconds_for(self.per_sample * samples, start + self.fixed, devices)


class Partition(Description):
    """How the training set is split into non-IID shards, one for each worker."""

    by: Literal["label", "dirichlet", "kind"] = "dirichlet"
    alpha: Positive = 0.5
    """The concentration of the Dirichlet distribution. A smaller one makes the shards less alike."""
    label: str | int | None = None
    """The key or position of the labels in a batch."""
    amounts: list[Positive] | None = None
    """The proportions of the nodes' shards, which are otherwise equal. Kinds have their own."""

    @model_validator(mode="after")
    def _check_amounts(self) -> Self:
        if self.by == "kind" and self.amounts is not None:
            raise ValueError("Under by: kind, each node has as much as there is of its kind. Remove amounts.")
        return self

    @property
    def is_unequal(self) -> bool:
        """Whether the shards differ in size, and so need ``own_data``. DDP then trains on the pooled data."""
        return self.by == "kind" or self.amounts is not None

    def in_words(self) -> str:
        how = f"Dirichlet shards (alpha {self.alpha:g})" if self.by == "dirichlet" else f"shards by {self.by}"
        if not self.amounts:
            return how
        return f"{how}, in amounts of {':'.join(f'{amount:g}' for amount in self.amounts)}"


class Measured(Description):
    """What planning found out about a task. It is no part of a run's name."""

    batch_size: Count
    cpu_step: Duration | None = None
    """A step's time on one core, if ``step_time`` was derived from that."""
    parameters: Whole | None = None
    """The number of trained parameters, where a link's slowness is asked for or reported."""


class Search(Description):
    """How to look for the shortest training that ends at DDP's quality. Lengths are in DDP's samples."""

    tolerance: Annotated[float, Field(ge=0, strict=True)] = 0.01
    """How far above DDP's perplexity, the exponential of its loss, a training may end, as a share of it."""
    first: Positive = 1.0
    longest: Positive = 3.0
    tries: Count = 3

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if self.first > self.longest:
            raise ValueError(f"first is {self.first:g}, beyond longest, {self.longest:g}. Raise longest.")
        return self

    def margin(self, ddp_loss: float) -> float:
        """How far above DDP's final loss a training may end."""
        return math.log1p(self.tolerance) * _scale_of(ddp_loss)

    def gap(self, loss: float | None, ddp_loss: float) -> float:
        """How far a final loss lies above the target, in the units of the search. None is a divergence."""
        if loss is None:
            return math.inf
        return (loss - (ddp_loss + self.margin(ddp_loss))) / _scale_of(ddp_loss)


def _scale_of(loss: float) -> float:
    """1 for a cross-entropy of the usual size, and less for a small loss, as a squared error often is."""
    return min(1.0, abs(loss) / _SMALL_LOSS) or 1.0


class Task(Description):
    """The content of a task file."""

    name: str
    model: Component
    data: Component
    trainer: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies it
    """Arguments of Lightning's Trainer."""
    dataset: str | None = None
    """The entry of ``data/sources.yaml`` to fetch before training."""
    partition: Partition | None = None
    metric: str
    higher_is_better: bool = True
    target: Annotated[float, Field(strict=True)] | None = None
    steps: Count | None = None
    """The length of DDP's training. If set, DDP's final loss is the finish line, and not ``target``."""
    search: Search = Search()
    alone: dict[str, Any] = {}  # noqa: RUF012
    """Replaces arguments of the model on one device, whose smaller batch wants a rate of its own."""
    epochs: Count
    """The longest training of a task with a ``target``. A task with ``steps`` goes by those."""
    stop_at_target: bool = True
    snapshot_samples: Whole = 0
    """The samples between two snapshots of the model, which are scored later. With 0, planning chooses."""
    step_time: StepTime | None = None
    measured: Measured | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, given: object) -> object:
        """Fill in the metric and the epochs. As fields' defaults they would be left out of a run's name."""
        if not isinstance(given, dict) or given.keys() - cls.model_fields.keys():
            return given
        given = {"metric": "loss", "epochs": DEFAULT_EPOCHS, **given}
        if isinstance(given.get("partition"), str):
            given["partition"] = {"by": given["partition"]}
        if isinstance(given["metric"], str):
            given["metric"] = re.sub(r"^val[_/](?!val[_/])(?=.)", "", given["metric"])
            if "higher_is_better" not in given:
                given["higher_is_better"] = _rises(given["metric"])
        return given

    @field_validator("trainer")
    @classmethod
    def _check_flags(cls, flags: dict[str, Any]) -> dict[str, Any]:
        for owner, names in _SET_ELSEWHERE.items():
            if refused := flags.keys() & names:
                raise ValueError(f"Remove {min(refused)}: {owner} decides it.")
        return flags

    @model_validator(mode="after")
    def _check_finish_line(self) -> Self:
        if self.steps is None and self.target is None:
            raise ValueError(
                "A finish line is required. Give steps, to race to the loss that DDP has after so many, "
                "or a target for the metric."
            )
        if self.steps is None and self.search != Search():
            raise ValueError("search looks for DDP's quality, and so needs steps. Add it, or remove search.")
        limits = self.trainer.keys() & {"max_steps", "max_time"}
        if self.steps and limits:
            raise ValueError(f"Remove trainer.{min(limits)}: steps decides how long a training is.")
        return self

    @property
    def batches_in_a_step(self) -> int:
        return int(self.trainer.get("accumulate_grad_batches", 1))

    @property
    def stated_target(self) -> float:
        assert self.target is not None, "only a task with steps has none"
        return self.target

    def meets_target(self, value: float) -> bool:
        # Metrics are fp32, in which 4,350 of 5,000 falls just short of 0.87.
        target = self.stated_target
        slack = 1e-6 * abs(target)
        return value >= target - slack if self.higher_is_better else value <= target + slack


def _rises(metric: str) -> bool:
    """Whether a metric improves by rising, judged by its name. Raises a ValueError if that is unclear."""

    def named(pattern: str) -> bool:
        return re.search(rf"(?<![a-z])({pattern})(?![a-z])", metric.lower()) is not None

    if named(_FALLING) == named(_RISING):
        guess = get_close_matches(metric, ("accuracy", "loss", "perplexity"), n=1, cutoff=0.8)
        hint = f" Did you mean {guess[0]!r}?" if guess else ""
        raise ValueError(f"Say which way {metric!r} improves: add higher_is_better: true, or false.{hint}")
    return named(_RISING)
