"""The named behaviours of synclab that a run can depend on, and their revisions.

published/behaviours.yaml gives each behaviour a revision. A record stores the revisions of those that its run
used, and is outdated once one of them has risen. So an edit that changes no behaviour outdates nothing.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from synclab.lab.errors import UsageError

if TYPE_CHECKING:
    from synclab.lab.config.spec import RunSpec

FILE = Path("published", "behaviours.yaml")
FORMAT = 1

_OF_STRATEGY = {
    "DDPStrategy": [],
    "TorchPowerSGD": ["pytorch_hooks"],
    "TorchPostLocalSGD": ["pytorch_hooks"],
    "DDPWithLead": ["gradient_sync", "partial_averaging"],
    "GradientSyncStrategy": ["gradient_sync"],
    "BMLStrategy": ["gradient_sync", "routes"],
    "BatchOrchestrationStrategy": ["gradient_sync", "balance"],
    "ModelAveragingStrategy": ["model_averaging"],
    "DiLoCoStrategy": ["model_averaging"],
    "SparseLoCoStrategy": ["model_averaging", "sparse_loco"],
    "MeanFusionStrategy": ["mean_fusion"],
    "BackupWorkersStrategy": ["backup_workers"],
    "AutoStrategy": ["auto", "partial_averaging", "gradient_sync", "balance"],
}
_WITHOUT_SYNCHRONISER = {"DDPStrategy", "TorchPowerSGD", "TorchPostLocalSGD"}
_OF_ARGUMENT = {
    "route": "routes",
    "codec": "codecs",
    "balance": "balance",
    "elastic": "elastic",
    "own_data": "own_data",
}
USUAL_OPTIMIZERS = {"adam", "adamw", "momentum", "nanogpt_adamw"}
"""These are part of the behaviour of the tasks that name them."""


def used_by(spec: "RunSpec") -> list[str]:
    """The behaviours on which a run's figures depend."""
    task = spec.used_task
    names = {"emulator", "measure", f"task.{task.name}"}
    if task.steps is not None:
        names.add("length_search")
    if task.partition is not None:
        names.add("partition")
    if task.model.get("optimizer") not in USUAL_OPTIMIZERS:
        names.add("other_optimizers")
    if spec.cluster.network.sites:
        names.add("sites")
    if strategy := spec.algorithm.strategy:
        class_name = strategy["_target_"].rpartition(".")[2]
        if class_name not in _OF_STRATEGY:
            raise UsageError(f"{class_name} has no behaviours yet. Name them in {__file__}.")
        names.update(_OF_STRATEGY[class_name])
        names.update(name for argument, name in _OF_ARGUMENT.items() if strategy.get(argument))
        if class_name not in _WITHOUT_SYNCHRONISER:
            names.add("synchroniser")
    return sorted(names)


class Revisions:
    """The present revision of each behaviour."""

    def __init__(self, file: Path = FILE) -> None:
        self._file = file
        self._revisions = {name: entry["revision"] for name, entry in read(file).items()}

    def of(self, names: Iterable[str]) -> dict[str, int]:
        """The revisions for a record to store."""
        try:
            return {name: self._revisions[name] for name in names}
        except KeyError as error:
            raise UsageError(f"{self._file} lacks the behaviour {error}. Add it, with revision 1.") from None

    def are_current(self, stored: dict[str, int], used: Iterable[str]) -> bool:
        """Whether a record with the ``stored`` revisions still stands.

        A behaviour that was named only after the record was made counts as its first revision.
        """
        return all(stored.get(name, 1) == revision for name, revision in self.of(used).items())


def read(file: Path = FILE) -> dict[str, dict]:
    """Each behaviour's entry: what it covers, its revision, and any stored curves."""
    try:
        stored = yaml.safe_load(file.read_text(encoding="utf-8"))
        if stored["format"] > FORMAT:
            raise UsageError(f"{file} has format {stored['format']}, newer than {FORMAT}. Update synclab.")
        if not all(isinstance(entry["revision"], int) for entry in stored["behaviours"].values()):
            raise ValueError("A revision is not a whole number.")
    except (OSError, ValueError, KeyError, TypeError, AttributeError, yaml.YAMLError):
        raise UsageError(f"{file} is missing or damaged. Restore it from git.") from None
    return stored["behaviours"]
