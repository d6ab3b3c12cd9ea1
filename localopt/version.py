"""The package's version number, and an id of its exact source code."""

import functools
import hashlib
from pathlib import Path

__version__ = "0.5.0"


@functools.cache
def build_id() -> str:
    """Return the version number with a digest of the source code, since two commits may share a version."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py"), key=Path.as_posix):
        digest.update(path.read_text(encoding="utf-8").encode())
    return f"{__version__}+{digest.hexdigest()[:12]}"
