import tempfile
from functools import cache
from pathlib import Path

from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.sweep import override_axes
from synclab.lab.isolation import isolated
from synclab.lab.study import Study

# Eighteen steps on four workers.
TINY = ["task=digits", "task.epochs=1", "task.stop_at_target=false", "task.target=0.5"]


def plan(*overrides):
    catalogue = Catalogue()
    study = Study.plan("trial", catalogue, override_axes(catalogue, list(overrides)))
    ready_store()
    return study


def ready_store():
    """Put an empty tracking store here if there is none. MLflow takes seconds to make its tables."""
    if not Path("mlflow.db").exists():
        Path("mlflow.db").write_bytes(_empty_store())


@cache
def _empty_store():
    with tempfile.TemporaryDirectory() as folder:
        isolated("tests.lab.support:make_store", folder)
        return Path(folder, "mlflow.db").read_bytes()


def make_store(folder):
    from mlflow import MlflowClient

    MlflowClient(f"sqlite:///{folder}/mlflow.db").search_experiments()


def write_conf(name, text):
    path = Path("conf", f"{name}.yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
