"""The choice of a reader for each score file, by the suffix of its name."""

import contextlib
import itertools
import zipfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from localopt.datasets.formats.delimited import read_delimited
from localopt.datasets.formats.json_files import read_json
from localopt.datasets.formats.long_table import TableFile, read_table
from localopt.datasets.formats.numpy_files import read_npy, read_npz
from localopt.datasets.formats.parquet import read_parquet
from localopt.datasets.formats.records import ArraySpec, Items
from localopt.datasets.formats.tensor_files import read_safetensors
from localopt.errors import InputError
from localopt.files.inputs import InputFile, reading, suffix_of

READERS: dict[str, Callable[[InputFile, ArraySpec], Items | TableFile]] = {
    ".npz": read_npz,
    ".npy": read_npy,
    ".safetensors": read_safetensors,
    ".parquet": read_parquet,
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json),
    **dict.fromkeys((".csv", ".tsv", ".txt"), read_delimited),
}
TABLE_SUFFIXES = (".parquet", ".csv", ".tsv", ".txt")
"""The suffixes of the files that may hold a long table, which has one row for each score."""
WHOLE_FILE_SUFFIXES = (".npy", ".csv", ".tsv", ".txt")
"""The suffixes of the files that may hold just one sentence's array, with no sentence id."""

_PICKLES = (".pt", ".pth", ".pkl", ".pickle")
SUFFIXES = [*READERS, *_PICKLES]
"""The suffixes of the files that are taken from a folder of scores.

Pickles are included so that they are refused with advice, instead of being skipped.
"""


class OpenedFile(NamedTuple):
    """A score file that is ready to be read, or several files that make up one table with a row per score."""

    file: InputFile
    """The file that is read, or the first file of a table that is spread over several."""
    items: Items
    is_table: bool


def open_files(files: Sequence[tuple[InputFile, ArraySpec]]) -> Iterator[OpenedFile]:
    """Open each score file with the reader for its format, and yield it ready to be read.

    Consecutive files that hold long tables, with a row for each score, are joined into one table. Empty text
    and Parquet files are yielded first, so that they do not split such a table in two.
    """
    yield from (OpenedFile(file, iter(()), False) for file, _ in files if _is_empty_text(file))
    found = ((file, spec, _open(file, spec)) for file, spec in files if not _is_empty_text(file))
    for is_table, neighbours in itertools.groupby(found, lambda opened: isinstance(opened[2], TableFile)):
        group: list[Any] = list(neighbours)
        if is_table:
            yield OpenedFile(group[0][0], read_table([table for _, _, table in group], group[0][1]), True)
        else:
            yield from (OpenedFile(file, items, False) for file, _, items in group)


def _open(file: InputFile, spec: ArraySpec) -> Items | TableFile:
    """Call the reader that a file's suffix selects. Raise InputError for a pickle or an unknown suffix."""
    path = file.path
    with reading(path):
        if _is_pickle(file):
            raise InputError(
                f"{path}: a pickle or PyTorch file can run code when it is opened, so it is never loaded. "
                "Export it from your own program instead:\n"
                '    arrays = {f"s{i}": s.detach().float().cpu().numpy() for i, s in enumerate(matrices)}\n'
                '    np.savez("scores.npz", **arrays)'
            )
        if suffix_of(path) not in READERS:
            hint = '. A treebank needs kind = "treebank"' if "conll" in suffix_of(path) else ""
            raise InputError(f"{path}: a score file's name must end in one of {', '.join(READERS)}{hint}")
        return READERS[suffix_of(path)](file, spec)


def _is_empty_text(file: InputFile) -> bool:
    """Return whether a file has no bytes and has the suffix of a table: .csv, .tsv, .txt or .parquet."""
    return not file.size and suffix_of(file.path) in TABLE_SUFFIXES


def _is_pickle(file: InputFile) -> bool:
    """Return whether a file looks like a pickle or a PyTorch file, by its suffix or its content.

    This only chooses the error message. It is not a safeguard, since no reader would load a pickle anyway.
    """
    start = file.read(0, 64)
    has_protocol = start[:1] == b"\x80" and b"\2" <= start[1:2] <= b"\5"
    # A safetensors file starts with an 8-byte length, which may look like a pickle's start, and then a brace.
    if suffix_of(file.path) in _PICKLES or (has_protocol and start[8:9] != b"{"):
        return True
    if b".pkl" in start:
        with (
            contextlib.suppress(zipfile.BadZipFile),
            file.open() as content,
            zipfile.ZipFile(content) as archive,
        ):
            return any(name.endswith("/data.pkl") for name in archive.namelist())
    return False
