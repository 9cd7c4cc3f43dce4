import gzip
import hashlib
import shutil
import subprocess
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from synclab.lab.errors import UsageError
from synclab.lab.tasks.sources import Source, fetch

CONTENT = b"pixels" * 1000
SOURCE = Source("toy", "the tests", "MIT", {"images": hashlib.sha256(CONTENT).hexdigest()})


def put(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


@pytest.fixture
def home(workdir, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=workdir / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("place", ["data/toy/images", "data/toy/images.gz", "data/Toy/raw/images.gz"])
def test_the_users_own_files_are_enough(place):
    put(place, gzip.compress(CONTENT) if place.endswith(".gz") else CONTENT)
    assert (fetch(SOURCE) / "images").read_bytes() == CONTENT


def test_a_damaged_file_is_set_aside_and_fetched_again(home):
    put("data/toy/images", CONTENT[:-1])
    put("site/images.gz", gzip.compress(CONTENT))
    assert (fetch(replace(SOURCE, home=home)) / "images").read_bytes() == CONTENT
    assert Path("data/toy/images.rejected").read_bytes() == CONTENT[:-1]


@pytest.mark.parametrize(("served", "cause"), [(None, "404"), (gzip.compress(CONTENT)[:-9], "cut short")])
def test_when_no_source_answers_the_message_says_what_to_put_where(home, workdir, served, cause):
    if served:
        put("site/images.gz", served)
    with pytest.raises(UsageError, match=cause) as refusal:
        fetch(replace(SOURCE, home=home))
    assert f"Put images.gz (gzipped or not) in {workdir / 'data' / 'toy'}" in str(refusal.value)
    assert not Path("data/toy/images").exists()


@pytest.mark.skipif(not shutil.which("dpkg-deb") or not shutil.which("apt-get"), reason="needs apt")
def test_the_package_manager_is_asked_before_the_home(home, workdir, monkeypatch):
    control = "Package: toy-data\nVersion: 1\nArchitecture: all\nMaintainer: tests\nDescription: toy\n"
    put("package/DEBIAN/control", control.encode())
    put("package/usr/share/toy/images.gz", gzip.compress(CONTENT))
    Path("site").mkdir()
    subprocess.run(["dpkg-deb", "--build", "package", "site/toy.deb"], check=True)
    archive = Path("site/toy.deb").read_bytes()
    index = (
        f"{control}Filename: toy.deb\nSize: {len(archive)}\nSHA256: {hashlib.sha256(archive).hexdigest()}\n"
    )
    put("site/Packages", index.encode())
    put("apt/sources.list", f"deb [trusted=yes] {home} ./\n".encode())
    put("apt.conf", f'Dir::Etc "{workdir}/apt"; Acquire::http::Proxy "DIRECT";'.encode())
    monkeypatch.setenv("APT_CONFIG", str(workdir / "apt.conf"))
    assert (fetch(replace(SOURCE, debian_package="toy-data")) / "images").read_bytes() == CONTENT
