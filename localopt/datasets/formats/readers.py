"""Which reader takes which file."""

import contextlib
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

from localopt.datasets.files import reading, suffix_of
from localopt.datasets.formats.delimited import read_delimited
from localopt.datasets.formats.json_lines import read_json_lines
from localopt.datasets.formats.numpy_files import read_npy, read_npz
from localopt.datasets.formats.parquet_file import read_parquet
from localopt.datasets.formats.safetensors_file import read_safetensors
from localopt.datasets.formats.stored import Stored
from localopt.errors import InputError

READERS: dict[str, Callable[[Path, bool], Iterator[Stored]]] = {
    ".npz": read_npz,
    ".npy": read_npy,
    ".safetensors": read_safetensors,
    ".parquet": read_parquet,
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json_lines),
    **dict.fromkeys((".csv", ".tsv", ".txt"), read_delimited),
}
PICKLES = (".pt", ".pth", ".pkl", ".pickle")


def read_stored(path: Path, root_diagonal: bool) -> Iterator[Stored]:
    """A file's matrices. Cutting a padded batch to size is the one step that depends on the layout."""
    found = False
    with reading(path):
        if _is_pickle(path):
            raise InputError(
                f"{path}: a pickle or PyTorch file can run code when it is opened, so it is never loaded. "
                "Export it from your own program instead:\n"
                '    arrays = {f"s{i}": s.detach().float().cpu().numpy() for i, s in enumerate(matrices)}\n'
                '    np.savez("scores.npz", **arrays)'
            )
        if suffix_of(path) not in READERS:
            hint = '. A treebank needs kind = "treebank"' if "conll" in suffix_of(path) else ""
            raise InputError(f"{path}: a score file's name must end in one of {', '.join(READERS)}{hint}")
        for stored in READERS[suffix_of(path)](path, root_diagonal):
            found = True
            yield stored
    if not found:
        raise InputError(f"{path}: no sentences")


def _is_pickle(path: Path) -> bool:
    with open(path, "rb") as file:
        start = file.read(64)
    # A safetensors file opens with a length, whose bytes may be anything, and then a brace.
    if suffix_of(path) in PICKLES or (
        start[:1] == b"\x80" and b"\2" <= start[1:2] <= b"\5" and start[8:9] != b"{"
    ):
        return True
    if b".pkl" in start:
        with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return any(name.endswith("/data.pkl") for name in archive.namelist())
    return False
