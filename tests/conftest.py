import csv
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("LOCALOPT_TEST_DATA")
    if not folder:
        pytest.skip("LOCALOPT_TEST_DATA does not name the folder of real score sets and treebanks")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def known_counts(data):
    """Each `rbg_en` sentence with an exact reference count, as (scores, count)."""
    with np.load(data / "scores/rbg_en.npz") as archive, open(data / "scores/rbg_en.counts.csv") as file:
        return [
            (archive[row["sentence_id"]], int(row["exact"])) for row in csv.DictReader(file) if row["exact"]
        ]
