"""A run reads each file once, and only the files of trials that lack rows."""

import numpy as np
import pytest

import localopt
from localopt.datasets import conversion
from localopt.datasets.formats import numpy_files
from localopt.runner import checking, folder_run
from localopt.runner.status import run_status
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


def test_a_whole_id_is_read_without_the_ids_that_contain_it(tmp_path, arrays_read):
    write_scores(tmp_path / "x.npz", [4] * 20)
    assert cli("show", tmp_path / "x.npz", "s1").exit_code == 0
    assert len(arrays_read) == 1


def test_an_archive_that_is_shown_is_not_hashed_and_not_overwritten(tmp_path, monkeypatch):
    write_scores(tmp_path / "x.npz", LENGTHS)
    content = (tmp_path / "x.npz").read_bytes()
    (tmp_path / "link.json").symlink_to(tmp_path / "x.npz")
    monkeypatch.delattr("hashlib.file_digest")
    assert cli("show", tmp_path / "x.npz", "s1").exit_code == 0
    assert (
        "is one of the inputs"
        in cli("show", tmp_path / "x.npz", "s1", "--out", tmp_path / "link.json").output
    )
    assert (tmp_path / "x.npz").read_bytes() == content


def test_one_sentence_of_a_padded_batch_is_cut_as_in_the_run(tmp_path, run_here):
    scores = np.random.default_rng(0).normal(size=(3, 6, 6))
    scores[:, :, 0] = -np.inf
    np.savez(tmp_path / "x.npz", scores=scores, mask=np.arange(6) <= np.c_[[5, 3, 4]])
    run = run_here(datasets={"p": {"kind": "scores", "path": "x.npz"}})
    alone, with_the_others = run.scores("1"), run.scores("1")
    assert alone.shape == (4, 4)
    assert alone[1, 2] == scores[1, 1, 2]
    assert np.array_equal(alone, with_the_others)


def test_a_sentence_with_no_tree_gets_the_layout_of_the_others(tmp_path, run_here):
    sound, rootless = np.random.default_rng(0).normal(size=(2, 4, 4))
    sound[0] = rootless[0] = rootless[:, 0] = -np.inf
    np.savez(tmp_path / "x.npz", sound=sound, rootless=rootless)
    run = run_here(datasets={"p": {"kind": "scores", "path": "x.npz"}})
    assert run.scores("rootless")[1, 2] == rootless[2, 1]


def test_a_layout_that_the_other_gold_trees_contradict_is_refused_for_one_sentence(tmp_path):
    lengths = {"short": 3, "long": 12}
    chains = {name: 9 * np.eye(n_words + 1, k=-1) - 10 for name, n_words in lengths.items()}
    np.savez(tmp_path / "x.npz", **chains)
    (tmp_path / "gold.conllu").write_text(conllu(*((name, range(n)) for name, n in lengths.items())))
    options = "--gold", tmp_path / "gold.conllu", "--layout", "head-dependent"
    assert "the gold trees contradict" in cli("show", tmp_path / "x.npz", "short", *options).output


def test_a_stopped_run_knows_which_sentences_max_words_leaves(tmp_path, run_here, monkeypatch):
    def stop(*arguments):
        raise localopt.RunError("stopped")

    monkeypatch.setattr(folder_run, "train_models", stop)
    with pytest.raises(localopt.RunError):
        run_here("stopped", **checkpoints(tmp_path, 1, max_words=5))
    assert run_status(tmp_path / "stopped")[1].sentences.tolist() == [2]
