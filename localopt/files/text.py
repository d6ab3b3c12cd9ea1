"""Text files as people save them: compressed or not, in UTF-8, UTF-16 or UTF-32, with any line ends."""

import bz2
import contextlib
import gzip
import io
import json
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from localopt.errors import InputError
from localopt.files.inputs import InputFile

MAX_LINE = 64 * 2**20
"""In characters. The longest sentence, as one line of JSON, takes about a third of this."""


MAX_BLANK_LINES = 100_000
"""In a row."""

MAX_EXPANSION, _ALWAYS_ALLOWED_BYTES = 100, 2**24
"""Real scores and treebanks shrink less than 20 times.

A small file may expand further, up to so many bytes.
"""

_OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\0": lzma.open,
    b"BZh": bz2.open,
}


@contextlib.contextmanager
def _expanded(file: InputFile) -> Iterator[Any]:
    with file.open() as stored:
        opener = next((own for start, own in _OPENERS.items() if stored.peek(8).startswith(start)), None)
        try:
            yield opener(stored) if opener else stored
        except (gzip.BadGzipFile, EOFError, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"{file.path}: the compressed data is damaged: {error}") from None


_SIZES: dict[str, int] = {}


def text_size(file: InputFile) -> int:
    """The bytes of a file once it is expanded. It is refused if it expands past the limit."""
    if file.sha256 not in _SIZES:
        most = max(MAX_EXPANSION * file.size, _ALWAYS_ALLOWED_BYTES)
        with _expanded(file) as binary:
            size = file.size if isinstance(binary, io.BufferedReader) else binary.seek(most + 1)
        if size > most:
            raise InputError(
                f"{file.path}: it expands to more than {MAX_EXPANSION} times its size, which is the limit. "
                "If it really holds your data, unpack it first"
            )
        _SIZES[file.sha256] = size
    return _SIZES[file.sha256]


def read_lines(file: InputFile) -> Iterator[tuple[int, str]]:
    """Each line with its number. Its end is cut off, and so is a byte order mark, which `cat` can move."""
    path, number, last_filled = file.path, 0, 0
    text_size(file)
    with _expanded(file) as binary:
        text = io.TextIOWrapper(binary, json.detect_encoding(binary.peek(4)[:4]))
        try:
            for line in iter(lambda: text.readline(MAX_LINE), ""):
                number += 1
                if "\0" in line:
                    raise InputError(f"{path}, line {number}: holds a NUL byte, so this is not a text file")
                if len(line) == MAX_LINE:
                    raise InputError(f"{path}, line {number}: over the limit of {MAX_LINE:,} characters")
                if not line.isspace():
                    last_filled = number
                elif number - last_filled > MAX_BLANK_LINES:
                    raise InputError(
                        f"{path}, line {number}: over the limit of {MAX_BLANK_LINES:,} blank lines in a row"
                    )
                yield number, line.rstrip("\n").lstrip("\ufeff")
        except UnicodeDecodeError as error:
            number += 1 + error.object.count(b"\n", 0, error.start)
            raise InputError(
                f"{path}, line {number}: not valid {error.encoding.upper()} text. Save it as UTF-8"
            ) from None
