"""Text files as people save them: gzipped or not, in UTF-8, UTF-16 or UTF-32, with any line ends."""

import contextlib
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from localopt.errors import InputError
from localopt.files import reading

MAX_LINE = 64 * 2**20
"""In characters. The longest sentence, as one line of JSON, takes about a third of this."""


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[IO[str]]:
    with reading(path), open(path, "rb") as stored:
        try:
            binary = cast(
                IO[bytes], gzip.GzipFile(fileobj=stored) if stored.peek(2)[:2] == b"\x1f\x8b" else stored
            )
            encoding = json.detect_encoding(binary.read(4))
            binary.seek(0)
            yield io.TextIOWrapper(binary, encoding)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{path}: the gzip data is damaged: {error}") from None


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line with its number. Its end is cut off, and so is a byte order mark, which `cat` can move."""
    number = 0
    with _opened(path) as text:
        try:
            while line := text.readline(MAX_LINE):
                number += 1
                if "\0" in line:
                    raise InputError(f"{path}, line {number}: holds a NUL byte, so this is not a text file")
                if len(line) == MAX_LINE:
                    raise InputError(
                        f"{path}, line {number}: longer than the limit of {MAX_LINE:,} characters"
                    )
                yield number, line.rstrip("\n").lstrip("\ufeff")
        except UnicodeDecodeError as error:
            number += 1 + error.object.count(b"\n", 0, error.start)
            raise InputError(
                f"{path}, line {number}: not valid {error.encoding.upper()} text. Save it as UTF-8"
            ) from None


def read_blocks(path: Path, skip_lines: int, size: int) -> Iterator[str]:
    """Whole lines, about `size` characters at a time."""
    with _opened(path) as text:
        try:
            for _ in range(skip_lines):
                text.readline(MAX_LINE)
            while block := text.read(size) + text.readline(MAX_LINE):
                yield block
        except UnicodeDecodeError:
            for _ in read_lines(path):  # This names the line.
                pass
            raise
