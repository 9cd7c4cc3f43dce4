"""Single runs of the laboratory, for the benchmarks beside this file. They leave nothing behind."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.overrides import override_axes
from synclab.lab.config.spec import RunSpec
from synclab.lab.runs.folder import Result
from synclab.lab.study import Study

# No snapshot falls due, so that scoring takes no core.
WHOLE_EPOCH = ("task.epochs=1", "task.snapshot_samples=1000000000")


@contextlib.contextmanager
def scratch_folder() -> Iterator[None]:
    data = Path("data").resolve()
    data.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("data").symlink_to(data)
        yield


def run(*overrides: str) -> tuple[RunSpec, Result]:
    catalogue = Catalogue()
    study = Study.plan("benchmark", catalogue, override_axes(catalogue, list(overrides)))
    ((name, planned),) = study.runs.items()
    result = study.train(name)
    if result.status != "ok":
        raise SystemExit(result.reason)
    return planned.spec, result


def step_seconds(result: Result, after: int) -> float:
    """The mean of the steps after the first few, in a run short enough that its timelines hold each."""
    start, end = (max(own[index].seconds for own in result.timelines.values()) for index in (after - 1, -1))
    return (end - start) / (result.curve[-1].step - after)
