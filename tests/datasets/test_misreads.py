"""Files that could give a wrong number in silence give the right one, or a message that names the cause."""

import io
import os
import re

import numpy as np
import pandas as pd
import pytest

from localopt import InputError
from tests.datasets.formats import (
    LONG_FORMATS,
    MATRIX_FORMATS,
    check,
    long_table,
    open_scores,
    read,
    warnings_of,
    write,
)
from tests.datasets.test_other_tools import MATRICES, assert_reads
from tests.helpers import cli, conllu
from tests.oracle import random_scores


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize("place", [0, 2, 4])
@pytest.mark.parametrize("word", ['"', '"So'])
def test_a_bare_quotation_mark_swallows_no_row(tmp_path, separator, place, word):
    table = long_table(MATRICES)
    table.insert(place, "form", np.where(table.dependent == 2, word, "w"))
    rows = [table.columns, *table.astype(str).to_numpy()]
    (tmp_path / "x.csv").write_text("".join(separator.join(row) + "\n" for row in rows))
    with pytest.raises(InputError, match=r"x\.csv, line 3: a quotation mark"):
        read(tmp_path / "x.csv")


@pytest.mark.parametrize("separator", [" ", "\t", ",", ";"])
@pytest.mark.parametrize("missing", [False, True])
def test_the_row_names_of_r_are_skipped(tmp_path, separator, missing):
    table = long_table(MATRICES)
    if missing:
        table = pd.concat([table.head(1).assign(head=1, score=np.nan), table])
    table.index = [str(row + 1) for row in range(len(table))]
    text = table.to_csv(sep=separator, index_label=False, quoting=2).replace('""', "NA")
    (tmp_path / "x.txt").write_text(text)
    assert_reads(tmp_path / "x.txt")


@pytest.mark.parametrize("word", ["2020", "#nlp", "#", "NA", "1.5", "inf"])
@pytest.mark.parametrize("place", [1, 3])
def test_a_grid_may_be_labelled_by_any_words(tmp_path, word, place):
    words = ["ROOT", "Owls", "hoot", "."]
    words[place] = word
    pd.DataFrame(MATRICES["s0"], words, words).to_csv(tmp_path / "x.csv")
    assert_reads(tmp_path / "x.csv", {"0": MATRICES["s0"]})


def test_ids_written_as_floats_find_their_gold_trees(tmp_path):
    trees = {"1": [0, 1, 1], "2": [2, 0, 2], "3": [3, 3, 0]}
    (tmp_path / "g.conllu").write_text(conllu(*trees.items()))
    long_table(dict.fromkeys([3.0, 1.0, 2.0], MATRICES["s0"])).to_csv(tmp_path / "x.csv", index=False)
    sentences = read(tmp_path / "x.csv", gold=str(tmp_path / "g.conllu"))
    assert [(s.sentence_id, s.gold[1:].tolist()) for s in sentences] == [(key, trees[key]) for key in "312"]


def test_a_samplers_repeat_counts_once_and_another_sentence_under_its_id_does_too(tmp_path):
    scores = [MATRICES["s0"], MATRICES["s0"] * 2, MATRICES["s0"], MATRICES["s0"] * 3]
    np.savez(tmp_path / "x.npz", scores=scores, lengths=[3] * 4, ids=["s1", "s2", "s1", "s2"])
    assert [sentence.sentence_id for sentence in read(tmp_path / "x.npz")] == ["s1", "s2", "s2#2"]
    assert "the repeat of 's2' is called 's2#2'" in warnings_of(tmp_path / "x.npz")


def test_several_arrays_in_one_npy_file_are_refused(tmp_path):
    content = io.BytesIO()
    for matrix in MATRICES.values():
        np.save(content, matrix)
    (tmp_path / "x.npy").write_bytes(content.getvalue())
    with pytest.raises(InputError, match="savez"):
        read(tmp_path / "x.npy")


@pytest.mark.parametrize("form", MATRIX_FORMATS + LONG_FORMATS)
def test_other_bytes_of_the_same_size_and_time_are_noticed(tmp_path, form):
    path = write(tmp_path, form, {"a": random_scores(3, 0), "b": random_scores(3, 1)}, [3, 3])
    trial = open_scores(path)
    file = max(path.iterdir()) if path.is_dir() else path
    before, content = file.stat(), bytearray(file.read_bytes())
    content[-9] ^= 1
    file.write_bytes(content)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(InputError, match="changed during the run"):
        check(trial)


def test_a_folder_above_the_dataset_is_no_partition(tmp_path, monkeypatch):
    project = tmp_path / "sentence_id=s9"
    project.mkdir()
    long_table(MATRICES).drop(columns="sentence_id").to_csv(project / "x.csv", index=False)
    with pytest.raises(InputError, match="'sentence_id' is missing"):
        check(open_scores("x.csv", folder=project))


def test_an_empty_text_file_is_refused_alone_and_skipped_among_a_tables_parts(tmp_path):
    header = "sentence_id,head,dependent,score\n"
    for name, text in {
        "0": header + "s,0,1,1\ns,2,1,2\n",
        "1": "",
        "2": header + "s,0,2,1\ns,1,2,2\n",
    }.items():
        (tmp_path / f"{name}.csv").write_text(text)
    assert "1.csv: no sentences" in cli("count", tmp_path / "1.csv").stderr
    assert re.search(r" 1 +100.0% \[2.5, 100.0\] +2 +2 ", cli("count", tmp_path).stdout)
