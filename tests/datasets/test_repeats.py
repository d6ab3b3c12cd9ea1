"""An id that comes again is one sentence if its scores agree, and never shares a gold tree."""

import json

import ml_dtypes
import numpy as np
import pytest

import localopt
from tests.datasets.formats import long_table, read
from tests.helpers import conllu
from tests.oracle import random_scores


def write_lines(path, *sentences):
    path.write_text(
        "\n".join(json.dumps({"id": name, "scores": scores.tolist()}) for name, scores in sentences)
    )


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_repeat_may_differ_by_a_step_of_half_precision_in_every_score(tmp_path, dtype):
    first = np.random.default_rng(0).normal(scale=20, size=(9, 9)).astype(dtype)
    again = (first.view(np.uint16) + 1).view(dtype)
    write_lines(tmp_path / "x.jsonl", ("a", first.astype(float)), ("a", again.astype(float)))
    (sentence,) = read(tmp_path / "x.jsonl", layout="head-dependent")
    np.testing.assert_array_equal(sentence.arcs[0, 1:], first[0, 1:].astype(float))


def test_the_word_numbers_of_a_long_table_do_not_widen_the_rounding(tmp_path):
    for seed in range(2):
        long_table({"a": random_scores(30, seed) / 1000}).to_csv(tmp_path / f"{seed}.csv", index=False)
    assert [sentence.sentence_id for sentence in read(tmp_path, values="log")] == ["a", "a#2"]


def test_two_sentences_never_share_a_gold_tree(tmp_path):
    a, b = random_scores(3, 0), random_scores(2, 0)
    write_lines(tmp_path / "1.jsonl", ("b", b), ("a", a))
    write_lines(tmp_path / "2.jsonl", ("b", b), ("b", b), ("a", a * 1.05))
    (tmp_path / "g.conllu").write_text(conllu(("a", [0, 1, 1]), ("b", [0, 1])))
    with pytest.raises(
        localopt.InputError, match=r"'a' .* position 1 of \S*1\.jsonl .* position 2 of \S*2\.jsonl"
    ):
        read(tmp_path / "*.jsonl", gold=str(tmp_path / "g.conllu"))
