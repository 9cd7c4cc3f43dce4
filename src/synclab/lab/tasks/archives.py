"""Reads the forms in which data sets are published. Nothing that was downloaded is ever run."""

import ast
import gzip
import struct
import zipfile
import zlib
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

GZIP_ERRORS = (OSError, EOFError, zlib.error)
_BIBLE_MAGIC = b"EC02Compressed Data File"
_BIBLE_BLOCK_COUNT_AT = 88
_LZW_FIRST_WIDTH = 9
_LZW_LAST_WIDTH = 16
_LZW_CLEAR = 256


def decompressed(content: bytes) -> bytes:
    """What ``content`` holds, or ``content`` itself where it is plain or damaged."""
    try:
        return _bible_text(content) if content.startswith(_BIBLE_MAGIC) else gzip.decompress(content)
    except (*GZIP_ERRORS, struct.error, IndexError):
        return content


def strings_in_wheel(wheel: Path) -> Iterator[bytes]:
    """The string constants of a wheel's modules, which are parsed and never imported."""
    try:
        with zipfile.ZipFile(wheel) as archive:
            trees = [ast.parse(archive.read(name)) for name in archive.namelist() if name.endswith(".py")]
    except (zipfile.BadZipFile, zlib.error, SyntaxError) as error:
        raise OSError(f"{wheel.name} cannot be read ({error})") from None
    for tree in trees:
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value.encode(errors="replace")


def _bible_text(content: bytes) -> bytes:
    """Unpack the Bible Retrieval System's file: a count of blocks, their offsets, and LZW blocks."""
    (blocks,) = struct.unpack_from(">I", content, _BIBLE_BLOCK_COUNT_AT)
    offsets = struct.unpack_from(f">{blocks + 1}I", content, _BIBLE_BLOCK_COUNT_AT + 4)
    return b"".join(_expand_lzw(content[start:end]) for start, end in pairwise(offsets))


def _expand_lzw(block: bytes) -> bytes:
    """Decode LZW as Unix ``compress`` writes it, without its header, up to the code that clears the table."""
    table = [bytes([byte]) for byte in range(256)] + [b""]
    pieces: list[bytes] = []
    bit = 0
    width = _LZW_FIRST_WIDTH
    while bit + width <= 8 * len(block):
        byte, offset = divmod(bit, 8)
        three_bytes = int.from_bytes(block[byte : byte + 3], "little")
        code = (three_bytes >> offset) & ((1 << width) - 1)
        if code == _LZW_CLEAR:
            break
        bit += width
        if pieces:
            # A code may name the very entry that it adds.
            table.append(pieces[-1] + (pieces[-1] if code == len(table) else table[code])[:1])
        pieces.append(table[code])
        if len(table) == 1 << width and width < _LZW_LAST_WIDTH:
            width += 1
    return b"".join(pieces)
