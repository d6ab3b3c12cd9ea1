"""Writing output files that a user names, as with `--out`, without overwriting inputs or a run's files."""

import bz2
import contextlib
import functools
import gzip
import hashlib
import lzma
import os
import stat
import sys
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from localopt.errors import InputError
from localopt.files.inputs import InputFile, fingerprint
from localopt.files.outputs import as_bytes, replacing, writing
from localopt.store.folder import LOCK, is_kept
from localopt.store.manifest import DamagedManifest, read_manifest
from localopt.wording import printable

STANDARD_OUTPUT = "-"

_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": functools.partial(gzip.compress, mtime=0),  # With no time in it, equal text gives equal bytes.
    ".xz": lzma.compress,
    ".bz2": bz2.compress,
}


def write_outputs(contents: Mapping[str, bytes | str], inputs: Collection[InputFile]) -> None:
    """Write files as a shell's redirection would, but replace an old file only once the new one is whole.

    Args:
        contents: Each file's content, by its name as the user gave it. "-" is standard output, and a name
            that ends in .gz, .xz or .bz2 gets compressed data.
        inputs: The files that the contents were made from.

    Raises:
        InputError: If some name is that of a folder, an input, or a run folder's own file. Nothing is
            written then.
    """
    files = {}
    for name, content in contents.items():
        if name != STANDARD_OUTPUT:
            files[name] = _COMPRESSORS.get(Path(name).suffix.lower(), bytes)(as_bytes(content))
            _check(name, files[name], inputs)
    for name, content in contents.items():
        path = Path(os.path.expanduser(name))
        if name == STANDARD_OUTPUT or _is_standard_output(path):
            _print(content)
        else:
            _write(path, files[name])


def check_is_no_folder(name: str) -> None:
    """Raise InputError if an output file's name is that of a folder, or looks like one, as "new/" does."""
    is_a_folder = os.path.basename(name) in ("", ".", "..") or os.path.isdir(os.path.expanduser(name))
    if is_a_folder and name != STANDARD_OUTPUT:
        raise InputError(f"{name or repr(name)}: names a folder. Give the name of a file")


def _check(name: str, content: bytes, inputs: Collection[InputFile]) -> None:
    """Raise InputError if writing the output `name` would replace a folder, an input, or a run's own file."""
    check_is_no_folder(name)
    path = os.path.expanduser(name)
    if any(_is_same_file(path, file.place) for file in inputs) or _would_lose_an_input(path, content, inputs):
        raise InputError(f"{name}: is one of the inputs, and is left as it is. Choose another name")
    # A link may lead into a run folder, and a run's file may be a link that leads out of one.
    for place in (Path(os.path.abspath(path)), Path(os.path.realpath(path))):
        for folder in place.parents:
            if is_kept(folder, place) and _holds_a_run(folder):
                raise InputError(
                    f"{name}: the run in {folder} keeps a file of its own under that name. Choose another"
                )


def _would_lose_an_input(path: str, content: bytes, inputs: Collection[InputFile]) -> bool:
    """Return whether writing `content` to `path` would destroy a file that has the same bytes as an input.

    Files are compared by digest and not by path, since an input may have been moved since the run read it.
    """
    if not os.path.isfile(path) or os.path.getsize(path) not in {file.size for file in inputs}:
        return False
    present = fingerprint(Path(path)).sha256
    return present in {file.sha256 for file in inputs} and present != hashlib.sha256(content).hexdigest()


def _holds_a_run(folder: Path) -> bool:
    try:
        read_manifest(folder)
    except DamagedManifest:
        return os.path.exists(folder / LOCK)
    return True


def _is_same_file(first: str | Path, second: str | Path) -> bool:
    try:
        return os.path.samefile(first, second)
    except OSError:
        return False


def _is_standard_output(path: Path) -> bool:
    """Return whether a path under /dev, such as /dev/stdout, leads to standard output.

    Output for such a path has to be printed, and not written as a new file. If the shell has redirected
    standard output to a file, replacing that file would lose whatever is printed afterwards.
    """
    return path.is_relative_to("/dev") and _is_same_file(path, "/dev/stdout")


def _print(content: bytes | str) -> None:
    if isinstance(content, str) and sys.stdout.isatty():
        content = printable(content)
    sys.stdout.flush()
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.write(as_bytes(content))
    else:  # A notebook's stream takes only text.
        sys.stdout.write(as_bytes(content).decode())


def _write(path: Path, content: bytes) -> None:
    """Write a file, replacing an existing one only once the new content is whole, and keeping its mode.

    A pipe or a device is written to directly.
    """
    with writing(path):
        mode = None
        # Opening it also refuses a file that the user has made read-only.
        with contextlib.suppress(FileNotFoundError), open(os.open(path, os.O_WRONLY), "wb") as existing:
            mode = os.fstat(existing.fileno()).st_mode
            if not stat.S_ISREG(mode):  # A pipe or a device has no content to keep safe.
                existing.write(content)
                return
        with replacing(Path(os.path.realpath(path))) as file:
            if mode is not None:
                os.fchmod(file.fileno(), stat.S_IMODE(mode))
            file.write(content)
