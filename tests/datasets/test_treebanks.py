import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest

from localopt.trees.first_order.problem import FirstOrderProblem
from localopt.trees.problem import Rules
from tests.datasets.formats import check, open_trial, read, read_treebank
from tests.helpers import assert_same_tables, conllu
from tests.oracle import random_scores

EXAMPLE = Path(__file__).parents[2] / "configs/example"
TREEBANK = {"kind": "treebank", "train": EXAMPLE / "train.conllu", "path": EXAMPLE / "test.conllu"}


def test_the_shared_cases(data):
    for name, expected in json.loads((data / "conll-cases/expected.json").read_text()).items():
        path = data / "conll-cases" / name
        if "error" in expected:
            message = re.escape(f"{name}, line {expected['line']}: {expected['error']}")
            with pytest.raises(ValueError, match=message):
                list(read_treebank(path))
            continue
        sentences = list(read_treebank(path))
        assert [[word.form for word in sentence.words] for sentence in sentences] == expected["words"]
        assert [sentence.heads for sentence in sentences] == expected["heads"]
        if line := re.search(r"missing HEAD at (line \d+)", expected.get("note", "")):
            with pytest.raises(ValueError, match=f"{line[1]}: HEAD is missing"):
                list(read_treebank(path, need_heads=True))


def test_the_valid_files_of_universal_dependencies(data):
    for path in (data / "ud-valid").glob("*.conllu"):
        if path.name == "empty-file.conllu":
            with pytest.raises(ValueError, match="no sentences"):
                list(read_treebank(path))
        else:
            words = sum(len(sentence.words) for sentence in read_treebank(path))
            assert words == len(re.findall(r"^\d+\t", path.read_text(encoding="utf-8"), re.MULTILINE))


def test_gzip_and_utf_16(tmp_path):
    (tmp_path / "x.conllu.gz").write_bytes(
        gzip.compress(TREEBANK["path"].read_text("utf-8").encode("utf-16"))
    )
    packed, plain = (read_treebank(path) for path in (tmp_path / "x.conllu.gz", TREEBANK["path"]))
    assert [sentence[1:] for sentence in packed] == [sentence[1:] for sentence in plain]


def test_gold_gives_ids_text_and_accuracy(tmp_path, run_here):
    scores = np.full((4, 4), -np.inf)
    scores[[0, 1, 2, 1], [1, 2, 3, 3]] = 1, 1, 2, 1
    np.savez(tmp_path / "x.npz", scores, scores, scores)
    (tmp_path / "g.conllu").write_text(conllu(("a", [0, 1, 2]), ("a", [0, 1, 1]), ("b", "___")))
    table = run_here(
        datasets={"x": {"kind": "scores", "path": "x.npz", "gold": "g.conllu", "match": "position"}}
    ).sentences
    assert table.sentence_id.tolist() == ["a", "a#2", "b"]
    assert set(table.text) == {"w1 w2 w3"}
    assert table.uas[:2].tolist() == [1, 2 / 3]
    assert table.gold_is_optimum[:2].tolist() == [True, False]
    assert table[["uas", "gold_is_optimum"]].iloc[2].isna().all()


@pytest.mark.parametrize(
    ("gold", "message"),
    [
        ([("a", [0]), ("b", [0, 1, 1])], "line 5: sentence 'b' has 3 words.*for 2"),
        ([("a", [0])], "it has 1 sentence, and .* has 2"),
        ([("a", [0]), ("b", [0, 1]), ("c", [0])], "it has 3 sentences, and .* has 2"),
    ],
)
def test_gold_that_does_not_fit(tmp_path, gold, message):
    np.savez(tmp_path / "x.npz", random_scores(1, 0), random_scores(2, 0))
    (tmp_path / "g.conllu").write_text(conllu(*gold))
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "x.npz", gold=str(tmp_path / "g.conllu"))


def test_a_scorer_trains_once_per_setting_and_is_reused(run_here):
    grid = {"datasets.t.epochs": [0, 5], "count.single_root": [False, True]}
    first = run_here(datasets={"t": TREEBANK}, sweep={"grid": grid})
    trainings = set(first.tasks.task[first.tasks.kind == "train"])
    assert len(trainings) == len(list(first.folder.glob("models/*.npz"))) == 2
    assert first.summary.uas[0] < 0.3
    assert first.summary.uas[2] > 0.75
    assert_same_tables(first.folder, run_here("again", datasets={"t": TREEBANK}, sweep={"grid": grid}).folder)

    damaged = min(first.folder.glob("models/*.npz"))
    damaged.write_bytes(damaged.read_bytes()[:-50])
    later = run_here(datasets={"t": TREEBANK}, sweep={"grid": grid}, search={"restarts": 2})
    assert len(trainings & set(later.tasks.task)) == 1
    assert later.summary.uas.equals(first.summary.uas)


@pytest.mark.parametrize(("name", "least"), [("English-EWT/en_ewt", 0.80), ("Turkish-BOUN/tr_boun", 0.64)])
def test_accuracy_on_real_treebanks(data, name, least):
    """The best trees alone, since counting these sentences would take longer than the training."""
    files = {key: f"ud/UD_{name}-ud-{part}.conllu" for key, part in (("train", "dev"), ("path", "test"))}
    trial = check(open_trial(data, kind="treebank", **files))
    sentences = trial.chunk(np.arange(len(trial.input))).sentences(trial.input.training.fit(0))
    is_right = [
        (sentence.problem(FirstOrderProblem, Rules()).best_tree == sentence.gold)[1:]
        for sentence in sentences
    ]
    assert np.concatenate(is_right).mean() >= least


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"train_sentences": 10**6}, "train_sentences"), ({"train": TREEBANK["path"]}, "allow_test_in_train")],
)
def test_training_data_that_would_mislead_is_refused(run_here, settings, message):
    with pytest.raises(ValueError, match=message):
        run_here(datasets={"t": TREEBANK | settings})
