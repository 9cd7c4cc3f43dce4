"""Reads the text file on which the task ``text`` trains a language model."""

import gzip
import hashlib
import json
import unicodedata
from pathlib import Path

from synclab.lab.tasks.archives import GZIP_ERRORS


def read_text(path: str, sha256: str | None = None, encoding: str | None = None) -> str:
    """The text, with plain newlines and composed accents. A ValueError names the file and its fault.

    Without an ``encoding`` it must be UTF-8, UTF-16 or UTF-32. A guess at any other would take a UTF-8 file
    with one bad byte for that, and misread all its accents.
    """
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
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except GZIP_ERRORS as error:
        raise ValueError(f"{file} is cut short or damaged ({error}).") from None
    try:
        text = content.decode(encoding or json.detect_encoding(content))
    except LookupError:
        raise ValueError(f"There is no encoding {encoding!r}. Name one such as latin-1 or cp1252.") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding or error.encoding, "replace").count("\n") + 1
        raise ValueError(
            f"{file} is not {encoding or error.encoding}: see the byte {error.object[error.start]:#04x} in "
            f"line {line:,}. Mend that, or name the file's encoding, as in task.data.encoding=latin-1."
        ) from None
    if "\0" in text:
        raise ValueError(f"{file} is not plain text. Save it as UTF-8, gzipped or not.")
    if not text.strip():
        raise ValueError(f"{file} is empty.")
    text = unicodedata.normalize("NFC", text.removeprefix("\N{BYTE ORDER MARK}"))
    return text.replace("\r\n", "\n").replace("\r", "\n")
