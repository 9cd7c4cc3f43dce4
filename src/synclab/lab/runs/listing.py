"""Where a run is listed in MLflow. This is not in ``tracking``, since importing that takes seconds."""

import os
from dataclasses import dataclass
from pathlib import Path

STORE = Path("mlflow.db")


def has_store() -> bool:
    """Whether there is a tracking server, or an MLflow database in the working folder."""
    return bool(os.environ.get("MLFLOW_TRACKING_URI")) or STORE.exists()


@dataclass(frozen=True)
class Listing:
    """A run's experiment, parent run and name in MLflow."""

    experiment: str
    parent: Path | None
    """The folder of the study or sweep, which a parent run stands for."""
    variant: str
    """The run's name without its seed: what tells it from the study's other runs."""
