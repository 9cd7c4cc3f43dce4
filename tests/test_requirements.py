"""What pyproject.toml lets a user install, and what each extra must be enough for."""

import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
import torch
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support import ROOT
from tests.test_architecture import imports

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]


def modules_missing_with(extra):
    """Those that are installed here, and that ``pip install synclab[extra]`` would not bring."""
    waiting, brought = [*PROJECT["dependencies"], f"synclab[{extra}]"], {"synclab"}
    while waiting:
        needed = Requirement(waiting.pop())
        name = canonicalize_name(needed.name)
        if name == "synclab":
            waiting += [each for other in needed.extras for each in EXTRAS[other]]
        elif name not in brought and (needed.marker is None or needed.marker.evaluate({"extra": ""})):
            brought.add(name)
            waiting += requires(name) or []
    owners = packages_distributions()
    return {module for module in owners if not brought & set(map(canonicalize_name, owners[module]))}


@pytest.mark.parametrize(("pattern", "extra"), [("own_project/*.py", "launch"), ("*.py", "examples")])
def test_the_examples_import_only_what_their_extra_brings(pattern, extra):
    used = {name.split(".")[0] for path in (ROOT / "examples").glob(pattern) for name in imports(path)}
    assert "torch" in used and not used & modules_missing_with(extra)


def test_the_launch_extra_is_enough_to_launch(emulator):
    missing = modules_missing_with("launch") - sys.stdlib_module_names
    assert {"mlflow", "snakemake", "matplotlib", "sklearn"} <= missing
    Path("script.py").write_text("print('started')")
    bare = f"import sys; sys.modules.update(dict.fromkeys({missing})); import synclab.lab.cli as cli; "
    bare += "print(cli.main(['run']), flush=True); cli.main(['launch', 'cluster.nodes=1', 'script.py'])"
    finished = subprocess.run([sys.executable, "-c", bare], capture_output=True, text=True)
    assert finished.stdout.split() == ["2", "started"] and "'.[lab]'" in finished.stderr, finished.stderr


@pytest.mark.parametrize("extra", ["triton", "dev"])
def test_the_triton_that_the_oldest_torch_brings_is_kept(extra):
    (triton,) = (each for each in map(Requirement, EXTRAS[extra]) if each.name == "triton")
    assert "3.6.0" in triton.specifier


@pytest.mark.filterwarnings("error")
def test_a_torch_outside_the_tested_range_gets_a_warning(monkeypatch):
    from synclab._versions import warn_if_torch_is_untested

    # The first is the one that the tests run on.
    for version in (torch.__version__, "2.11.0+cu128", "2.13.0a0+git1f2e", "2.16.0"):
        monkeypatch.setattr(torch, "__version__", version)
        warn_if_torch_is_untested()
    for version in ("2.9.1", "2.10.0", "2.17.0.dev20270101", "3.0"):
        monkeypatch.setattr(torch, "__version__", version)
        with pytest.warns(UserWarning, match=f"2.11 to 2.16, and this is {version}.*install"):
            warn_if_torch_is_untested()
