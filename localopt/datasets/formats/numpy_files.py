""".npy and .npz files. A header is checked against the size of its data before anything is allocated."""

import contextlib
import functools
import io
import math
import operator
import struct
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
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
from localopt.datasets.formats.part_records import MAX_CUBE_BYTES, PartRecord, TooLarge, list_part_batch
from localopt.errors import InputError
from localopt.files.inputs import InputFile
from localopt.trees.matrix import MAX_WORDS

_MAX_HEADER = 2**16
_MAX_MATRIX_BYTES = 16 * (MAX_WORDS + 1) ** 2 + _MAX_HEADER
_MAX_PARTS_BYTES = MAX_CUBE_BYTES + _MAX_HEADER
"""Of a larger array only the header travels, which is enough to say why it fails."""
_MEMBER_HEADER = struct.Struct("<26x2H")
"""It ends with the lengths of two fields that lie between it and the member's data."""
_MAX_MEMBER_HEADER = _MEMBER_HEADER.size + 2 * 2**16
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


def _most_bytes(hints: ReadingHints) -> int:
    return _MAX_MATRIX_BYTES if hints.holds == "arcs" else _MAX_PARTS_BYTES


def list_npy(file: InputFile, hints: ReadingHints) -> Listing:
    places = np.array([[0, _worth_sending(file.size, file.size, _most_bytes(hints)), file.size, 0, 0]])
    decode = _decode_npy if hints.holds == "arcs" else _decode_parts_npy
    return Listing([file], [None], places, functools.partial(decode, file.path), whole_file=True)


def _decode_parts_npy(path: Path, record: Stored) -> PartRecord:
    with refusing(f"{path}: not a sound .npy file", *_DAMAGE):
        return _cube(*_header_and_data(record.content, size=record.facts[0]))


def _decode_npy(path: Path, record: Stored) -> np.ndarray:
    with refusing(f"{path}: not a sound .npy file", *_DAMAGE):
        header, data = _header_and_data(record.content, size=record.facts[0])
        if len(header.shape) == 3:
            raise InputError(
                f"{path}: an array of shape {header.shape} is a padded batch, which needs its lengths. "
                "Save it with np.savez(path, scores=scores, mask=mask)"
            )
        return _matrix(header, data)


def list_npz(source: InputFile, hints: ReadingHints) -> Listing:
    path = source.path
    with (
        refusing(f"{path}: not a sound .npz file", *_DAMAGE),
        source.open() as file,
        zipfile.ZipFile(file) as archive,
    ):
        members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    keys = [member.filename.removesuffix(".npy") for member in members]
    batch_names = {*batches.NAMES, hints.holds} - {"arcs"}
    is_small = len(keys) <= batches.FEW_ARRAYS
    telling = {
        key: member for key, member in zip(keys, members, strict=True) if is_small or key in batch_names
    }
    batch = _list_batch(source, telling, hints) if telling else None
    if batch:
        return batch
    decode = functools.partial(
        _decode_member, path, _matrix if hints.holds == "arcs" else _cube, _most_bytes(hints)
    )
    return Listing([source], keys, _places(members, source.size, _most_bytes(hints)), decode)


def _places(members: list[zipfile.ZipInfo], file_size: int, most_bytes: int) -> np.ndarray:
    """A row per member: the start and end of its bytes, and what it takes to unpack them."""
    facts = operator.attrgetter("header_offset", "compress_size", "file_size", "CRC", "compress_type")
    table = np.array(list(map(facts, members)), np.float64).reshape(-1, 5).clip(0, 2**53).astype(np.int64)
    starts, stored, sizes = table[:, 0].clip(max=file_size), table[:, 1], table[:, 2]
    ordered = np.append(np.sort(starts), file_size)
    following = ordered[np.searchsorted(ordered, starts, side="right").clip(max=len(members))]
    ends = np.minimum(following, starts + _MAX_MEMBER_HEADER + _worth_sending(stored, sizes, most_bytes))
    # A checksum takes 32 bits, so one number holds both it and the method of compression.
    return np.column_stack([starts, ends, stored, sizes, table[:, 3] + (table[:, 4] << 32)])


def _worth_sending(stored: Any, size: Any, most_bytes: int) -> Any:
    return np.minimum(stored, np.where(size <= most_bytes, 2 * most_bytes, _MAX_HEADER))


def _decode_member(path: Path, decode: Callable[..., Any], most_bytes: int, record: Stored) -> Any:
    try:
        return decode(*_header_and_data(_unpacked(record, most_bytes), size=record.facts[1]))
    except (*_DAMAGE, OSError) as error:
        raise InputError(
            f"{path}: array {record.name!r} cannot be read: {str(error) or 'it ends early'}"
        ) from None


def _unpacked(record: Stored, most_bytes: int) -> bytes | memoryview:
    """The .npy file that a member of an archive holds, or only its start if it is too large."""
    key, content, (stored, size, method_and_checksum) = record
    method, checksum = divmod(method_and_checksum, 2**32)
    if len(content) < _MEMBER_HEADER.size:
        raise EOFError
    name_bytes, extra_bytes = _MEMBER_HEADER.unpack_from(content)
    start = _MEMBER_HEADER.size + name_bytes + extra_bytes
    data = content[start : start + stored]
    if method == zipfile.ZIP_STORED and zlib.crc32(data) == checksum:
        return data  # Opening it as a file would take longer than counting its optima.
    member = zipfile.ZipInfo()
    member.filename, member.file_size, member.compress_size = key, size, len(data)
    member.compress_type, member.CRC = method, checksum
    with zipfile.ZipExtFile(io.BytesIO(data), "r", member) as packed:
        return packed.read(size if size <= most_bytes else _MAX_HEADER // 2)


def _list_batch(
    source: InputFile, members: dict[str, zipfile.ZipInfo], hints: ReadingHints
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

    shapes = {key: shape(key) for key in members}
    if hints.holds == "arcs":
        return batches.list_batch(source, shapes, read, slices, hints.root_diagonal)
    return list_part_batch(source, hints.holds, shapes, read, slices)


def _header_bytes(start: bytes | memoryview) -> int:
    """The length of a .npy file's header, from its first twelve bytes."""
    fixed = 10 if start[6:7] == b"\1" else 12
    return fixed + min(int.from_bytes(start[8:fixed], "little"), _MAX_HEADER)


def _read_header(file: IO[bytes], size: int) -> _Header:
    start = file.read(12)
    return _checked_header(start + file.read(max(_header_bytes(start) - 12, 0)), size)


def _header_and_data(content: bytes | memoryview, size: int) -> tuple[_Header, bytes | memoryview]:
    end = _header_bytes(content)
    return _checked_header(bytes(content[:end]), size), content[end:]


@functools.lru_cache(maxsize=1024)
def _checked_header(text: bytes, size: int) -> _Header:
    """Parsing takes longer than reading a small matrix, and equally long sentences share their header."""
    header = _parse_header(text)
    claimed, held = math.prod(header.shape) * header.dtype.itemsize, size - len(text)
    if claimed != held or min(header.shape, default=0) < 0:
        fault = f"its header claims shape {header.shape} in {claimed:,} bytes, but {held:,} follow"
        raise ValueError(f"{fault}. {_ONE_ARRAY}" if held > claimed else fault)
    return header


def _parse_header(text: bytes) -> _Header:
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


def _matrix(header: _Header, data: bytes | memoryview) -> np.ndarray:
    check_shape(header.shape)
    # A type that is no number will be refused, and its items may be of any size.
    return from_array(_array(header, data) if header.dtype.kind in "iuf" else np.empty((0, 0), header.dtype))


def _cube(header: _Header, data: bytes | memoryview) -> PartRecord:
    is_too_large = math.prod(header.shape) * header.dtype.itemsize > MAX_CUBE_BYTES
    return TooLarge(header.shape) if is_too_large else _array(header, data)


def _read_array(file: IO[bytes], header: _Header) -> np.ndarray:
    return _array(header, file.read(math.prod(header.shape) * header.dtype.itemsize))


def _array(header: _Header, data: bytes | memoryview) -> np.ndarray:
    return np.ndarray(header.shape, header.dtype, data, order="F" if header.column_major else "C")
