import csv
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from localopt.cluster.tuning import QUIET_SETTINGS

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


@pytest.fixture(scope="session")
def client():
    """A real cluster of two worker processes, which tests share to save its start."""
    import dask
    from distributed import Client, LocalCluster

    dashboards = dict.fromkeys(("dashboard_address", "worker_dashboard_address"), "127.0.0.1:0")
    with dask.config.set(QUIET_SETTINGS):
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **dashboards)
    with cluster, Client(cluster, set_as_default=False) as shared:
        yield shared


@pytest.fixture
def run_here(client, tmp_path):
    """Run a config, given as keywords, on the shared cluster."""
    import localopt

    def run(out="out", **config):
        return localopt.run({"paths_from": tmp_path, **config}, tmp_path / out, client)

    return run


@pytest.fixture
def no_cluster(monkeypatch):
    """Call it, and any use of a cluster fails the test."""
    from localopt.runner import client_side

    return lambda: monkeypatch.setattr(client_side, "connect", lambda *_: pytest.fail("a cluster was used"))


@pytest.fixture
def unrendered(monkeypatch):
    """For tests that open no figure. Figures are still built, but not rendered, which is slow."""
    from localopt.report import style

    monkeypatch.setattr(style, "_render", lambda figure: {"png": b"", "pdf": b""})
