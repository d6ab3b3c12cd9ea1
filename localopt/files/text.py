"""Text files as people save them: compressed or not, in UTF-8, UTF-16 or UTF-32, with any line ends."""

import bz2
import contextlib
import gzip
import io
import json
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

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

_READ_BYTES = 2**16


class _Streams(io.RawIOBase):
    """The expanded bytes of all the streams in an xz or bzip2 file.

    `lzma.open` and `bz2.open` stop in silence at a later stream that is damaged, or that follows padding.
    """

    def __init__(self, stored: IO[bytes], new_decompressor: Callable[[], Any]) -> None:
        self._stored, self._new_decompressor = stored, new_decompressor
        self._decompressor = new_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        expanded = b""
        while not expanded:
            packed = b""
            if self._decompressor.eof:
                packed = self._start_of_the_next_stream()
                if not packed:
                    return 0
                self._decompressor = self._new_decompressor()
            elif self._decompressor.needs_input:
                packed = self._stored.read(_READ_BYTES)
                if not packed:
                    raise EOFError("it ends in the middle of a stream")
            expanded = self._decompressor.decompress(packed, len(buffer))
        buffer[: len(expanded)] = expanded
        return len(expanded)

    def _start_of_the_next_stream(self) -> bytes:
        """xz allows zero bytes between streams."""
        start = bytes(self._decompressor.unused_data).lstrip(b"\0")
        while not start and (block := self._stored.read(_READ_BYTES)):
            start = block.lstrip(b"\0")
        return start


_OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\0": lambda stored: io.BufferedReader(_Streams(stored, lzma.LZMADecompressor)),
    b"BZh": lambda stored: io.BufferedReader(_Streams(stored, bz2.BZ2Decompressor)),
}


@contextlib.contextmanager
def _expanded(file: InputFile) -> Iterator[tuple[Any, bool]]:
    """The file's bytes, and whether they are stored compressed."""
    with file.open() as stored:
        opener = next(
            (opener for start, opener in _OPENERS.items() if stored.peek(8).startswith(start)), None
        )
        if opener is None:
            yield stored, False
            return
        try:
            yield opener(stored), True
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"{file.path}: the compressed data is damaged: {error}") from None


_SIZES: dict[str, int] = {}


def text_size(file: InputFile) -> int:
    """The bytes of a file once it is expanded. It is refused if it expands past the limit."""
    if file.sha256 not in _SIZES:
        most = max(MAX_EXPANSION * file.size, _ALWAYS_ALLOWED_BYTES)
        with _expanded(file) as (binary, is_compressed):
            size = 0 if is_compressed else file.size
            while is_compressed and size <= most and (block := binary.read(_READ_BYTES)):
                size += len(block)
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
    with _expanded(file) as (binary, _):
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
