"""The readers of .npy and .npz files.

Before memory is allocated for an array, the shape that its header claims is checked against the size of its
data.
"""

import contextlib
import lzma
import math
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from localopt.datasets.arcs import REDUCE_THE_LABELS
from localopt.datasets.formats.batches import COMPANIONS, batch_key, read_batch
from localopt.datasets.formats.records import (
    MAX_CELLS,
    UNREAD,
    ArraySpec,
    Item,
    Items,
    Record,
    TooLarge,
    refusing,
)
from localopt.errors import InputError, naming
from localopt.files.inputs import InputFile
from localopt.trees.problem import ARCS

_MAX_WHOLE_BYTES = 2**30
"""The size limit in bytes for an array that has to be loaded all at once from an .npz file.

Most scores are loaded one sentence at a time. The exceptions are a padded batch in Fortran order, and a
batch's mask, lengths and ids.
"""

_USUAL_HEADER_BYTES = 128
"""The length of the header that NumPy writes before an ordinary array in the .npy format."""

_FEW_ARRAYS = 16
"""If an .npz file has at most this many arrays, all are examined to see if one is a padded batch.

In a file with more arrays, only those with names such as `scores` or `mask` are examined. If there are none,
the file is taken to hold one array per sentence.
"""

_DAMAGE = (
    *(ValueError, EOFError, SyntaxError, TypeError, RuntimeError, OverflowError, OSError),
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError, tokenize.TokenError),
)
"""The exceptions that NumPy, `zipfile` and the decompressors may raise for a damaged .npy or .npz file."""


class _Header(NamedTuple):
    shape: tuple[int, ...]
    column_major: bool
    dtype: np.dtype

    @property
    def n_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def read_npy(file: InputFile, spec: ArraySpec) -> Items:
    """Yield the one sentence's array that an .npy file holds, with no sentence id."""
    with file.open() as content, refusing(f"{file.path}: not a sound .npy file", *_DAMAGE):
        header = _read_header(content, file.size)
        if spec.name == ARCS and len(header.shape) > 2:
            raise InputError(
                f"{file.path}: an array of shape {header.shape} is not a matrix. A padded batch needs its "
                f"lengths, so save it with np.savez(path, scores=scores, mask=mask). {REDUCE_THE_LABELS}"
            )
        yield Item(None, _read_record(content, header))


def read_npz(file: InputFile, spec: ArraySpec) -> Items:
    """Yield each sentence of an .npz file, which holds a padded batch or one array per sentence."""
    with file.open() as content, naming(str(file.path)):
        with refusing("not a sound .npz file", *_DAMAGE):
            archive = zipfile.ZipFile(content)
        with archive:
            arrays = _Archive(archive, spec)
            batch = batch_key(arrays.shapes, spec)
            yield from read_batch(arrays, batch, spec) if batch else arrays.items(spec)


class _Archive:
    """An open .npz file, whose arrays can be read by name for a padded batch, or one by one as sentences."""

    def __init__(self, archive: zipfile.ZipFile, spec: ArraySpec) -> None:
        self._archive = archive
        self._members = [member for member in archive.infolist() if not member.filename.endswith("/")]
        names = {*COMPANIONS, *spec.names}
        self._of_a_batch = {
            key: member
            for key, member in zip(self._keys(), self._members, strict=True)
            if len(self._members) <= _FEW_ARRAYS or key in names
        }
        self.shapes = {}
        """The shapes, by name, of those arrays in the .npz file that may be part of a padded batch."""
        for key in self._of_a_batch:
            with self._opened(key) as (_, header):
                self.shapes[key] = header.shape

    def _keys(self) -> Iterator[str]:
        return (member.filename.removesuffix(".npy") for member in self._members)

    @contextlib.contextmanager
    def _opened(self, key: str) -> Iterator[tuple[IO[bytes], _Header]]:
        member = self._of_a_batch[key]
        with refusing(f"array {key!r} cannot be read", *_DAMAGE), self._archive.open(member) as file:
            yield file, _read_header(file, member.file_size)

    def items(self, spec: ArraySpec) -> Items:
        """Yield each array of the .npz file as one sentence, with the array's name as the sentence's id."""
        wanted, headers = spec.wanted_of(list(self._keys())), dict[tuple[bytes, int], _Header]()
        for number, (key, member) in enumerate(zip(self._keys(), self._members, strict=True)):
            try:
                yield Item(key, self._record(member, headers) if number in wanted else UNREAD)
            except _DAMAGE as error:  # Using `refusing` around each array would slow the loop.
                raise InputError(f"array {key!r} cannot be read: {str(error) or 'it ends early'}") from None

    def _record(self, member: zipfile.ZipInfo, headers: dict[tuple[bytes, int], _Header]) -> Record:
        """Read the array `member` of the .npz file. If it is too large, return a placeholder with its shape.

        `headers` caches the parsed .npy headers, since parsing a header takes longer than reading a small
        array.
        """
        with self._archive.open(member) as file:
            start = file.read(_USUAL_HEADER_BYTES), member.file_size
            header = headers.get(start)
            if header is None:
                file.seek(0)
                header = _read_header(file, member.file_size)
                if file.tell() == _USUAL_HEADER_BYTES:
                    headers[start] = header
            return _read_record(file, header)

    def read(self, key: str) -> np.ndarray:
        with self._opened(key) as (file, header):
            if header.n_bytes > _MAX_WHOLE_BYTES:
                raise ValueError(
                    "over 1 GB, and it cannot be read a sentence at a time. Save smaller batches"
                )
            return _read_array(file, header)

    def slices(self, key: str) -> Iterator[np.ndarray]:
        with self._opened(key) as (file, header):
            if header.column_major:
                yield from self.read(key)
                return
            for _ in range(header.shape[0]):
                yield _read_array(file, header._replace(shape=header.shape[1:]))


def _read_header(file: IO[bytes], size: int) -> _Header:
    """Read and check the header of an .npy file of `size` bytes, and raise ValueError if it cannot be used.

    `np.load` is avoided because it would allocate however much memory the header claims.
    """
    major, _ = np.lib.format.read_magic(file)
    read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    with warnings.catch_warnings(action="ignore"):
        header = _Header(*read(file))
    if header.dtype.hasobject:
        raise ValueError(
            "it holds pickled Python objects, which are never loaded. Save one numeric array per sentence, "
            "with np.savez(path, **{id: matrix}), and a batch's ids as np.array(ids, dtype=str)"
        )
    if header.dtype.kind == "V":
        raise ValueError(
            f"NumPy stored it as records or raw bytes ({header.dtype.str}), as it does with bfloat16. "
            "Cast it before saving, with np.asarray(scores, dtype=np.float32)"
        )
    n_following = size - file.tell()
    if header.n_bytes != n_following or min(header.shape, default=0) < 0:
        fault = (
            f"its header claims shape {header.shape} in {header.n_bytes:,} bytes, but {n_following:,} follow"
        )
        if n_following > header.n_bytes:
            fault += (
                ". A .npy file holds one array. If np.save wrote several into it, save them together with "
                "np.savez(path, **{id: matrix})"
            )
        raise ValueError(fault)
    return header


def _read_record(file: IO[bytes], header: _Header) -> Record:
    """Read the array that follows an .npy header, or return TooLarge if it is too large for one sentence."""
    is_too_large = math.prod(header.shape) > MAX_CELLS or header.n_bytes > 16 * MAX_CELLS
    return TooLarge(header.shape) if is_too_large else _read_array(file, header)


def _read_array(file: IO[bytes], header: _Header) -> np.ndarray:
    order: Any = "F" if header.column_major else "C"
    return np.ndarray(header.shape, header.dtype, file.read(header.n_bytes), order=order)
