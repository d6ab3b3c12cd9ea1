"""Text files as people save them: gzipped or not, in UTF-8, UTF-16 or UTF-32, with any line ends."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from typing import Any

from localopt.errors import InputError
from localopt.files.inputs import InputFile

MAX_LINE = 64 * 2**20
"""In characters. The longest sentence, as one line of JSON, takes about a third of this."""


def read_lines(file: InputFile) -> Iterator[tuple[int, str]]:
    """Each line with its number. Its end is cut off, and so is a byte order mark, which `cat` can move."""
    path, number = file.path, 0
    with file.open() as stored:
        try:
            binary: Any = gzip.GzipFile(fileobj=stored) if stored.peek(2)[:2] == b"\x1f\x8b" else stored
            text = io.TextIOWrapper(binary, json.detect_encoding(binary.peek(4)[:4]))
            for line in iter(lambda: text.readline(MAX_LINE), ""):
                number += 1
                if "\0" in line:
                    raise InputError(f"{path}, line {number}: holds a NUL byte, so this is not a text file")
                if len(line) == MAX_LINE:
                    raise InputError(f"{path}, line {number}: over the limit of {MAX_LINE:,} characters")
                yield number, line.rstrip("\n").lstrip("\ufeff")
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{path}: the gzip data is damaged: {error}") from None
        except UnicodeDecodeError as error:
            number += 1 + error.object.count(b"\n", 0, error.start)
            raise InputError(
                f"{path}, line {number}: not valid {error.encoding.upper()} text. Save it as UTF-8"
            ) from None
