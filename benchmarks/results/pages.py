"""Writes generated blocks into docs/results.md and docs/reports/, and their plots into docs/plots/.

A block lies between ``<!-- generated: NAME -->`` and ``<!-- end -->``. The prose around it is left alone.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from synclab.lab.errors import UsageError
from synclab.lab.files import write_text

DOCS = Path("docs")
STALE = "*These figures are from an earlier version of synclab, and have no current records"


@dataclass(frozen=True)
class Picture:
    """A plot, which goes into docs/plots/NAME.svg."""

    name: str
    caption: str
    svg: str


Blocks = dict[str, list[str | Picture] | None]
"""Each block's paragraphs, by its name. None keeps the figures that it has, and says that they are old."""


def write(blocks: Blocks) -> None:
    pages = [*DOCS.glob("results.md"), *sorted(DOCS.glob("reports/*.md"))]
    texts = {page: page.read_text(encoding="utf-8") for page in pages}
    for name, paragraphs in blocks.items():
        pattern = re.compile(
            rf"<!-- generated: {re.escape(name)} -->\n((?:(?!<!--).)*)<!-- end -->", re.DOTALL
        )
        page = next((page for page, text in texts.items() if pattern.search(text)), None)
        if page is None:
            raise UsageError(f"No results page has the marks <!-- generated: {name} --> and <!-- end -->.")
        match = pattern.search(texts[page])
        if paragraphs is None:
            body = _marked_as_stale(match[1].strip())
        else:
            body = "\n\n".join(_as_markdown(paragraph, page) for paragraph in paragraphs)
        texts[page] = f"{texts[page][: match.start(1)]}\n{body}\n\n{texts[page][match.end(1) :]}"
    for page, text in texts.items():
        write_text(page, text)


def _marked_as_stale(body: str) -> str:
    return body if STALE in body else f"{body}\n\n{STALE}.*"


def _as_markdown(paragraph: str | Picture, page: Path) -> str:
    if isinstance(paragraph, str):
        return paragraph
    file = DOCS / "plots" / f"{paragraph.name}.svg"
    write_text(file, paragraph.svg)
    return f"{paragraph.caption}:\n\n![{paragraph.caption}]({os.path.relpath(file, page.parent)})"
