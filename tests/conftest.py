import gc
import os
import re
import shutil
import sys
import tempfile
from multiprocessing.util import Finalize
from pathlib import Path

import pytest
from hypothesis import settings

from synclab.lab.isolation import PRELOAD, isolated

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

# A worker takes a whole file at a time. With the long ones first, both workers end together.
LONGEST_FILES = (
    "elastic/test_storms.py",
    "strategies/test_contract.py",
    "lab/test_workflow.py",
    "docs/test_commands.py",
    "published/test_loop.py",
    "published/test_records.py",
    "integrations/test_doors.py",
    "integrations/test_examples.py",
    "integrations/test_hf.py",
    "wrap/test_ddp_scripts.py",
    "wrap/test_trainers.py",
    "elastic/test_programs.py",
    "elastic/test_devices.py",
    "elastic/test_doors.py",
    "strategies/test_launching.py",
    "algorithms/test_partial_averaging.py",
    "algorithms/test_any_optimizer.py",
    "integrations/test_what_loops_do.py",
    "integrations/test_attach.py",
    "wrap/test_command.py",
    "lab/test_runs.py",
    "strategies/test_exact.py",
    "routes/test_contract.py",
    "lab/test_own_model.py",
    "faults/test_lost_ranks.py",
    "faults/test_checkpoints.py",
    "lab/test_launch.py",
    "strategies/test_engines.py",
    "strategies/test_with_a_server.py",
    "strategies/test_shared_clock.py",
    "strategies/test_orchestration.py",
    "strategies/test_auto.py",
    "lab/test_real_clusters.py",
    "codecs/test_contract.py",
    "lab/test_config.py",
    "lab/test_bench.py",
)
PRELOAD.insert(0, "tests.preload")
# The fork server does not get this process's path.
os.environ["PYTHONPATH"] = os.pathsep.join(
    filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[1])])
)
# Where a test needs transformers, each of its ranks would take seconds to import these.
WITH_TRANSFORMERS = ["synclab.hf", "peft", "transformers.models.llama.modeling_llama"]


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """As in the fork server: collecting garbage would take a third of the imports' time."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_addoption(parser):
    parser.addoption("--selection", action="store_true", help="leave out the cases that are marked slow")


def stays(item):
    mark = item.get_closest_marker("slow")
    return not mark or ("keep" in mark.kwargs and re.match(mark.kwargs["keep"], item.name.partition("[")[2]))


def pytest_collection_modifyitems(config, items):
    if config.getoption("selection"):
        config.hook.pytest_deselected(items=[item for item in items if not stays(item)])
        items[:] = filter(stays, items)
    if "transformers" in sys.modules:
        PRELOAD[1:1] = WITH_TRANSFORMERS
    place = {name: index for index, name in enumerate(LONGEST_FILES)}
    items.sort(key=lambda item: place.get("/".join(item.path.parts[-2:]), len(place)))


@pytest.fixture(scope="session", autouse=True)
def own_machine_lock():
    """The lock that keeps timed runs apart lies in the temporary folder. No test depends on speed."""
    folder = tempfile.mkdtemp(prefix="synclab-")
    # After multiprocessing has removed its own files there, which it does at exit.
    Finalize(None, shutil.rmtree, (folder, True), exitpriority=-1000)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", folder)
        patch.setenv("SYNCLAB_STATUS_DIR", f"{folder}/status")
        patch.setattr(tempfile, "tempdir", folder)
        yield


@pytest.fixture(autouse=True)
def workdir(tmp_path, monkeypatch):
    """Each test has a working folder and a tracking store of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    return tmp_path


@pytest.fixture(scope="session")
def no_emulation_reason():
    return isolated("synclab.lab.cluster.host:emulation_unavailable_reason")


@pytest.fixture(scope="session")
def emulator(no_emulation_reason):
    if no_emulation_reason:
        pytest.skip(no_emulation_reason)


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        names = ("chromium", "chromium-browser", "google-chrome", playwright.chromium.executable_path)
        path = next(filter(None, map(shutil.which, names)), None)
        if path is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed.")
        chromium = playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])
        yield chromium
        chromium.close()
