"""Reads the manual's code blocks and commands."""

import re
import shlex
import shutil
from pathlib import Path

from tests.support import ROOT

_AT_THE_ROOT = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]
PAGES = {path.stem: path for path in [*_AT_THE_ROOT, *sorted(ROOT.glob("docs/*.md"))]}
OTHER_INTEGRATIONS = re.compile(r"synclab\.(attach|hf)")
"""tests/integrations/test_hf.py runs the examples that match this, since they need a process group."""
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def prose_of(page):
    """A page's text without its code blocks."""
    return _BLOCK.sub("", text_of(page))


def anchors_of(path):
    """The anchors that GitHub gives to the headings of a Markdown file."""
    prose = _BLOCK.sub("", path.read_text(encoding="utf-8"))
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def blocks(language, pages=PAGES):
    return [code for page in pages for kind, code in _BLOCK.findall(text_of(page)) if kind == language]


def commands(page):
    """The commands in a page's ``sh`` blocks, each as a list of words."""
    lines = "".join(blocks("sh", [page])).replace("\\\n", "").splitlines()
    split_lines = [shlex.split(line, comments=True) for line in lines]
    return [words for words in split_lines if words]


def file_named_in(code):
    """A block that the reader is to save starts with its file's name."""
    match = re.match(r"# (\S+\.(?:py|yaml))\n", code)
    return match and Path(match[1])


def save_the_readers_files():
    """The example project, and every file that the manual prints or takes the reader to have."""
    shutil.copytree(ROOT / "examples" / "own_project", Path(), dirs_exist_ok=True)
    for code in blocks("yaml") + blocks("python"):
        if path := file_named_in(code):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(code, encoding="utf-8")
    Path("novel.txt").write_text("It was a dark and stormy night.\n" * 32)
