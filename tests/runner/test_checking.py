"""A run reads each file once, and only the files of trials that lack rows."""

import numpy as np
import pytest

import localopt
from localopt.datasets import conversion
from localopt.datasets.formats import numpy_files
from localopt.runner import checking
from tests.helpers import assert_same_tables, cli, conllu, write_scores

LENGTHS = [4, 6, 9, 5]


@pytest.fixture
def files_read(monkeypatch):
    """The name of each score file and treebank, as often as it is parsed."""
    names, open_files, read_treebank = [], conversion.open_files, checking.read_treebank

    def noting_scores(files):
        names.extend(file.path.name for file, _ in files)
        return open_files(files)

    def noting_treebank(file):
        names.append(file.path.name)
        return read_treebank(file)

    monkeypatch.setattr(conversion, "open_files", noting_scores)
    monkeypatch.setattr(checking, "read_treebank", noting_treebank)
    return names


def checkpoints(tmp_path, n_files, **settings):
    paths = [f"{number}.npz" for number in range(n_files)]
    for seed, path in enumerate(paths):
        write_scores(tmp_path / path, LENGTHS, seed)
    trees = [(f"s{index}", range(n_words)) for index, n_words in enumerate(LENGTHS)]
    (tmp_path / "gold.conllu").write_text(conllu(*trees))
    dataset = {"kind": "scores", "path": paths[0], "gold": "gold.conllu", **settings}
    return {"datasets": {"p": dataset}, "sweep": {"grid": {"datasets.p.path": paths}}}


def test_each_file_is_parsed_once_whatever_the_settings(tmp_path, run_here, files_read):
    config = checkpoints(tmp_path, 2)
    config["sweep"]["grid"] |= {"datasets.p.forbidden_below": [-2.0, -3.0], "datasets.p.root_bias": [0, 1]}
    assert len(run_here(**config).summary) == 8
    assert sorted(files_read) == ["0.npz", "1.npz", "gold.conllu"]


@pytest.mark.parametrize("settings", [{}, {"max_words": 5, "limit": 1}])
def test_only_a_new_checkpoint_is_parsed(tmp_path, run_here, files_read, settings):
    run_here(**checkpoints(tmp_path, 2, **settings))
    files_read.clear()
    grown = run_here(**checkpoints(tmp_path, 3, **settings))
    assert sorted(files_read) == ["2.npz", "gold.conllu"]
    fresh = run_here("fresh", **checkpoints(tmp_path, 3, **settings))
    assert_same_tables(grown.folder, fresh.folder)
    assert grown.manifest["trials"] == fresh.manifest["trials"]


def test_a_trial_whose_rows_were_lost_is_checked_again(tmp_path, run_here, files_read):
    first = run_here(**checkpoints(tmp_path, 1))
    for path in first.folder.glob("parts/accuracy/*"):
        path.unlink()
    files_read.clear()
    assert run_here(**checkpoints(tmp_path, 1)).sentences.uas.equals(first.sentences.uas)
    assert sorted(files_read) == ["0.npz", "gold.conllu"]


@pytest.fixture
def arrays_read(monkeypatch):
    arrays, read_array = [], numpy_files._read_record
    monkeypatch.setattr(numpy_files, "_read_record", lambda *given: arrays.append(1) or read_array(*given))
    return arrays


def test_one_sentence_of_an_archive_is_read_alone(tmp_path, run_here, arrays_read):
    run = run_here(**checkpoints(tmp_path, 1))
    expected = np.load(tmp_path / "0.npz")
    for source in (run.folder, tmp_path / "0.npz"):
        arrays_read.clear()
        assert cli("show", source, "s2").exit_code == 0
        assert len(arrays_read) == 1
    for name in ("s1", "s3"):  # The first is read alone, and the second with all the others.
        assert localopt.count_optima(run.scores(name)) == localopt.count_optima(expected[name])


def test_a_sentence_that_does_not_show_its_format_is_read_with_the_others(tmp_path, run_here):
    probabilities = np.array([[0, 0.25, 0.5], [0, 0, 0.5], [0, 0.75, 0]])
    np.savez(tmp_path / "x.npz", word=np.array([[0, 0.5], [0, 0]]), pair=probabilities)
    run = run_here(datasets={"p": {"kind": "scores", "path": "x.npz"}})
    assert run.scores("word")[0, 1] == pytest.approx(np.log(0.5))
