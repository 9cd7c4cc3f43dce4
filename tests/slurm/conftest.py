import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

HERE = Path(__file__).parent
PACKAGES = Path(os.environ.get("SLURM_PACKAGES", HERE.parents[1] / ".venv" / "slurm"))
PRIVATE = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--uts", "--net"]


def pytest_ignore_collect(config):
    return True if config.rootpath != HERE else None


def obstacle():
    if sys.platform != "linux" or os.geteuid() != 0 or not shutil.which("apt-get"):
        return "A private SLURM needs root on Debian or Ubuntu."
    if not PACKAGES.is_dir():
        return f"SLURM's packages are not unpacked in {PACKAGES}; make test-slurm does that, with apt."
    overlay = [
        "mount",
        "--no-mtab",
        "-t",
        "overlay",
        "-o",
        f"lowerdir={PACKAGES}/usr:/usr",
        "overlay",
        "/usr",
    ]
    probe = subprocess.run([*PRIVATE, *overlay], capture_output=True, text=True)
    return probe.returncode and f"A private SLURM needs namespaces and overlay mounts: {probe.stderr.strip()}"


class Login:
    """Runs commands on the login node, in the working folder."""

    def __init__(self, first_process):
        self._enter = ["nsenter", f"--target={first_process}", "--pid", "--mount", "--uts", "--net"]
        foreign = ("SLURM", "SBATCH", "SRUN", "MLFLOW", "MASTER", "GLOO")
        self._environment = {
            name: value for name, value in os.environ.items() if not name.startswith(foreign)
        }
        self._environment["TMPDIR"] = "/run/tmp"

    def start(self, *command):
        return subprocess.Popen(
            [*self._enter, "env", f"--chdir={Path.cwd()}", *map(str, command)],
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, *command, status=0):
        process = self.start(*command)
        output, _ = process.communicate(timeout=300)
        assert status is None or process.returncode == status, output
        return output


@pytest.fixture
def login(tmp_path, monkeypatch):
    """A SLURM of two nodes for this test alone. All of it ends with the namespace's first process."""
    if reason := obstacle():
        pytest.skip(reason)
    (tmp_path / "mes études").mkdir()
    monkeypatch.chdir(tmp_path / "mes études")
    with (tmp_path / "daemons.log").open("w") as log:
        command = ["setpriv", "--pdeathsig=KILL", *PRIVATE, sys.executable, HERE / "daemons.py", PACKAGES]
        path = f"{os.environ['PATH']}:/usr/sbin"
        environment = {name: value for name, value in os.environ.items() if not name.startswith("SLURM")}
        site = psutil.Popen(command, env=environment | {"PATH": path}, stdout=subprocess.PIPE, stderr=log)
    try:
        assert site.stdout.readline() == b"ready\n", (tmp_path / "daemons.log").read_text()
        yield Login(site.children()[0].pid)
    finally:
        site.kill()
        site.communicate()
