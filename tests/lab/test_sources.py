import gzip
import hashlib
import os
import random
import shutil
import struct
import subprocess
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate
from pathlib import Path
from types import SimpleNamespace

import pytest

from synclab.lab.errors import UsageError
from synclab.lab.tasks.sources import Source, fetch

CONTENT = b"pixels" * 1000
SOURCE = Source("toy", "the tests", "MIT", {"images": hashlib.sha256(CONTENT).hexdigest()})


def put(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


@pytest.fixture(autouse=True)
def no_pause_between_tries(monkeypatch):
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))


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
    put(place, gzip.compress(CONTENT, mtime=0) if place.endswith(".gz") else CONTENT)
    assert (fetch(SOURCE) / "images").read_bytes() == CONTENT


def test_a_damaged_file_is_set_aside_and_fetched_again(home):
    put("data/toy/images", CONTENT[:-1])
    put("site/images.gz", gzip.compress(CONTENT, mtime=0))
    assert (fetch(replace(SOURCE, home=home)) / "images").read_bytes() == CONTENT
    assert Path("data/toy/images.rejected").read_bytes() == CONTENT[:-1]


@pytest.mark.parametrize(
    ("served", "cause"), [(None, "404"), (gzip.compress(CONTENT, mtime=0)[:-9], "cut short")]
)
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
    put("package/usr/share/toy/images.gz", gzip.compress(CONTENT, mtime=0))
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


def test_a_file_is_downloaded_under_its_publishers_name(home):
    put("site/images.txt", CONTENT)
    source = replace(SOURCE, home=home, published_as={"images": "images.txt"})
    assert (fetch(source) / "images").read_bytes() == CONTENT


def test_an_altered_download_is_refused(home):
    put("site/images.txt", CONTENT[::-1])
    with pytest.raises(UsageError, match="does not match the known hash"):
        fetch(replace(SOURCE, home=home, published_as={"images": "images.txt"}))
    assert not Path("data/toy/images").exists()


def test_a_wheels_strings_are_read_and_its_code_is_not_run(workdir, monkeypatch):
    with zipfile.ZipFile("toy-1-py3-none-any.whl", "w") as wheel:
        code = f"open({str(workdir / 'ran')!r}, 'w')\ndata = {{'images': '''{CONTENT.decode()}\n'''}}"
        wheel.writestr("toy/__init__.py", code)
        wheel.writestr("toy-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: toy\nVersion: 1\n")
        wheel.writestr("toy-1.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    settings = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(workdir)}
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    source = replace(SOURCE, python_wheel="toy==1")
    assert (fetch(source) / "images").read_bytes() == CONTENT and not Path("ran").exists()


def compressed(text):
    """Unix compress, less its header: codes of growing width, the last of which clears the table."""
    table, codes, match = {bytes([byte]): byte for byte in range(256)}, [], b""
    for byte in (text[index : index + 1] for index in range(len(text))):
        if match + byte not in table:
            codes.append(table[match])
            table[match + byte], match = len(table) + 1, b""
        match += byte
    bits = ""
    for index, code in enumerate([*codes, table[match], 256]):
        bits = f"{code:0{(256 + index).bit_length()}b}{bits}"
    return int(bits, 2).to_bytes(-(-len(bits) // 8), "little")


def test_debians_bible_is_expanded_and_a_damaged_one_refused():
    texts = [bytes(random.Random(0).choices(b"amen \n", k=9000)), b"a" * 99]
    # In Debian's file too, a block's last code is followed by rubbish.
    blocks = [compressed(text) + b"rubbish" for text in texts]
    offsets = accumulate(map(len, blocks), initial=104)
    packed = struct.pack(">84s5I", b"EC02Compressed Data File", 65536, 2, *offsets) + b"".join(blocks)
    files = {"kjv.txt": hashlib.sha256(b"".join(texts)).hexdigest()}
    source = replace(SOURCE, files=files, published_as={"kjv.txt": "bible.data"}, installed_at="bible.data")
    for damaged in (packed[:90], packed[:2000], packed[:104] + b"\xff" * 9 + packed[113:]):
        put("bible.data", damaged)
        with pytest.raises(UsageError, match=r"Put bible\.data .* cut short or altered"):
            fetch(source)
    put("bible.data", packed)
    assert (fetch(source) / "kjv.txt").read_bytes() == b"".join(texts)


@pytest.mark.parametrize("through_a_proxy", [False, True])
def test_a_download_is_tried_again_after_a_busy_server_and_a_body_cut_short(through_a_proxy, monkeypatch):
    answers, asked = [(503, b""), (200, CONTENT[:99]), (200, CONTENT)], []

    class Flaky(SimpleHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.path.startswith("http"), self.headers["Proxy-Authorization"]))
            status, body = answers.pop(0)
            self.send_response(status)
            self.send_header("Content-Length", len(CONTENT) * bool(body))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Flaky) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        place = f"127.0.0.1:{server.server_port}"
        monkeypatch.setenv("http_proxy", f"http://me:a%40b@{place}")
        monkeypatch.setenv("no_proxy", "other" if through_a_proxy else "127.0.0.1")
        try:
            assert (fetch(replace(SOURCE, home=f"http://{place}")) / "images").read_bytes() == CONTENT
        finally:
            server.shutdown()
    assert asked == [(True, "Basic bWU6YUBi") if through_a_proxy else (False, None)] * 3
