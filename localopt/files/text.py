"""Functions that read text files, compressed or not, in UTF-8, UTF-16 or UTF-32, with any line endings."""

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
"""The limit on the number of characters in one line of a text file.

The scores of the longest allowed sentence, as one line of JSON, take about a third of this.
"""


MAX_BLANK_LINES = 100_000
"""The most blank lines in a row that a text file may have."""

MAX_EXPANSION, _ALWAYS_ALLOWED_BYTES = 100, 2**24
"""The limits on how large a compressed input file may become when it is decompressed.

It may grow to MAX_EXPANSION times its size, or to _ALWAYS_ALLOWED_BYTES if that is more. Real scores and
treebanks compress by a factor of less than 20.
"""

_READ_BYTES = 2**16


class _Streams(io.RawIOBase):
    """A file object that reads the decompressed bytes of all the streams in an xz or bzip2 file.

    It replaces `lzma.open` and `bz2.open`, which stop silently at a later stream that is damaged or that
    follows padding.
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
        """Return the first bytes of the file's next compressed stream, or b"" at the end of the file.

        Any null bytes (0x00) before the stream are dropped, since xz allows them as padding between streams.
        """
        start = bytes(self._decompressor.unused_data).lstrip(b"\0")
        while not start and (block := self._stored.read(_READ_BYTES)):
            start = block.lstrip(b"\0")
        return start


_OPENERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\0": lambda stored: io.BufferedReader(_Streams(stored, lzma.LZMADecompressor)),
    b"BZh": lambda stored: io.BufferedReader(_Streams(stored, bz2.BZ2Decompressor)),
}
"""A map from the magic bytes that start a gzip, xz or bzip2 file to a function that decompresses it."""


@contextlib.contextmanager
def _expanded(file: InputFile) -> Iterator[tuple[Any, bool]]:
    """Open a file, and yield a binary stream of its decompressed content and whether it was compressed."""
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
"""A cache of the decompressed sizes of text files, in bytes, keyed by each file's SHA-256 digest."""


def text_size(file: InputFile) -> int:
    """Return a file's size in bytes after decompression.

    Raise InputError if a compressed file expands implausibly: to over 100 times its size, and over 16 MiB.
    """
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
    """Yield each line of a text file as (number, text), counting from 1 and dropping the line ending.

    A byte order mark is dropped from the start of any line, since joining files with `cat` leaves such marks
    in the middle.
    """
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
