""".npy and .npz files. Their headers are checked against the file's size before anything is allocated."""

import contextlib
import functools
import io
import math
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from localopt.datasets.formats.archive import ArrayEntry, read_archive
from localopt.datasets.formats.stored import Stored, from_array, refuse_shape
from localopt.errors import InputError

_MAX_HEADER = 2**16
_MAX_COLUMN_MAJOR_BYTES = 2**30
_DAMAGE = (
    *(ValueError, EOFError, SyntaxError, TypeError, RuntimeError, OverflowError),
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError),
)


class _Header(NamedTuple):
    shape: tuple[int, ...]
    column_major: bool
    dtype: np.dtype


def read_npy(path: Path, root_diagonal: bool) -> Iterator[Stored]:
    with _decoding(f"{path}: not a sound .npy file"), open(path, "rb") as file:
        header = _read_header(file, path.stat().st_size)
        if len(header.shape) == 3:
            raise InputError(
                f"{path}: an array of shape {header.shape} is a padded batch, which needs its lengths. "
                "Save it with np.savez(path, scores=scores, lengths=lengths)"
            )
        stored = refuse_shape(None, header.shape) or from_array(None, _read_array(file, header))
    yield stored._replace(whole_file=True)


def read_npz(path: Path, root_diagonal: bool) -> Iterator[Stored]:
    with _decoding(f"{path}: not a sound .npz file"), zipfile.ZipFile(path) as archive:
        members = (member for member in archive.infolist() if not member.is_dir())
        yield from read_archive(path, [_entry(path, archive, member) for member in members], root_diagonal)


def _entry(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> ArrayEntry:
    key = member.filename.removesuffix(".npy")

    @contextlib.contextmanager
    def opened() -> Iterator[tuple[IO[bytes], _Header]]:
        with _decoding(f"{path}: array {key!r} cannot be read"), archive.open(member) as file:
            yield file, _read_header(file, member.file_size)

    def read() -> np.ndarray:
        with opened() as (file, header):
            return _read_array(file, header)

    def slices() -> Iterator[np.ndarray]:
        with opened() as (file, header):
            if not header.column_major:
                one_slice = header._replace(shape=header.shape[1:])
                yield from (_read_array(file, one_slice) for _ in range(header.shape[0]))
            elif member.file_size > _MAX_COLUMN_MAJOR_BYTES:
                raise ValueError("over 1 GB in Fortran order. Save np.ascontiguousarray(scores) instead")
            else:
                yield from _read_array(file, header)

    with opened() as (_, header):
        return ArrayEntry(key, header.shape, read, slices)


def _read_header(file: IO[bytes], size: int) -> _Header:
    major, _ = np.lib.format.read_magic(file)
    length = file.read(2 if major == 1 else 4)
    header = _parse_header(major, length + file.read(min(int.from_bytes(length, "little"), _MAX_HEADER)))
    if header.dtype.hasobject:
        raise ValueError(
            "it holds pickled Python objects, which are never loaded. "
            "Save one numeric array per sentence, with np.savez(path, **{id: matrix})"
        )
    claimed, held = math.prod(header.shape) * header.dtype.itemsize, size - file.tell()
    if claimed != held or min(header.shape, default=0) < 0:
        raise ValueError(f"its header claims shape {header.shape} in {claimed:,} bytes, but {held:,} follow")
    return header


@functools.lru_cache(maxsize=1024)
def _parse_header(major: int, text: bytes) -> _Header:
    """Parsing takes longer than reading a small matrix, and equally long sentences share their header."""
    read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    with warnings.catch_warnings(action="ignore"):
        return _Header(*read(io.BytesIO(text)))


def _read_array(file: IO[bytes], header: _Header) -> np.ndarray:
    if header.dtype.kind not in "iuf":  # It will be refused for its type, whose items may be of any size.
        return np.empty((0, 0), header.dtype)
    data = file.read(math.prod(header.shape) * header.dtype.itemsize)
    return np.frombuffer(data, header.dtype).reshape(header.shape, order="F" if header.column_major else "C")


@contextlib.contextmanager
def _decoding(place: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{place}: {str(error) or 'it ends early'}") from None
