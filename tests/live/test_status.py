"""``synclab status``, on the files of real processes."""

import os
import stat
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from synclab.lab import cli
from synclab.live.files import Process, StatusFile
from synclab.live.status import Status

# It forks a child that outlives it, as a loader's worker may. Both end when their input does.
RANK = """
import os, sys
from synclab.live.files import Process, StatusFile
from synclab.live.status import Host, Status

job, rank = sys.argv[1:]
hosts = Host("desk", 0, 1, 1.0, 0.8), Host("attic\\x1b[2J", 1, 1, 0.25, 0.2)
file = StatusFile()
for step in (1, 2000):
    status = Status(job, "Auto", step, 0.0, 0.05, hosts=hosts)
    file.write(Process(os.getpid(), int(rank), job + "\\x1b[31m.py", "/project"), status)
if os.fork():
    print(flush=True)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def folder(workdir, monkeypatch):
    monkeypatch.setenv("SYNCLAB_STATUS_DIR", str(workdir / "status"))
    return workdir / "status"


@pytest.fixture
def status(capsys):
    def run():
        code = cli.main(["status"])
        printed = capsys.readouterr()
        assert "\x1b" not in printed.out
        return code, printed.out + printed.err

    return run


@contextmanager
def rank_of(job, rank=0):
    command = [sys.executable, "-c", RANK, job, str(rank)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield process


def test_each_job_shows_once_until_it_dies(status, folder):
    code, shown = status()
    assert code == 1 and shown.startswith("No synclab job of yours is running")
    with ExitStack() as stack:
        ranks = [stack.enter_context(rank_of(*place)) for place in [("one", 0), ("one", 1), ("two", 0)]]
        code, shown = status()
        assert code == 0 and shown.count("is running") == shown.count("step 2,000") == 2
        assert {stat.S_IMODE(path.stat().st_mode) for path in [folder, *folder.iterdir()]} == {0o700, 0o600}
        ranks[2].kill()
        ranks[2].wait()
        code, shown = status()
        assert code == 0 and shown.count("is running") == 1
        assert f"(rank 0 is process {ranks[2].pid}) was killed or has crashed" in shown
    code, shown = status()
    assert code == 1 and shown.count("was killed or has crashed") == 2 and "slowest host" in shown


def test_an_error_is_named_and_a_finished_job_is_gone(status):
    file = StatusFile()
    file.write(Process(1, 0, "train.py", "/project", "ValueError: no \x1b[0m data"), None)
    file.release()
    assert r"with ValueError: no \x1b[0m data" in status()[1]
    file.remove(Process(1, 0, "train.py", "/project"), None)
    assert "train.py" not in status()[1]


def test_a_job_that_finishes_leaves_no_report_of_the_rank_that_it_lost(status):
    with rank_of("one", 1), rank_of("two", 0):
        pass
    finished = Process(1, 0, "one\x1b[31m.py", "/project")
    file = StatusFile()
    file.write(finished, None)
    with rank_of("one", 2):
        file.remove(finished, Status("one", "Auto", 2000, 0.0, 0.05))
        assert "(rank 2 is process" in status()[1]
    shown = status()[1]
    assert "(rank 1 is process" not in shown
    assert shown.count("was killed or has crashed") == 2
    assert len(list(Path("status").iterdir())) == 2


def test_a_job_that_finishes_leaves_the_reports_of_other_runs_of_its_script(status, folder):
    with rank_of("one"):
        pass
    finished = Process(1, 0, "one\x1b[31m.py", "/project")
    failed = StatusFile()
    failed.write(replace(finished, error="MemoryError"), None)
    failed.release()
    # A process passes over the files that are named after its own ID.
    own = next(folder.glob(f"{os.getpid()}-*"))
    own.rename(folder / "0-failed.status")
    file = StatusFile()
    file.write(finished, None)
    file.remove(finished, Status("another", "Auto", 2000, 0.0, 0.05))
    assert len(list(folder.iterdir())) == 2
    assert "was killed or has crashed" in status()[1]


def test_a_new_job_removes_the_files_of_old_deaths_alone(folder):
    with rank_of("old"):
        pass
    with rank_of("stuck") as stuck:
        for path in folder.iterdir():
            os.utime(path, (0, 0))
        with rank_of("new") as new:
            pids = {int(path.name.split("-")[0]) for path in folder.iterdir()}
            assert pids == {stuck.pid, new.pid}


@pytest.mark.parametrize("fault", ["open", "link", "foreign"])
def test_a_folder_that_others_could_use_is_refused(status, folder, workdir, monkeypatch, fault):
    if fault == "link":
        (workdir / "elsewhere").mkdir(0o700)
        folder.symlink_to(workdir / "elsewhere")
    else:
        folder.mkdir()
        folder.chmod(0o777 if fault == "open" else 0o700)
    if fault == "foreign":
        monkeypatch.setattr(os, "getuid", lambda: folder.stat().st_uid + 1)
    code, shown = status()
    assert code == 2 and "SYNCLAB_STATUS_DIR" in shown
    with pytest.raises(PermissionError):
        StatusFile().write(Process(1, 0, "train.py", "/project"), None)
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    "content", [b"", b"\x80\x04N.", b"[2,[],null]", b'[1,[1,0,5,"",null],null]', b"[1,7,7]"]
)
def test_a_damaged_file_is_named(status, folder, content):
    folder.mkdir(0o700)
    (folder / "1.status").touch(0o600)
    (folder / "1.status").write_bytes(content)
    code, shown = status()
    assert code == 1 and "1.status is damaged" in shown
