"""Only `clean` deletes stored work, and nothing stored is trusted without its key."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import localopt
from tests.helpers import assert_same_tables, cli, conllu, new_tasks, noise, write_scores

FIXTURES = Path(__file__).parents[1] / "fixtures"
FEW = str(FIXTURES / "format-1/few.conllu")
TREEBANK = {"kind": "treebank", "train": FEW, "path": FEW, "allow_test_in_train": True, "epochs": 2}
PARSER = {"kind": "scores", "path": "x.npz"}


def test_a_refused_gold_file_deletes_no_count(tmp_path, run_here):
    write_scores(tmp_path / "x.npz", lengths=[2, 3, 4])
    (tmp_path / "g.conllu").write_text(conllu(("s0", [0, 1]), ("s1", [0, 1, 1]), ("s2", [0, 1])))
    first = run_here(datasets={"p": PARSER})
    with pytest.raises(localopt.InputError, match="has 2 words"):
        run_here(datasets={"p": PARSER | {"gold": "g.conllu"}})
    assert new_tasks(run_here(datasets={"p": PARSER}), first).empty


def test_touching_an_input_changes_nothing(tmp_path, run_here):
    write_scores(tmp_path / "x.npz")
    first = run_here(datasets={"p": PARSER})
    os.utime(tmp_path / "x.npz", (0, 0))
    again = run_here(datasets={"p": PARSER}, search={"restarts": 2})
    assert set(new_tasks(again, first).kind) == {"search"}


@pytest.mark.parametrize("has_key", [True, False])
def test_another_runs_model_is_trained_again(run_here, has_key):
    own = run_here(datasets={"t": TREEBANK | {"limit": 1}})
    other = run_here("other", datasets={"t": TREEBANK | {"epochs": 0}})
    (path,), (foreign,) = (list(run.folder.glob("models/*")) for run in (own, other))
    arrays = dict(np.load(foreign))
    np.savez(path, **{name: array for name, array in arrays.items() if has_key or name != "model_key"})
    resumed = run_here(datasets={"t": TREEBANK})
    assert "train" in set(new_tasks(resumed, own).kind)
    assert_same_tables(resumed.folder, run_here("fresh", datasets={"t": TREEBANK}).folder)


@pytest.mark.parametrize("change", [{}, {"limit": 1}])
def test_a_missing_model_is_trained_again(run_here, change):
    first = run_here(datasets={"t": TREEBANK})
    shutil.rmtree(first.folder / "models")
    again = run_here(datasets={"t": TREEBANK | change})
    assert new_tasks(again, first).kind.tolist() == ["train"]
    assert (
        localopt.count_optima(again.scores(again.sentences.sentence_id[0])).value == first.sentences.optima[0]
    )


@pytest.mark.parametrize("absolute", [False, True])
def test_renaming_the_projects_folder_counts_nothing(tmp_path, absolute):
    def run_in(project):
        dataset = PARSER | ({"path": project / "x.npz"} if absolute else {})
        return localopt.run(
            {"paths_from": project, "datasets": {"p": dataset}}, project / "out", report=False
        )

    (tmp_path / "project").mkdir()
    write_scores(tmp_path / "project/x.npz")
    first = run_in(tmp_path / "project")
    assert new_tasks(run_in((tmp_path / "project").rename(tmp_path / "lr=0.1")), first).empty


@pytest.mark.parametrize("later_name", ["lr=0.1", "lr=0.2"])
def test_a_folder_of_format_2_runs_again_under_any_name(tmp_path, later_name):
    project = Path(shutil.copytree(FIXTURES / "format-2/lr=0.1", tmp_path / later_name))
    stored = localopt.load_run(project / "run")
    resumed = localopt.run(project / "config.toml", project / "run", report=False)
    assert resumed.sentences.optima.equals(stored.sentences.optima)


def test_a_run_may_lie_in_a_folder_named_history(run_here):
    run = run_here("history/run1", datasets={"t": TREEBANK})
    assert run.scores(run.sentences.sentence_id[0]).ndim == 2


def test_history_keeps_the_config_that_made_its_tables(run_here):
    first = run_here(datasets={"n": noise()})
    config = first.folder / "config.toml"
    original = config.read_text()
    config.write_text(original.replace("seed = 0", "seed = 7"))
    assert cli("run", config, "--out", first.folder, "--no-report").exit_code == 0
    assert (first.folder / "history/001/config.toml").read_text() == original
