import csv
import json
import shutil

import numpy as np
import pandas as pd
import pytest

import localopt
from localopt.api.files import count_file
from localopt.store.rows import RowStore
from tests import oracle
from tests.helpers import assert_same_tables, cli, new_tasks, noise, write_config, write_scores

PARSER = {"parser": {"kind": "scores", "path": "x.npz"}}


@pytest.mark.parametrize("split", [None, pytest.param("always", marks=pytest.mark.processes)])
@pytest.mark.parametrize("single_root", [False, True])
def test_the_tables_equal_brute_force(tmp_path, run_here, request, single_root, split):
    graphs = list(oracle.small_graphs(60, seed=5, most_words=5))
    np.savez(tmp_path / "x.npz", *graphs)
    on_dask = {"cluster": {"split": split}, "client": request.getfixturevalue("client")} if split else {}
    run = run_here(datasets=PARSER, count={"single_root": single_root}, search={"restarts": 20}, **on_dask)
    for row, graph in zip(run.sentences.itertuples(), graphs, strict=True):
        expected = oracle.branch_counts(graph, single_root)
        own = run.branches[run.branches.sentence_id == row.sentence_id]
        assert dict(zip(own.entry_word, map(int, own.optima_exact), strict=True)) == expected
        assert (int(row.optima_exact), row.n_branches) == (sum(expected.values()), len(expected))
        assert row.optima == row.optima_low == row.optima_high == int(row.optima_exact)
        assert row.bound == localopt.bound(row.n_words) >= row.optima
        assert row.optima != 1 or (row.climb_success_rate == 1 and row.found_global)
    assert run.summary.no_tree[0] == (run.sentences.optima == 0).sum() > 0


def test_estimates_and_search_depend_on_neither_tasks_nor_workers(tmp_path, run_here, client):
    matrices = write_scores(tmp_path / "x.npz", lengths=range(2, 26))
    settings = {"datasets": PARSER, "count": {"max_states": 40}, "search": {"restarts": 30}, "seed": 3}
    batched, split = run_here(**settings), run_here("split", client, cluster={"split": "always"}, **settings)
    assert_same_tables(batched.folder, split.folder)
    assert (split.tasks.kind == "count").sum() == len(split.branches) > len(batched.tasks)
    assert split.tasks.worker.nunique() == 2
    assert batched.tasks.n_branches.sum() == len(batched.branches)
    assert batched.summary.estimated[0] > 5
    for row, matrix in zip(batched.sentences.itertuples(), matrices.values(), strict=True):
        count = localopt.count_optima(matrix, max_states=40, seed=3)
        assert (row.optima, row.optima_low, row.optima_high) == (count.value, count.low, count.high)
        assert pd.isna(row.optima_exact) == (count.exact is None) == (row.status == "estimated")
    alone = count_file(str(tmp_path / "x.npz"), max_states=40, seed=3).frame("sentences")
    assert alone.iloc[:, 2:].equals(batched.sentences[alone.columns[2:]])


def test_real_scores_agree_with_the_reference_counts(data, run_here, client):
    run = run_here(client=client, datasets={"en": {"kind": "scores", "path": data / "scores/rbg_en.npz"}})
    with open(data / "scores/rbg_en.counts.csv") as file:
        for row, known in zip(run.sentences.itertuples(), csv.DictReader(file), strict=True):
            if row.status == "exact" and known["exact"]:
                assert row.optima_exact == known["exact"]
            assert row.optima == pytest.approx(float(known["exact"] or known["estimate"]), rel=0.05)
    assert run.summary.exact[0] >= 0.975 * run.summary.sentences[0]


def test_a_finished_run_is_not_computed_again(tmp_path):
    (first := tmp_path / "first").mkdir()
    write_scores(first / "x.npz")
    config = write_config(first / "c.toml", datasets=PARSER, sweep={"grid": {"seed": [0, 1]}})
    run = localopt.run(config, first / "out", report=False)
    localopt.run(first / "out/config.toml", tmp_path / "copy", report=False)
    assert_same_tables(run.folder, tmp_path / "copy")
    assert json.loads((run.folder / "manifest.json").read_text())["inputs"][0]["sha256"]

    moved = first.rename(tmp_path / "moved")
    (moved / "c.toml").write_text("# A comment.\n" + (moved / "c.toml").read_text())
    assert cli("run", moved / "c.toml", "--out", moved / "out", "--workers", 7, "--no-report").exit_code == 0
    assert localopt.load_run(moved / "out").tasks.equals(run.tasks)
    assert not (moved / "out/history").exists()
    assert_same_tables(moved / "out", tmp_path / "copy")


def test_a_longer_grid_computes_only_the_new_trial_and_keeps_the_old_tables(tmp_path, run_here):
    def config(*biases):
        return {"datasets": {"n": noise()}, "sweep": {"grid": {"datasets.n.root_bias": list(biases)}}}

    first = run_here(**config(0, -1))
    plan = cli(
        "run", write_config(tmp_path / "c.toml", **config(0, -1, -2)), "--out", first.folder, "--dry-run"
    )
    assert [line.split()[-1] for line in plan.stdout.splitlines() if "bias" in line] == ["done", "done", "do"]
    longer = run_here(**config(0, -1, -2))
    assert set(longer.tasks.trial[~longer.tasks.task.isin(first.tasks.task)]) == {"n (root_bias=-2.0)"}
    assert longer.summary.root_bias.tolist() == [0, -1, -2]
    assert localopt.load_run(first.folder / "history/001").sentences.equals(first.sentences)
    shorter = run_here(**config(0, -1))
    assert shorter.sentences.equals(first.sentences)
    assert new_tasks(shorter, first).empty


def test_a_changed_input_is_recomputed(tmp_path, run_here):
    write_scores(tmp_path / "x.npz", seed=0)
    before = run_here(datasets=PARSER).sentences.optima.tolist()
    matrices = write_scores(tmp_path / "x.npz", seed=9)
    expected = [localopt.count_optima(matrix).exact for matrix in matrices.values()]
    assert run_here(datasets=PARSER).sentences.optima.tolist() == expected != before


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:99] + bytes([b[99] ^ 1]) + b[100:]]
)
def test_a_damaged_part_is_recomputed(run_here, damage):
    datasets = {"a": noise(), "b": noise(signal=1.0)}
    folder = run_here(datasets=datasets).folder
    shutil.copytree(folder, folder.with_name("expected"))
    part = min(folder.glob("parts/*/*.parquet"))
    part.write_bytes(damage(part.read_bytes()))
    assert "damaged or missing" in cli("status", folder).stdout
    run_here(datasets=datasets)
    assert_same_tables(folder, folder.with_name("expected"))
    assert "is damaged" in (folder / "run.log").read_text()


def test_rows_that_vanish_under_a_run_give_no_table(run_here, monkeypatch, tmp_path):
    whole = RowStore.add
    monkeypatch.setattr(
        RowStore, "add", lambda parts, rows, **constants: whole(parts, rows[:-1], **constants)
    )
    with pytest.raises(localopt.RunError, match="damaged or removed"):
        run_here(datasets={"t": {"kind": "tight", "lengths": [4]}})
    assert not list(tmp_path.glob("out/*.parquet"))


def test_a_bad_matrix_fails_alone_and_the_run_exits_1(tmp_path, executor_flags):
    np.savez(tmp_path / "x.npz", bad=np.zeros((2, 5)), good=localopt.tight_scores(4))
    config = write_config(tmp_path / "c.toml", datasets=PARSER | {"t": {"kind": "tight", "lengths": [1001]}})
    arguments = "run", config, "--out", tmp_path / "out", "--no-report", *executor_flags
    stopped = cli(*arguments, "--fail-fast")
    assert stopped.exit_code == 1
    assert stopped.stderr.count("Failed: ") == 1
    assert "fail-fast" in cli("status", tmp_path / "out").stdout
    result = cli(*arguments)
    assert result.exit_code == 1
    assert "sentence bad: the matrix is not square" in result.stderr
    run = localopt.load_run(tmp_path / "out")
    assert run.sentences.status.tolist() == ["failed", "exact", "failed"]
    assert "limit is 1,000" in run.sentences.error[2]
    assert run.summary.failed.tolist() == [1, 1]
    assert "with failures" in cli("status", tmp_path / "out").stdout


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json"])
def test_a_folder_that_is_no_run_is_left_alone(tmp_path, name):
    (tmp_path / name).write_text('{"format_version": 1}')
    result = cli("run", "--out", tmp_path)
    assert result.exit_code == 2
    assert "left alone" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == [name]
