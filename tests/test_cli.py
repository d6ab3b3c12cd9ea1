import io
import json
import os
import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

import localopt
from localopt.trees.first_order import verify
from tests.helpers import COMMAND, cli, write_config, write_scores


def modules_after(code):
    script = f"{code}\nimport sys\nprint(*sys.modules)"
    return set(
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True
        ).stdout.split()
    )


@pytest.mark.processes
def test_help_and_counting_one_matrix_load_little():
    assert not {"numpy", "dask"} & modules_after("import localopt.cli")
    counting = modules_after("import localopt; localopt.count_optima(localopt.tight_scores(3))")
    assert "numba" in counting
    assert not {"dask", "distributed", "pandas"} & counting
    assert "ml_dtypes" not in modules_after("import localopt.runner.folder_run")


@pytest.mark.processes
def test_bfloat16_reaches_workers_that_have_not_loaded_it(tmp_path):
    scores = localopt.tight_scores(5).astype(ml_dtypes.bfloat16)
    save_file({"a": scores}, tmp_path / "x.safetensors")
    dataset = {"kind": "scores", "path": "x.safetensors", "layout": "head-dependent"}
    write_config(tmp_path / "x.toml", datasets={"x": dataset}, cluster={"workers": 1})
    assert localopt.run(tmp_path / "x.toml", tmp_path / "out", report=False).sentences.optima.tolist() == [16]


@pytest.mark.processes
def test_the_demo_runs_twice_in_an_empty_folder(tmp_path):
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    for expected in ("169/169", "already done"):
        done = subprocess.run([*COMMAND, "run"], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0
        assert expected in done.stderr
        assert "results/demo" in done.stdout
        spread = re.search(
            r"tasks ran on \d+ workers?, and \d{3} of those tasks counted only top-level", done.stdout
        )
        assert spread
    sentences = localopt.load_run(tmp_path / "results/demo").sentences
    shares = sentences.groupby("dataset").fraction_of_bound.mean()
    assert shares["tight"] == 1
    assert shares["parser"] < 1
    assert (tmp_path / "results/demo/report.html").exists()
    assert localopt.load_run(tmp_path / "results/demo").tasks.worker.str.startswith("tcp://").all()


def test_count_in_each_format(tmp_path):
    matrices = write_scores(tmp_path / "x.npz") | {
        "none": np.where(np.eye(3, k=1) * [0, 0, 1], 0.5, -np.inf),
        "t": localopt.tight_scores(80),
    }
    np.savez(tmp_path / "x.npz", **matrices)
    expected = [str(localopt.count_optima(matrix, values="log").exact) for matrix in matrices.values()]
    printed = {
        form: cli("count", tmp_path / "x.npz", "--format", form).stdout for form in ("table", "csv", "json")
    }
    assert [row["optima_exact"] for row in json.loads(printed["json"])] == expected
    assert pd.read_csv(io.StringIO(printed["csv"]), dtype=str).optima_exact.tolist() == expected
    assert str(2**79) in printed["table"]


def test_count_exit_statuses(tmp_path):
    np.savez(tmp_path / "x.npz", good=localopt.tight_scores(2), bad=np.zeros((2, 5)))
    result = cli("count", tmp_path / "x.npz")
    assert result.exit_code == 1
    assert "not square" in result.stdout
    assert result.stdout.index("good") < result.stdout.index("bad")
    assert cli("count", tmp_path / "x.npz", "--layout", "sideways").exit_code == 2
    assert cli("count", tmp_path / "gone.npz").exit_code == 2


def test_init_writes_a_config_that_runs_and_never_overwrites(tmp_path):
    assert cli("init", tmp_path / "c.toml").exit_code == 0
    assert "noise" in cli("run", tmp_path / "c.toml", "--dry-run").stdout
    (tmp_path / "c.toml").write_text("mine")
    assert cli("init", tmp_path / "c.toml").exit_code == 2
    assert (tmp_path / "c.toml").read_text() == "mine"


def test_status_and_report_refuse_other_folders(tmp_path):
    for command in ("status", "report"):
        result = cli(command, tmp_path)
        assert result.exit_code == 2
        assert "not a run folder" in result.stderr


def test_verify_passes_and_would_fail(monkeypatch):
    result = cli("verify")
    assert result.exit_code == 0
    assert [line[:2] for line in result.stdout.splitlines()] == ["ok"] * 8
    monkeypatch.setattr(verify, "verify", lambda: [verify.Check("Lemma 1", "a claim", 3, "this graph")])
    result = cli("verify")
    assert result.exit_code == 1
    assert "Counterexample: this graph" in result.stdout


@pytest.mark.processes
def test_a_small_run_with_no_report_loads_no_dask_and_no_matplotlib(tmp_path):
    config = {"datasets": {"t": {"kind": "tight", "lengths": [3]}}}
    loaded = modules_after(
        f"import localopt; localopt.run({config}, {str(tmp_path / 'out')!r}, report=False)"
    )
    assert not {"dask", "distributed", "matplotlib", "scipy.stats"} & loaded


@pytest.mark.usefixtures("unrendered")
def test_the_report_can_be_made_later(tmp_path):
    write_scores(tmp_path / "x.npz")
    config = write_config(tmp_path / "c.toml", datasets={"p": {"kind": "scores", "path": "x.npz"}})
    assert cli("run", config, "--out", tmp_path / "out", "--no-report").exit_code == 0
    assert not {"report.html", "exports", "hardest.json"} & {path.name for path in tmp_path.glob("out/*")}
    assert cli("report", tmp_path / "out").exit_code == 0
    assert (tmp_path / "out/report.html").read_text().count("<svg") == 3  # One has a single optimum.
