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


def pytest_configure():
    """The imports make many objects and no garbage, so Python need not search them again and again."""
    gc.disable()


def pytest_collection_finish():
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()


def pytest_itemcollected(item):
    """A test that uses one of these fixtures belongs to the slow tier without saying so."""
    for fixture, mark in MARK_OF_FIXTURE.items():
        if fixture in item.fixturenames:
            item.add_marker(mark)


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
    with dask.config.set(QUIET_SETTINGS | ALLOCATOR_SETTINGS):
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **dashboards)
    with cluster, Client(cluster, set_as_default=False) as shared:
        yield shared


@pytest.fixture(autouse=True)
def one_core(monkeypatch):
    """A run that names no cluster stays in this process, since the other cores are running other tests."""
    monkeypatch.setattr("localopt.executors.executor.usable_cores", lambda: 1)


@pytest.fixture(autouse=True)
def no_terminal(monkeypatch):
    """What is printed does not depend on the window that the tests run in."""
    monkeypatch.delenv("COLUMNS", raising=False)


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    """No test cuts the power, so what this process writes need not have reached the disk."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture
def run_here(tmp_path):
    """Run a config, given as keywords. It runs in this process and makes no report, unless told otherwise."""
    import localopt

    def run(out="out", client=None, with_report=False, **config):
        return localopt.run({"paths_from": tmp_path, **config}, tmp_path / out, client, report=with_report)

    return run


@pytest.fixture
def unrendered(monkeypatch):
    """For tests that open no figure. Figures are still built, but not rendered, which is slow."""
    from localopt.report import hardest
    from localopt.report.figures import style

    monkeypatch.setattr(hardest, "sentences_pdf", lambda drawings: b"")
    monkeypatch.setattr(style, "_render", lambda figure: {"png": b"", "pdf": b""})


@pytest.fixture(params=["in process", pytest.param("on Dask", marks=pytest.mark.processes)])
def executor_flags(request):
    """The flags of `localopt run` that choose each executor in turn."""
    if request.param == "in process":
        return []
    return ["--scheduler", request.getfixturevalue("client").scheduler.address]
