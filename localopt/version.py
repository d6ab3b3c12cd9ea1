"""What identifies this copy of the package."""

import functools
import hashlib
from pathlib import Path

__version__ = "0.2.0"


@functools.cache
def source_digest(*folders: str) -> str:
    """Digest of the Python source in some subpackages, or by default in the whole package."""
    package = Path(__file__).parent
    digest = hashlib.sha256()
    for folder in folders or (".",):
        for path in sorted((package / folder).rglob("*.py"), key=Path.as_posix):
            digest.update(path.read_text(encoding="utf-8").encode())
    return digest.hexdigest()[:12]


def build_id() -> str:
    """The version with a digest of the source, since two commits may share a version number."""
    return f"{__version__}+{source_digest()}"
