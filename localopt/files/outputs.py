"""Functions that write a file so that a crash leaves either the old file or the whole new one."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from localopt.errors import RunError

UNFINISHED = ".unfinished"
"""The suffix of a temporary file or folder that is still being written, or that a crash has left behind."""


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn any OSError that the block raises into a RunError which says that the path cannot be written."""
    try:
        yield
    except OSError as error:
        raise RunError(f"{path}: cannot be written: {error.strerror or error}") from None


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file to write to, which atomically replaces `path` if the block succeeds."""
    temporary = path.with_name(f".{uuid.uuid4().hex}{UNFINISHED}")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with open(temporary, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary, path)
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def write_file(path: Path, content: bytes | str) -> None:
    """Write a file atomically, so that a crash leaves either the old content or all of the new."""
    with replacing(path) as file:
        file.write(as_bytes(content))


def as_bytes(content: bytes | str) -> bytes:
    """Return `content` as bytes. Text is encoded as UTF-8, with escapes for what cannot be encoded."""
    return content.encode(errors="backslashreplace") if isinstance(content, str) else content
