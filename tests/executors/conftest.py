import os

import pytest

from tests.executors.stand_ins import SBATCH, SCANCEL


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """Puts the stand-in queue on the PATH."""
    for name, text in {"sbatch": SBATCH, "scancel": SCANCEL}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
