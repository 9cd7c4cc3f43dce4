"""Reads a user's text file, however it was saved."""

import codecs
import gzip
import hashlib
import unicodedata
from pathlib import Path

from synclab.lab.tasks.archives import GZIP_ERRORS

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKED = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8-sig": (codecs.BOM_UTF8,),
}


def read_text(path: str, sha256: str | None = None) -> str:
    """The text, with plain newlines and composed accents. A ValueError names the file and its fault."""
    file = Path(path).expanduser().absolute()
    try:
        content = file.read_bytes()
    except OSError as error:
        raise ValueError(
            f"{file} cannot be read ({error.strerror}). Name your text file with task.data.path=FILE."
        ) from None
    if sha256 is not None and hashlib.sha256(content).hexdigest() != sha256:
        raise ValueError(f"{file} has changed since this run was planned. Start the command again.")
    try:
        text = decoded(gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content)
    except (*GZIP_ERRORS, UnicodeDecodeError) as error:
        raise ValueError(f"{file} is cut short or damaged ({error}).") from None
    if "\0" in text:
        raise ValueError(f"{file} is not plain text. Save it as UTF-8, gzipped or not.")
    if not text.strip():
        raise ValueError(f"{file} is empty.")
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").replace("\r", "\n")


def decoded(content: bytes) -> str:
    for encoding, marks in _MARKED.items():
        if content.startswith(marks):
            return content.decode(encoding)
    # UTF-16 without a mark: spaces, newlines and Latin letters put zeros on one side of each pair.
    even, odd = content[::2].count(0), content[1::2].count(0)
    if max(even, odd) > 10 * min(even, odd) + len(content) / 50:
        return content.decode("utf-16-be" if even > odd else "utf-16-le")
    try:
        return content.decode("utf-8")
    except UnicodeDecodeError:
        return content.decode("latin-1")
