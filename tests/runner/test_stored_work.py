"""Each change of settings computes only what it must, and gives the tables of a fresh run."""

import json
import os
import shutil

import numpy as np
import pytest

import localopt
from tests.helpers import assert_same_tables, cli, noise, write_config, write_scores
from tests.oracle import random_scores

PARSER = {"kind": "scores", "path": "x.npz"}
BASE = {"datasets": {"p": PARSER}, "count": {"max_states": 60, "precision": 0.2}}


@pytest.fixture
def changed(tmp_path, run_here):
    """Given a change to BASE, what its new tasks did by their kind, and the runs before and after."""
    write_scores(tmp_path / "x.npz", lengths=range(2, 22))

    def change(**settings):
        before = run_here(**BASE)
        after = run_here(**BASE | settings)
        assert_same_tables(after.folder, run_here("fresh", **BASE | settings).folder)
        assert 0 < before.summary.estimated[0] < 12
        new = after.tasks[~after.tasks.task.isin(before.tasks.task)]
        return new.groupby("kind").n_sentences.sum().to_dict(), before, after

    return change


@pytest.mark.parametrize(
    "settings",
    [{"count": {"max_states": 10**6}}, {"seed": 1}, {"count": {"max_states": 60, "precision": 0.1}}],
)
def test_only_what_was_estimated_is_counted_again(changed, settings):
    work, before, _ = changed(**settings)
    assert work == {"count": before.summary.estimated[0]}


def test_a_smaller_budget_counts_only_what_it_turns_into_estimates(changed):
    work, _, after = changed(count={"max_states": 10, "precision": 0.2})
    assert work == {"count": after.summary.estimated[0]}


@pytest.mark.parametrize(("table", "settings"), [("search", {"restarts": 5}), ("landscape", {"samples": 5})])
def test_another_measure_counts_nothing(changed, table, settings):
    assert changed(**{table: settings})[0] == {table: 20}


@pytest.mark.parametrize("own", [{"labels": {"epoch": 3}}, {"limit": 5}, {"max_words": 9, "limit": 30}])
def test_labels_and_selections_compute_nothing(changed, own):
    work, before, after = changed(datasets={"p": PARSER | own})
    kept = before.sentences[before.sentences.n_words <= own.get("max_words", 99)].head(own.get("limit", 99))
    assert work == {}
    assert after.sentences.optima.equals(kept.optima)
    assert after.summary.sentences[0] == len(kept)


def test_the_limit_comes_after_max_words_and_a_root_bias_is_added(tmp_path, run_here):
    matrices = write_scores(tmp_path / "x.npz", lengths=[9, 4, 12, 5, 3, 6])
    run = run_here(datasets={"p": PARSER | {"max_words": 6, "limit": 3, "root_bias": -2.0}})
    assert run.sentences.position.tolist() == [1, 3, 4]
    assert run.tasks.n_sentences[run.tasks.kind == "count"].sum() == 3
    for row in run.sentences.itertuples():
        matrices[row.sentence_id][0] -= 2
        np.testing.assert_array_equal(run.scores(row.sentence_id), matrices[row.sentence_id])
        assert row.root_is_best_head == (0 in matrices[row.sentence_id][:, 1:].argmax(axis=0))


def test_seeds_of_one_file_share_its_exact_counts(tmp_path, run_here):
    write_scores(tmp_path / "x.npz", lengths=range(2, 22))
    run = run_here(**BASE, sweep={"grid": {"seed": [0, 1, 2]}})
    assert run.tasks.n_sentences[run.tasks.kind == "count"].sum() == 20 + 2 * run.summary.estimated[0]


def test_small_trials_share_their_files(run_here):
    run = run_here(datasets={"n": noise(2, [4])}, sweep={"grid": {"seed": list(range(200))}})
    assert max(len(list(kind.iterdir())) for kind in run.folder.glob("parts/*")) < 10
    assert run.tasks.task.is_unique
    alone = run_here("alone", datasets={"n": noise(2, [4])}, seed=170).sentences
    assert run.sentences.uas[run.sentences.seed == 170].tolist() == alone.uas.tolist()


def snapshot(folder):
    return {
        path: (path.stat().st_mtime_ns, path.read_bytes())
        for path in folder.rglob("*")
        if path.is_file() and path.suffix not in (".log", ".lock")
    }


@pytest.mark.usefixtures("unrendered")
def test_a_rerun_decodes_nothing_and_leaves_sound_files_alone(tmp_path, run_here, monkeypatch):
    write_scores(tmp_path / "x.npz")
    folder = run_here(with_report=True, **BASE).folder
    before = snapshot(folder)
    monkeypatch.setattr(
        "localopt.datasets.conversion.open_files", lambda *_: pytest.fail("the input was opened")
    )
    run_here(with_report=True, **BASE)
    assert snapshot(folder) == before
    (folder / "report.html").write_text("damaged")
    run_here(with_report=True, **BASE)
    assert (folder / "report.html").read_bytes() == before[folder / "report.html"][1]
    assert snapshot(folder)[folder / "sentences.parquet"] == before[folder / "sentences.parquet"]


def test_a_fault_deep_in_a_file_is_refused_before_any_work(tmp_path, executor_flags):
    np.savez(tmp_path / "x.npz", *[random_scores(4, seed) for seed in range(300)], random_scores(4, 0).T)
    config = write_config(tmp_path / "c.toml", datasets={"n": noise(), "p": PARSER})
    arguments = "run", config, "--out", tmp_path / "out", *executor_flags
    for extra in (["--dry-run"], []):
        result = cli(*arguments, *extra)
        assert result.exit_code == 2
        assert "x.npz: the data does not settle" in result.stderr
        assert "arr_300" in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("unwritten", ["count", "reading", "basics"])
def test_a_run_stopped_between_two_files_shows_no_half_sentence(run_here, unwritten):
    whole = run_here(datasets={"n": noise()})
    expected, manifest = whole.sentences, whole.folder / "manifest.json"
    shutil.rmtree(whole.folder / "parts" / unwritten)
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"state": "running"}))
    partial = localopt.load_run(whole.folder, partial=True)
    assert partial.partial
    assert partial.sentences.empty
    assert partial.branches.empty
    assert run_here(datasets={"n": noise()}).sentences.equals(expected)


def test_two_halves_of_a_sweep_join_without_a_task(tmp_path, run_here):
    few = os.path.join(os.path.dirname(__file__), "../fixtures/format-1/few.conllu")
    datasets = {
        "n": noise(3, [5, 24], root_bias=-9.0),
        "t": {"kind": "treebank", "train": few, "allow_test_in_train": True, "path": few},
    }

    def config(*seeds):
        return {
            "datasets": datasets,
            "count": {"max_states": 99, "precision": 0.5},
            "sweep": {"grid": {"seed": list(seeds)}},
        }

    halves = [run_here(f"half{seed}", **config(seed)).folder for seed in (0, 1)]
    whole = run_here("whole", **config(0, 1))
    assert whole.summary.estimated.any()
    before = list(map(snapshot, halves))
    arguments = [
        "run",
        write_config(tmp_path / "c.toml", **config(0, 1)),
        "--out",
        tmp_path / "out",
        "--reuse",
        halves[0],
        "--reuse",
        halves[1],
        "--no-report",
    ]
    plan = cli(*arguments, "--dry-run")
    states = [line.split()[-1] for line in plan.stdout.splitlines() if "seed=" in line]
    assert plan.exit_code == 0
    assert states == ["done"] * 4
    assert not (tmp_path / "out").exists()
    assert cli(*arguments).exit_code == 0
    assert list(map(snapshot, halves)) == before
    assert_same_tables(tmp_path / "out", whole.folder)
    assert set(localopt.load_run(tmp_path / "out").tasks.task) <= {
        t for half in halves for t in localopt.load_run(half).tasks.task
    }


def test_clean_removes_only_unused_work(tmp_path, run_here):
    run_here(datasets={"n": noise(200)}, search={"restarts": 2})
    run = run_here(datasets={"n": noise(5)})
    before = snapshot(run.folder)
    planned = cli("clean", run.folder, "--dry-run").stdout
    assert snapshot(run.folder) == before
    assert cli("clean", run.folder).stdout == planned.replace("Would remove", "Removed")
    assert not list(run.folder.glob("parts/search/*"))
    assert cli("clean", run.folder).stdout.startswith("Removed 0 B")
    (run.folder / "sentences.parquet").unlink()
    again = run_here(datasets={"n": noise(5)})
    assert again.sentences.equals(run.sentences)
    assert again.tasks.equals(run.tasks)


def test_empty_folders_are_accepted_and_unfinished_files_removed(tmp_path, run_here):
    (tmp_path / "out/exports/more").mkdir(parents=True)
    run_here(datasets={"n": noise()})
    assert (tmp_path / "out/exports/more").is_dir()
    shutil.copy(tmp_path / "out/config.toml", leftover := tmp_path / "out/exports/.0f.unfinished")
    run_here(datasets={"n": noise()})
    assert not leftover.exists()
