""".npy and .npz files. A header is checked against the size of its data before anything is allocated."""

import contextlib
import functools
import io
import math
import operator
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from localopt.datasets.formats import batches
from localopt.datasets.formats.listing import (
    Listing,
    ReadingHints,
    Stored,
    check_shape,
    from_array,
    refusing,
)
from localopt.errors import InputError
from localopt.files.inputs import InputFile
from localopt.trees.matrix import MAX_WORDS

_MAX_HEADER = 2**16
_MAX_MATRIX_BYTES = 16 * (MAX_WORDS + 1) ** 2 + _MAX_HEADER
"""Of a larger array only the header travels, which is enough to say why it fails."""
_MAX_MEMBER_HEADER = 30 + 2 * 2**16
_MAX_COLUMN_MAJOR_BYTES = 2**30
_ONE_ARRAY = (
    "A .npy file holds one array. If np.save wrote several into it, "
    "save them together with np.savez(path, **{id: matrix})"
)
_DAMAGE = (
    *(ValueError, EOFError, SyntaxError, TypeError, RuntimeError, OverflowError),
    *(zipfile.BadZipFile, zlib.error, tokenize.TokenError),
)


class _Header(NamedTuple):
    shape: tuple[int, ...]
    column_major: bool
    dtype: np.dtype


def list_npy(file: InputFile, hints: ReadingHints) -> Listing:
    places = np.array([[0, _worth_sending(file.size, file.size), file.size, 0, 0]])
    return Listing([file], [None], places, functools.partial(_decode_npy, file.path), whole_file=True)


def _decode_npy(path: Path, record: Stored) -> np.ndarray:
    with refusing(f"{path}: not a sound .npy file", *_DAMAGE):
        file = io.BytesIO(record.content)
        header = _read_header(file, size=record.facts[0])
        if len(header.shape) == 3:
            raise InputError(
                f"{path}: an array of shape {header.shape} is a padded batch, which needs its lengths. "
                "Save it with np.savez(path, scores=scores, mask=mask)"
            )
        return _matrix(file, header)


def list_npz(source: InputFile, hints: ReadingHints) -> Listing:
    path = source.path
    with (
        refusing(f"{path}: not a sound .npz file", *_DAMAGE),
        source.open() as file,
        zipfile.ZipFile(file) as archive,
    ):
        members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    keys = [member.filename.removesuffix(".npy") for member in members]
    is_small = len(keys) <= batches.FEW_ARRAYS
    telling = {
        key: member for key, member in zip(keys, members, strict=True) if is_small or key in batches.NAMES
    }
    batch = _list_batch(source, telling, hints.root_diagonal) if telling else None
    return batch or Listing(
        [source], keys, _places(members, source.size), functools.partial(_decode_member, path)
    )


def _places(members: list[zipfile.ZipInfo], file_size: int) -> np.ndarray:
    """A row per member: the start and end of its bytes, and what it takes to unpack them."""
    facts = operator.attrgetter("header_offset", "compress_size", "file_size", "CRC", "compress_type")
    table = np.array(list(map(facts, members)), np.float64).reshape(-1, 5).clip(0, 2**53).astype(np.int64)
    starts, stored, sizes = table[:, 0].clip(max=file_size), table[:, 1], table[:, 2]
    ordered = np.append(np.sort(starts), file_size)
    following = ordered[np.searchsorted(ordered, starts, side="right").clip(max=len(members))]
    ends = np.minimum(following, starts + _MAX_MEMBER_HEADER + _worth_sending(stored, sizes))
    # A checksum takes 32 bits, so one number holds both it and the method of compression.
    return np.column_stack([starts, ends, stored, sizes, table[:, 3] + (table[:, 4] << 32)])


def _worth_sending(stored: Any, size: Any) -> Any:
    return np.minimum(stored, np.where(size <= _MAX_MATRIX_BYTES, 2 * _MAX_MATRIX_BYTES, _MAX_HEADER))


def _decode_member(path: Path, record: Stored) -> np.ndarray:
    key, content, (stored, size, method_and_checksum) = record
    member = zipfile.ZipInfo()
    member.file_size = size
    member.compress_type, member.CRC = divmod(method_and_checksum, 2**32)
    # A member's header has 30 bytes, and ends with the lengths of two fields that come before the data.
    start = 30 + int.from_bytes(content[26:28], "little") + int.from_bytes(content[28:30], "little")
    member.filename, data = key, content[start : start + stored]
    member.compress_size = len(data)
    try:
        with zipfile.ZipExtFile(io.BytesIO(data), "r", member) as packed:
            file = io.BytesIO(
                packed.read(member.file_size if member.file_size <= _MAX_MATRIX_BYTES else _MAX_HEADER // 2)
            )
        return _matrix(file, _read_header(file, member.file_size))
    except (*_DAMAGE, OSError) as error:
        raise InputError(f"{path}: array {key!r} cannot be read: {str(error) or 'it ends early'}") from None


def _list_batch(
    source: InputFile, members: dict[str, zipfile.ZipInfo], root_diagonal: bool
) -> Listing | None:
    path = source.path

    @contextlib.contextmanager
    def opened(key: str) -> Iterator[tuple[IO[bytes], _Header]]:
        place = f"{path}: array {key!r} cannot be read"
        with (
            refusing(place, *_DAMAGE),
            source.open() as content,
            zipfile.ZipFile(content) as archive,
            archive.open(members[key]) as file,
        ):
            yield file, _read_header(file, members[key].file_size)

    def shape(key: str) -> tuple[int, ...]:
        with opened(key) as (_, header):
            return header.shape

    def read(key: str) -> np.ndarray:
        with opened(key) as (file, header):
            return _read_array(file, header)

    def slices(key: str) -> Iterator[np.ndarray]:
        with opened(key) as (file, header):
            if not header.column_major:
                one_slice = header._replace(shape=header.shape[1:])
                yield from (_read_array(file, one_slice) for _ in range(header.shape[0]))
            elif members[key].file_size > _MAX_COLUMN_MAJOR_BYTES:
                raise ValueError("over 1 GB in Fortran order. Save np.ascontiguousarray(scores) instead")
            else:
                yield from _read_array(file, header)

    return batches.list_batch(source, {key: shape(key) for key in members}, read, slices, root_diagonal)


def _read_header(file: IO[bytes], size: int) -> _Header:
    start = file.read(8)
    length = file.read(2 if start[6:7] == b"\1" else 4)
    header = _parse_header(start + length + file.read(min(int.from_bytes(length, "little"), _MAX_HEADER)))
    claimed, held = math.prod(header.shape) * header.dtype.itemsize, size - file.tell()
    if claimed != held or min(header.shape, default=0) < 0:
        fault = f"its header claims shape {header.shape} in {claimed:,} bytes, but {held:,} follow"
        raise ValueError(f"{fault}. {_ONE_ARRAY}" if held > claimed else fault)
    return header


@functools.lru_cache(maxsize=1024)
def _parse_header(text: bytes) -> _Header:
    """Parsing takes longer than reading a small matrix, and equally long sentences share their header."""
    file = io.BytesIO(text)
    major, _ = np.lib.format.read_magic(file)
    read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    with warnings.catch_warnings(action="ignore"):
        header = _Header(*read(file))
    if header.dtype.hasobject:
        raise ValueError(
            "it holds pickled Python objects, which are never loaded. "
            "Save one numeric array per sentence, with "
            "np.savez(path, **{id: matrix}), and a batch's ids as np.array(ids, dtype=str)"
        )
    if header.dtype == "V2":
        raise ValueError(
            "NumPy stored it as raw bytes (|V2), as it does with bfloat16. "
            "Cast it before saving, with np.asarray(scores, dtype=np.float32)"
        )
    return header


def _matrix(file: IO[bytes], header: _Header) -> np.ndarray:
    check_shape(header.shape)
    # Any other type will be refused, and its items may be of any size.
    return from_array(
        _read_array(file, header) if header.dtype.kind in "iuf" else np.empty((0, 0), header.dtype)
    )


def _read_array(file: IO[bytes], header: _Header) -> np.ndarray:
    data = file.read(math.prod(header.shape) * header.dtype.itemsize)
    return np.ndarray(header.shape, header.dtype, data, order="F" if header.column_major else "C")
