""".npy and .npz files. A header is checked against the size of its data before anything is allocated."""

import contextlib
import functools
import io
import lzma
import math
import operator
import struct
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from localopt.datasets.arcs import REDUCE_THE_LABELS
from localopt.datasets.formats.batches import COMPANIONS, batch_key, read_batch
from localopt.datasets.formats.records import (
    MAX_CELLS,
    InPlace,
    Item,
    Items,
    Record,
    TooLarge,
    Wanted,
    is_too_large,
    refusing,
)
from localopt.errors import InputError, naming
from localopt.files.inputs import InputFile
from localopt.trees.problem import ARCS

_MAX_HEADER = 2**16
_MOST_BYTES = 16 * MAX_CELLS + _MAX_HEADER
"""Of a larger array only the header travels, which is enough to say why it fails."""
_MEMBER_HEADER = struct.Struct("<26x2H")
"""It ends with the lengths of two fields that lie between it and the member's data."""
_MAX_MEMBER_HEADER = _MEMBER_HEADER.size + 2 * 2**16
_MAX_WHOLE_BYTES = 2**30
"""Of a mask, or of a batch in Fortran order."""

_FEW_ARRAYS = 16
"""An archive of more arrays than this holds one per sentence, unless some have the names of a batch's."""

_ONE_ARRAY = (
    "A .npy file holds one array. If np.save wrote several into it, "
    "save them together with np.savez(path, **{id: matrix})"
)
_DAMAGE = (
    *(ValueError, EOFError, SyntaxError, TypeError, RuntimeError, OverflowError),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, tokenize.TokenError),
)


class _Header(NamedTuple):
    shape: tuple[int, ...]
    column_major: bool
    dtype: np.dtype


def read_npy(file: InputFile, wanted: Wanted) -> Items:
    with file.open() as content, refusing(f"{file.path}: not a sound .npy file", *_DAMAGE):
        header = _read_header(content, file.size)
        if wanted.name == ARCS and len(header.shape) > 2:
            raise InputError(
                f"{file.path}: an array of shape {header.shape} is no matrix. A padded batch needs its "
                f"lengths, so save it with np.savez(path, scores=scores, mask=mask). {REDUCE_THE_LABELS}"
            )
        yield Item(None, TooLarge(header.shape) if _is_too_large(header) else _read_array(content, header))


def read_npz(file: InputFile, wanted: Wanted) -> Items | InPlace:
    """`np.load` takes several times as long to read a sentence as it takes to count it, so it is not used."""
    with (
        refusing(f"{file.path}: not a sound .npz file", *_DAMAGE),
        file.open() as content,
        zipfile.ZipFile(content) as archive,
    ):
        members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    keys = [member.filename.removesuffix(".npy") for member in members]
    telling = {
        key: member
        for key, member in zip(keys, members, strict=True)
        if len(keys) <= _FEW_ARRAYS or key in (*COMPANIONS, *wanted.names)
    }
    with naming(str(file.path)):
        arrays = _Members(file, telling)
        batch = batch_key(arrays.shapes, wanted)
    if batch:
        return _batch_items(file.path, arrays, batch)
    return InPlace(keys, _places(members, file.size), functools.partial(_decode_member, file.path))


def _batch_items(path: Path, arrays: "_Members", key: str) -> Items:
    with naming(str(path)):
        yield from read_batch(arrays, key)


class _Members:
    """Some arrays of an archive, by key."""

    def __init__(self, file: InputFile, members: dict[str, zipfile.ZipInfo]) -> None:
        self._file, self._members = file, members
        self.shapes: Mapping[str, tuple[int, ...]] = {key: self._shape(key) for key in members}

    @contextlib.contextmanager
    def _opened(self, key: str) -> Iterator[tuple[IO[bytes], _Header]]:
        with (
            refusing(f"array {key!r} cannot be read", *_DAMAGE),
            self._file.open() as content,
            zipfile.ZipFile(content) as archive,
            archive.open(self._members[key]) as file,
        ):
            yield file, _read_header(file, self._members[key].file_size)

    def _shape(self, key: str) -> tuple[int, ...]:
        with self._opened(key) as (_, header):
            return header.shape

    def read(self, key: str) -> np.ndarray:
        with self._opened(key) as (file, header):
            if self._members[key].file_size > _MAX_WHOLE_BYTES:
                raise ValueError(
                    "over 1 GB, and it cannot be read a sentence at a time. Save smaller batches"
                )
            return _read_array(file, header)

    def slices(self, key: str) -> Iterator[np.ndarray]:
        with self._opened(key) as (file, header):
            one_slice = header._replace(shape=header.shape[1:])
            yield from (
                self.read(key)
                if header.column_major
                else (_read_array(file, one_slice) for _ in range(header.shape[0]))
            )


def _places(members: list[zipfile.ZipInfo], file_size: int) -> np.ndarray:
    """A row per member: the start and end of its bytes, and what it takes to unpack them."""
    facts = operator.attrgetter("header_offset", "compress_size", "file_size", "CRC", "compress_type")
    table = np.array(list(map(facts, members)), np.float64).reshape(-1, 5).clip(0, 2**53).astype(np.int64)
    starts, stored, sizes = table[:, 0].clip(max=file_size), table[:, 1], table[:, 2]
    ordered = np.append(np.sort(starts), file_size)
    following = ordered[np.searchsorted(ordered, starts, side="right").clip(max=len(members))]
    worth_sending = np.minimum(stored, np.where(sizes <= _MOST_BYTES, 2 * _MOST_BYTES, _MAX_HEADER))
    ends = np.minimum(following, starts + _MAX_MEMBER_HEADER + worth_sending)
    # A checksum takes 32 bits, so one number holds both it and the method of compression.
    return np.column_stack([starts, ends, stored, sizes, table[:, 3] + (table[:, 4] << 32)])


def _decode_member(path: Path, key: str, content: memoryview, facts: list[int]) -> Record:
    try:
        unpacked = _unpacked(key, content, *facts)
        end = _header_bytes(unpacked)
        header = _checked_header(bytes(unpacked[:end]), facts[1])
        return TooLarge(header.shape) if _is_too_large(header) else _array(header, unpacked[end:])
    except (*_DAMAGE, OSError) as error:
        raise InputError(f"{path}: array {key!r} cannot be read: {str(error) or 'it ends early'}") from None


def _unpacked(
    key: str, content: memoryview, stored: int, size: int, method_and_checksum: int
) -> bytes | memoryview:
    """The .npy file that a member of an archive holds, or only its start if it is too large."""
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
        return packed.read(size if size <= _MOST_BYTES else _MAX_HEADER // 2)


def _is_too_large(header: _Header) -> bool:
    return (
        is_too_large(header.shape)
        or math.prod(header.shape) * header.dtype.itemsize > _MOST_BYTES - _MAX_HEADER
    )


def _header_bytes(start: bytes | memoryview) -> int:
    """The length of a .npy file's header, from its first twelve bytes."""
    fixed = 10 if start[6:7] == b"\1" else 12
    return fixed + min(int.from_bytes(start[8:fixed], "little"), _MAX_HEADER)


def _read_header(file: IO[bytes], size: int) -> _Header:
    start = file.read(12)
    return _checked_header(start + file.read(max(_header_bytes(start) - 12, 0)), size)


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


def _read_array(file: IO[bytes], header: _Header) -> np.ndarray:
    return _array(header, file.read(math.prod(header.shape) * header.dtype.itemsize))


def _array(header: _Header, data: bytes | memoryview) -> np.ndarray:
    return np.ndarray(header.shape, header.dtype, data, order="F" if header.column_major else "C")
