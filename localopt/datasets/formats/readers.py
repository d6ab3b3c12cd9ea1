"""Which reader takes which file."""

import contextlib
import itertools
import zipfile
from collections.abc import Callable, Sequence
from typing import Any

from localopt.datasets.formats.delimited import list_delimited
from localopt.datasets.formats.json_files import list_json
from localopt.datasets.formats.listing import Listing, ReadingHints
from localopt.datasets.formats.long_table import list_table
from localopt.datasets.formats.numpy_files import list_npy, list_npz
from localopt.datasets.formats.parquet import list_parquet
from localopt.datasets.formats.part_records import list_part_table
from localopt.datasets.formats.table_rows import Part
from localopt.datasets.formats.tensor_files import list_safetensors
from localopt.errors import InputError
from localopt.files.inputs import InputFile, reading, suffix_of

READERS: dict[str, Callable[[InputFile, ReadingHints], Listing | Part]] = {
    ".npz": list_npz,
    ".npy": list_npy,
    ".safetensors": list_safetensors,
    ".parquet": list_parquet,
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), list_json),
    **dict.fromkeys((".csv", ".tsv", ".txt"), list_delimited),
}
TABLE_SUFFIXES = (".parquet", ".csv", ".tsv", ".txt")
"""Those of the files that may hold a long table."""
_PICKLES = (".pt", ".pth", ".pkl", ".pickle")
SUFFIXES = [*READERS, *_PICKLES]


def list_files(files: Sequence[tuple[InputFile, ReadingHints]]) -> list[Listing]:
    """List some files. Long tables that follow each other are the parts of one table."""
    list_whole_table = list_table if files[0][1].holds == "arcs" else list_part_table
    found = list(itertools.starmap(_list, files))
    # An empty file is set aside, so that it does not cut in two the table whose parts it lies between.
    listings = [own for own in found if _is_empty(own) and isinstance(own, Listing)]
    others = (own for own in found if not _is_empty(own))
    for is_part, group in itertools.groupby(others, lambda own: isinstance(own, Part)):
        neighbours: list[Any] = list(group)
        listings += [list_whole_table(neighbours)] if is_part else neighbours
    return listings


def _is_empty(found: Listing | Part) -> bool:
    return isinstance(found, Listing) and not found.keys


def _list(file: InputFile, hints: ReadingHints) -> Listing | Part:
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
        if hints.holds != "arcs" and READERS[suffix_of(path)] is list_json:
            raise InputError(
                f"{path}: {hints.holds} come in .npz, .npy or .safetensors files, or as a long table"
            )
        return READERS[suffix_of(path)](file, hints)


def _is_pickle(file: InputFile) -> bool:
    """This only chooses the message: no reader would load a pickle."""
    start = file.read(0, 64)
    has_protocol = start[:1] == b"\x80" and b"\2" <= start[1:2] <= b"\5"
    # A safetensors file opens with a length, whose bytes may be anything, and then a brace.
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
