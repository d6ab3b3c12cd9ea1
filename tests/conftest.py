"""Fixtures and pytest hooks for all the tests."""

import csv
import gc
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from localopt.executors.dask.tuning import ALLOCATOR_SETTINGS, QUIET_SETTINGS

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


MARK_OF_FIXTURE = {"client": "processes", "slurm": "queues", "data": "real_data"}
"""The pytest mark that a test gets automatically when it uses each of these slow fixtures."""


def pytest_configure():
    """Turn off garbage collection while pytest collects the tests.

    The imports make many objects and no garbage, so searching them again and again would only waste time.
    """
    gc.disable()


def pytest_collection_finish():
    """Turn garbage collection back on, but make it rare, and exempt the objects that the imports made."""
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()


def pytest_itemcollected(item):
    """Mark each test that uses a cluster, a batch queue or real data, so that it counts as a slow test."""
    for fixture, mark in MARK_OF_FIXTURE.items():
        if fixture in item.fixturenames:
            item.add_marker(mark)


@pytest.fixture(scope="session")
def data():
    """Return the folder of real scores and treebanks, or skip the test if LOCALOPT_TEST_DATA is not set."""
    folder = os.environ.get("LOCALOPT_TEST_DATA")
    if not folder:
        pytest.skip("LOCALOPT_TEST_DATA does not name the folder of real score sets and treebanks")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def known_counts(data):
    """Return a pair (scores, count) for each sentence of `rbg_en` whose exact number of optima is known."""
    with np.load(data / "scores/rbg_en.npz") as archive, open(data / "scores/rbg_en.counts.csv") as file:
        return [
            (archive[row["sentence_id"]], int(row["exact"])) for row in csv.DictReader(file) if row["exact"]
        ]


@pytest.fixture(scope="session")
def client():
    """Yield the client of a real Dask cluster with two worker processes.

    The tests share one cluster, because starting it is slow.
    """
    import dask
    from distributed import Client, LocalCluster

    dashboards = dict.fromkeys(("dashboard_address", "worker_dashboard_address"), "127.0.0.1:0")
    with dask.config.set(QUIET_SETTINGS | ALLOCATOR_SETTINGS):
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **dashboards)
    with cluster, Client(cluster, set_as_default=False) as shared:
        yield shared


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    """Make localopt see only one core, so that a run that names no cluster starts no workers.

    The other cores are busy with other tests.
    """
    monkeypatch.setattr("localopt.executors.executor.usable_cores", lambda: 1)


@pytest.fixture(autouse=True)
def no_terminal(monkeypatch):
    """Unset COLUMNS, so that printed output does not depend on the width of the terminal."""
    monkeypatch.delenv("COLUMNS", raising=False)


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    """Make `os.fsync` do nothing in this process, to save time.

    It only guards against a loss of power, which no test causes.
    """
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture
def run_here(tmp_path):
    """Return a function that runs a config, given as keywords, in the test's temporary folder.

    By default the run stays in this process and makes no report.
    """
    import localopt

    def run(out="out", client=None, with_report=False, **config):
        return localopt.run({"paths_from": tmp_path, **config}, tmp_path / out, client, report=with_report)

    return run


@pytest.fixture
def unrendered(monkeypatch):
    """Replace the PNG and PDF files of figures with empty ones, for tests that do not open them.

    The figures are still built. Only their rendering, which is slow, is skipped.
    """
    from localopt.report import hardest
    from localopt.report.figures import style

    monkeypatch.setattr(hardest, "sentences_pdf", lambda drawings: b"")
    monkeypatch.setattr(style, "_render", lambda figure: {"png": b"", "pdf": b""})


@pytest.fixture(params=["in process", pytest.param("on Dask", marks=pytest.mark.processes)])
def executor_flags(request):
    """Return flags for `localopt run`, so that a test runs once in this process and once on Dask."""
    if request.param == "in process":
        return []
    return ["--scheduler", request.getfixturevalue("client").scheduler.address]
