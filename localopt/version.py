"""What identifies this copy of the package."""

import functools
import hashlib
from pathlib import Path

__version__ = "0.5.0"


@functools.cache
def build_id() -> str:
    """The version with a digest of the source, since two commits may share a version number."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py"), key=Path.as_posix):
        digest.update(path.read_text(encoding="utf-8").encode())
    return f"{__version__}+{digest.hexdigest()[:12]}"
