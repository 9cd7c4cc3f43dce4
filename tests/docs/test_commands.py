"""The manual's commands: all are checked, and those that one machine can run without a download are run."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from synclab.lab import cli
from synclab.lab.commands import wrap
from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.overrides import override_axes
from synclab.lab.config.study_file import study_axes
from synclab.lab.config.sweep import expand
from synclab.lab.hydra_app import app
from synclab.lab.runs.folder import RunFolder
from tests.docs.manual import PAGES, commands, prose_of, save_the_readers_files
from tests.lab.support import ready_store
from tests.support import ROOT

NOT_RUN_HERE = {
    "make": "it runs these tests, or a study that needs a download",
    "pytest": "it is among these tests",
    "pip": "test_installed.py installs both ways",
    "torchrun": "test_real_clusters.py and the fault benchmark have hosts for it",
    "SYNCLAB_PORTS=": "it is torchrun too",
    "synclab wrap": "tests/wrap runs it, with ranks on loopback",
    "FORCE_TORCHRUN=1": "it is synclab wrap too",
    "cd examples/unchanged": "tests/wrap runs those examples",
    "python -m prepare": "it is one of those examples",
    "sudo": "a test must not change its host",
    "salloc": "make test-slurm has a scheduler for it",
    "srun": "make test-slurm has a scheduler for it",
    "synclab run bml_full": "it needs a scheduler too",
    "synclab train -m hydra/launcher=submitit_slurm": "make test-slurm has a scheduler for it",
    "python examples/distilgpt2.py": "it downloads a model",
    "PYTHONPATH=src": "it is synclab bench --kernels",
}
# No other program is started, whatever a page comes to say.
PROGRAMS = {"synclab", "python", "snakemake"}
# So that these take seconds.
ADDED = {"synclab bench --kernels": ["--device", "cpu"], "synclab bench": ["--sizes", "1e4"]}


def runnable(page):
    return [words for words in commands(page) if not " ".join(words).startswith(tuple(NOT_RUN_HERE))]


def quoted_in_prose(page):
    """Without the patterns, in which capitals and brackets stand for the reader's own words."""
    spans = re.findall(r"`((?:time )?(?:synclab|make|python) [^`]+)`", prose_of(page))
    plain = (span for span in spans if not re.search(r"[\[…]|\.\.\.|\b(NAME|SCRIPT|FILE)\b", span))
    return [shlex.split(span.removeprefix("time ")) for span in plain]


def check_synclab(words):
    if words == ["--version"]:
        with pytest.raises(SystemExit, match="0"):
            cli._parser().parse_args(words)
        return
    arguments, rest = cli._parser().parse_known_args(words)
    if words[0] == "wrap":
        assert not rest and wrap._request(arguments)
        return
    catalogue = Catalogue()
    given = [*arguments.words, *rest]
    overrides = [word for word in given if "=" in word]
    names = [word for word in given if "=" not in word]
    assert not [word for word in rest if word.startswith("-")]
    if words[0] in ("run", "report") and names not in ([], ["train"]):
        assert expand(catalogue, study_axes(catalogue, *names, overrides))
    elif words[0] == "train":
        assert app._read(catalogue, overrides, arguments.multirun).runs
    elif "--parameters" not in words:
        assert expand(catalogue, override_axes(catalogue, overrides))


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.slow(keep="(?!results|studies)")
def test_every_command_is_one_that_synclab_understands(page):
    save_the_readers_files()
    for words in commands(page) + quoted_in_prose(page):
        if "synclab" in words[:1] or "--no-python" in words or words[-3:-1] == ["synclab", "doctor"]:
            check_synclab(words[words.index("synclab") + 1 :])
        elif words[0] == "make":
            assert re.search(rf"^{words[1]}:", (ROOT / "Makefile").read_text(), re.MULTILINE)
            studies = [word.removeprefix("STUDY=") for word in words[2:] if not word.startswith("OPTIONS=")]
            check_synclab(["run", *studies])
        elif words[0] == "python" and words[1].endswith(".py"):
            assert (ROOT / words[1]).is_file()


@pytest.mark.parametrize("page", PAGES)
def test_every_other_program_has_a_reason_not_to_run(page):
    assert {words[0] for words in runnable(page)} <= PROGRAMS


@pytest.mark.parametrize("page", list(filter(runnable, PAGES)))
@pytest.mark.slow
def test_a_pages_commands_run_in_order(page, emulator):
    test_every_other_program_has_a_reason_not_to_run(page)
    save_the_readers_files()
    ready_store()
    for name in ("profiles", "workflow"):
        shutil.copytree(ROOT / name, name)
    shutil.copy(ROOT / "Snakefile", ".")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for words in runnable(page):
        words += next((more for start, more in ADDED.items() if " ".join(words).startswith(start)), [])
        # These share this process's imports. The others replace their process, or hold a lock until it ends.
        if words[0] == "synclab" and words[1] in ("train", "plan", "bench"):
            assert cli.main(words[1:]) == 0, words
        else:
            finished = subprocess.run(
                words, env=os.environ | {"PATH": path}, capture_output=True, timeout=900
            )
            assert finished.returncode == 0, (words, finished.stderr)
    assert all(RunFolder(path).read_result().status == "ok" for path in Path().glob("results/*/runs/*"))
