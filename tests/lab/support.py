from pathlib import Path

from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.sweep import override_axes
from synclab.lab.study import Study

# Eighteen steps on four workers.
TINY = ["task=digits", "task.epochs=1", "task.stop_at_target=false", "task.target=0.5"]


def plan(*overrides):
    catalogue = Catalogue()
    return Study.plan("trial", catalogue, override_axes(catalogue, list(overrides)))


def write_conf(name, text):
    path = Path("conf", f"{name}.yaml")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
