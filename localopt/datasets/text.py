"""Text files as people save them: gzipped or not, in UTF-8, UTF-16 or UTF-32, with any line ends."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from localopt.datasets.files import reading
from localopt.errors import InputError

MAX_LINE = 64 * 2**20
"""In characters. The longest sentence, as one line of JSON, takes about a third of this."""

_UNDECODED = "localopt.undecoded"
codecs.register_error(_UNDECODED, lambda error: ("\ud800", cast(UnicodeDecodeError, error).end))


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line with its number. Its end is cut off, and so is a byte order mark, which `cat` can move."""
    number = 0
    with reading(path), open(path, "rb") as stored:
        try:
            binary = (
                cast(IO[bytes], gzip.GzipFile(fileobj=stored))
                if stored.peek(2)[:2] == b"\x1f\x8b"
                else stored
            )
            encoding = _encoding(binary.read(4))
            binary.seek(0)
            text = io.TextIOWrapper(binary, encoding, errors=_UNDECODED)
            while line := text.readline(MAX_LINE):
                number += 1
                if "\0" in line:
                    raise InputError(f"{path}, line {number}: holds a NUL byte, so this is not a text file")
                if len(line) == MAX_LINE:
                    raise InputError(
                        f"{path}, line {number}: longer than the limit of {MAX_LINE:,} characters"
                    )
                if not line.isascii() and "\ud800" in line:
                    raise InputError(f"{path}, line {number}: not valid {encoding} text. Save it as UTF-8")
                yield number, line.rstrip("\n").lstrip("\ufeff")
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{path}: the gzip data is damaged after line {number}: {error}") from None


def _encoding(start: bytes) -> str:
    """From the byte order mark, or else from the NUL bytes beside a first ASCII character."""
    patterns = {
        "UTF-32-LE": rb"\xff\xfe\0\0|[^\0]\0\0\0",
        "UTF-32-BE": rb"\0\0\xfe\xff|\0\0\0[^\0]",
        "UTF-16-LE": rb"\xff\xfe|[^\0]\0",
        "UTF-16-BE": rb"\xfe\xff|\0[^\0]",
    }
    return next((name for name, pattern in patterns.items() if re.match(pattern, start)), "UTF-8")
