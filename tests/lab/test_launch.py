"""``synclab launch``, with scripts that know only what torchrun tells them."""

import json
import re
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.lab.support import write_conf
from tests.support import ROOT, SYNCLAB, eventually, survivors
from tests.traffic import TCP_INFO

# The last rank sends rank 0 a megabyte.
SENDER = """
import json, os, socket, sys, time
rank, last = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]) - 1
place = [int(os.environ[name]) for name in ("RANK", "GROUP_RANK", "LOCAL_RANK", "LOCAL_WORLD_SIZE")]
os.write(1, f"{json.dumps([place, sys.argv[1:]])}\\n".encode())
address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
if rank == 0:
    server = socket.create_server(address)
    open("listening", "w")
    connection = server.accept()[0]
    assert len(connection.makefile("rb").read()) == 10**6
    connection.close()
elif rank == last:
    while not os.path.exists("listening"):
        time.sleep(0.01)
    connection = socket.create_connection(address)
    began = time.monotonic()
    connection.sendall(bytes(10**6))
    connection.shutdown(socket.SHUT_WR)
    connection.recv(1)
    open("seconds", "w").write(str(time.monotonic() - began))
    open("tcp_info", "wb").write(connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 256))
"""
# Each rank starts a child of its own, and rank 1 does what the argument says.
STUBBORN = """
import os, subprocess, sys, time
open(f"pid-{subprocess.Popen(['sleep', '100']).pid}", "w"), open(f"pid-{os.getpid()}", "w")
while os.environ["RANK"] != "1" or not os.path.exists("go"):
    time.sleep(0.02)
exec(sys.argv[1])
"""


def launch(*words):
    return subprocess.run([SYNCLAB, "launch", *words], capture_output=True, text=True, timeout=200)


def traffic(finished):
    rows = re.findall(r"^ +(\d+) +(eth\d) +([\d,]+) +([\d,]+)", finished.stderr, re.MULTILINE)
    return {(int(row[0]), row[1]): [int(each.replace(",", "")) for each in row[2:]] for row in rows}


def test_ranks_get_their_place_and_arguments_and_each_links_bytes_are_reported(emulator):
    Path("my script.py").write_text(SENDER)
    layout = "nodes: 3\ndevices_per_node: [1, 1, 2]\nspeeds: [1, 1, 1, 0.5]"
    write_conf("cluster/mine", f"{layout}\nnetwork: {{ports: 2, latency: 1 ms}}")
    arguments = ["--cluster", "-h", "$(a b)", "--", "cluster.nodes=9", "--version"]
    finished = launch("--cluster", "mine", "cluster.network.bandwidth=20Mbps", "my script.py", *arguments)
    assert finished.returncode == 0, finished.stderr
    places = [[0, 0, 0, 1], [1, 1, 0, 1], [2, 2, 0, 2], [3, 2, 1, 2]]
    assert sorted(map(json.loads, finished.stdout.splitlines())) == [[place, arguments] for place in places]
    assert "speeds, slowdowns and stalls are ignored" in finished.stderr

    counted = traffic(finished)
    assert len(counted) == 6 and float(Path("seconds").read_text()) > 0.39
    _, _, resent = TCP_INFO.unpack_from(Path("tcp_info").read_bytes())
    most = 1.1 * (1e6 + resent)
    assert 1e6 < counted[2, "eth0"][0] < most and 1e6 < counted[0, "eth0"][1] < most
    assert counted[1, "eth0"][0] + counted[2, "eth1"][0] < 1000


@pytest.mark.parametrize(
    ("ending", "code", "words"),
    [
        ("sys.exit(7)", 7, "Rank 1 exited with status 7"),
        ("os.kill(os.getpid(), 9)", 137, "Rank 1 was killed by SIGKILL"),
        (None, 143, "Traffic in"),
    ],
)
def test_a_failure_or_a_signal_ends_all_and_its_code_is_passed_on(ending, code, words, emulator):
    Path("script.py").write_text(STUBBORN)
    command = [SYNCLAB, "launch", "cluster.nodes=2", "script.py", str(ending)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as launcher:
        try:
            eventually(lambda: len(list(Path().glob("pid-*"))) == 4)
            family = [psutil.Process(int(path.name[4:])) for path in Path().glob("pid-*")]
            Path("go").touch() if ending else launcher.send_signal(signal.SIGTERM)
            errors = launcher.communicate(timeout=30)[1]
        finally:
            launcher.kill()
    assert launcher.returncode == code and words in errors
    eventually(lambda: not survivors(family), seconds=10)


@pytest.mark.slow
def test_under_nohup_it_outlives_a_hang_up(emulator):
    Path("script.py").write_text(STUBBORN)
    command = ["nohup", SYNCLAB, "launch", "cluster.nodes=2", "script.py", "sys.exit(7)"]
    with subprocess.Popen(command) as launcher:
        try:
            eventually(lambda: len(list(Path().glob("pid-*"))) == 4)
            launcher.send_signal(signal.SIGHUP)
            Path("go").touch()
            assert launcher.wait(30) == 7
        finally:
            launcher.kill()


@pytest.mark.slow
def test_a_lightning_script_trains_across_the_links(emulator):
    shutil.copytree(ROOT / "examples" / "own_project", Path(), dirs_exist_ok=True)
    finished = launch(
        "--cluster", "office", "cluster.nodes=2", "cluster.speeds=null", "train.py", "--epochs=1"
    )
    assert finished.returncode == 0 and finished.stdout == "50 steps on 2 ranks\n", finished.stderr
    # Between two nodes, a ring's all-reduce sends one model each way.
    model_bytes = 4 * (3 * 256 + 257 * 256 + 257 * 4)
    assert 2 * model_bytes < traffic(finished)[1, "eth0"][0] < 5 * model_bytes


@pytest.mark.parametrize(
    ("words", "message"),
    [(["absent.py"], "There is no script 'absent.py'"), (["--cluster", "local", __file__], "a real cluster")],
)
def test_a_mistake_gets_one_line(words, message):
    refused = launch(*words)
    assert refused.returncode == 2 and message in refused.stderr and len(refused.stderr.splitlines()) == 1


@pytest.mark.parametrize(("users", "expected"), [({}, "1 1"), ({"HF_HUB_OFFLINE": "0"}, "0 None")])
def test_nodes_start_offline_unless_the_user_says_otherwise(users, expected, emulator, monkeypatch):
    for name in ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "TRANSFORMERS_OFFLINE"):
        monkeypatch.setenv(name, users[name]) if name in users else monkeypatch.delenv(name, raising=False)
    Path("script.py").write_text(
        "import os; print(*map(os.getenv, ['HF_HUB_OFFLINE', 'HF_DATASETS_OFFLINE']))"
    )
    assert launch("cluster.nodes=1", "script.py").stdout.strip() == expected
