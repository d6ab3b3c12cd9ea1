"""Files as parsers, Dask, Spark, R, NumPy and spreadsheets write them."""

import json
import re

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

import localopt
from tests.datasets.formats import (
    long_table,
    padded,
    read,
    read_treebank,
    read_with_warnings,
    unmasked,
    warnings_of,
)
from tests.helpers import cli, conllu
from tests.oracle import random_scores

MATRICES = {f"s{index}": random_scores(n, index) for index, n in enumerate([3, 6, 4, 5])}
ONE = MATRICES["s0"].round(2)


def assert_reads(path, matrices=MATRICES, ids=None, **settings):
    sentences = read(path, **settings)
    assert sorted(sentence.sentence_id for sentence in sentences) == sorted(ids or matrices)
    for sentence in sentences:
        np.testing.assert_array_equal(
            sentence.arcs, dict(zip(ids or matrices, matrices.values(), strict=True))[sentence.sentence_id]
        )


def test_the_shared_cases(data, subtests):
    folder = data / "score-cases"
    for name, case in json.loads((folder / "expected.json").read_text()).items():
        with subtests.test(name):
            check_shared_case(folder, name, case)


def check_shared_case(folder, name, case):
    options = [f"--layout={case['layout']}"] if "layout" in case else []
    options += [f"--{key}={folder / case[key]}" for key in ("gold", "siblings") if key in case]
    result = cli("count", folder / case.get("path", name), "--format", "json", *options)
    assert case.get("says", "") in result.stderr
    assert case.get("never_says", "\0") not in result.stderr
    if "error" in case or ("or_error" in case and result.exit_code == 2):
        assert result.exit_code == 2
        assert case.get("error", case.get("or_error")) in result.stderr.replace(str(folder), "")
        return
    if "says" in case:
        return
    rows = sorted(json.loads(result.stdout), key=lambda row: row["sentence_id"])
    assert [row["sentence_id"] for row in rows if row["status"] == "failed"] == case.get("failed", [])
    for field in case.keys() & {"counts", "uas", "uas_without_punctuation"}:
        column = "optima" if field == "counts" else field
        assert [(row["sentence_id"], row[column]) for row in rows] == sorted(case[field].items())
    if "uas_in_order_of_id" in case:
        assert [round(row["uas"], 3) for row in rows] == case["uas_in_order_of_id"]
    if "heads" in case:
        assert [sentence.heads for sentence in read_treebank(folder / case["gold"])] == case["heads"]


@pytest.mark.parametrize("form", ["parquet", "csv"])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_table_in_parts_is_one_table(tmp_path, form, shuffled):
    table = long_table(MATRICES).sample(frac=1, random_state=0) if shuffled else long_table(MATRICES)
    for number, rows in enumerate([slice(0, 5), slice(0), slice(5, 40), slice(40, None)]):
        getattr(table[rows], f"to_{form}")(tmp_path / f"part.{number}.{form}", index=False)
    (tmp_path / "_SUCCESS").touch()
    assert_reads(tmp_path)
    assert warnings_of(tmp_path) == ""


@pytest.mark.parametrize("column", ["sentence_id", "head"])
def test_a_partitioned_table(tmp_path, column):
    matrices = dict(zip(["007", "a b", "x/y", "7"], MATRICES.values(), strict=True))
    long_table(matrices).to_parquet(tmp_path / "t", partition_cols=[column], index=False)
    assert_reads(tmp_path / "t", matrices)
    assert_reads(tmp_path / "t/*/*.parquet", matrices)


def test_whole_sentences_under_one_id_stay_apart_and_repeated_rows_are_refused(tmp_path):
    for name, matrix in MATRICES.items():
        long_table({"0": matrix}).to_parquet(tmp_path / f"{name}.parquet")
    assert_reads(tmp_path, ids=["0", "0#2", "0#3", "0#4"])
    (parts := tmp_path / "parts").mkdir()
    long_table(MATRICES)[:20].to_parquet(parts / "0.parquet")
    long_table(MATRICES)[17:].to_parquet(parts / "1.parquet")
    with pytest.raises(ValueError, match=r"1\.parquet, row 1: .*repeated rows"):
        read(parts)


TREES = {"doc-a": [0, 1, 1], "doc-b": [2, 0, 2], "doc-c": [3, 3, 0]}


def with_gold(folder, keys, order, gold_ids=tuple(TREES), **settings):
    """The gold heads that each matrix gets, and the warnings."""
    np.savez(folder / "x.npz", **dict.fromkeys(keys, ONE))
    (folder / "g.conllu").write_text(conllu(*zip(gold_ids, TREES.values(), strict=True)))
    sentences, warnings = read_with_warnings(folder / "x.npz", gold=str(folder / "g.conllu"), **settings)
    assert [sentence.gold[1:].tolist() for sentence in sentences] == [
        list(TREES.values())[place] for place in order
    ]
    return " ".join(warnings)


def test_gold_trees_join_by_id(tmp_path):
    assert with_gold(tmp_path, ["doc-c", "doc-a", "doc-b"], [2, 0, 1]) == ""
    assert "1 gold sentences have no scores" in with_gold(tmp_path, ["doc-c", "doc-a"], [2, 0])
    for keys in (["x", "y", "z"], ["s0", "s1", "s2"], ["2", "0", "1"]):
        with pytest.raises(ValueError, match="lengths cannot show"):
            with_gold(tmp_path, keys, [])
        assert with_gold(tmp_path, keys, [0, 1, 2], match="position") == ""
    with pytest.raises(ValueError, match=r"contradict its order.*'doc-x'"):
        with_gold(tmp_path, ["doc-b", "doc-a", "doc-x"], [])
    with pytest.raises(ValueError, match="'a' comes 2 times"):
        with_gold(tmp_path, ["b", "a"], [], gold_ids=["a", "b", "a"])


def test_lengths_that_differ_by_position_say_how_to_pass_ids(tmp_path):
    np.savez(tmp_path / "x.npz", random_scores(2, 0), random_scores(1, 0))
    (tmp_path / "g.conllu").write_text(conllu(("a", [0]), ("b", [0, 1])))
    with pytest.raises(ValueError, match=r"sort sentences by length.*`ids`"):
        read(tmp_path / "x.npz", gold=str(tmp_path / "g.conllu"))


def test_gold_with_no_heads_is_flagged(tmp_path):
    np.savez(tmp_path / "x.npz", ONE)
    (tmp_path / "g.conllu").write_text(conllu(("a", "___")))
    assert "no sentence has a gold HEAD" in warnings_of(tmp_path / "x.npz", gold=str(tmp_path / "g.conllu"))


def noisy_batch():
    """Padded to a fixed width with scores, as a parser leaves it."""
    batch = np.random.default_rng(0).normal(size=(len(MATRICES), 9, 9))
    for slot, matrix in zip(batch, MATRICES.values(), strict=True):
        slot[: len(matrix), : len(matrix)] = unmasked(matrix).T
    return batch, np.array([len(matrix) - 1 for matrix in MATRICES.values()])


@pytest.mark.parametrize("root", [False, True])
def test_a_batch_with_a_mask_and_ids(tmp_path, root):
    batch, lengths = noisy_batch()
    mask = np.arange(9) <= lengths[:, None]
    mask[:, 0] = root
    np.savez(tmp_path / "x.npz", scores=batch, mask=mask, ids=list(MATRICES), rels=lengths)
    arrays = {"scores": batch, "mask": mask.astype(np.uint8)}
    save_file(arrays, tmp_path / "x.safetensors", metadata={"ids": json.dumps(list(MATRICES))})
    for name in ("x.npz", "x.safetensors"):
        assert_reads(tmp_path / name, layout="dependent-head")
    assert warnings_of(tmp_path / "x.npz", layout="dependent-head").endswith("are ignored: rels")


def test_lengths_that_may_count_the_root_and_a_mask_with_holes(tmp_path):
    batch, lengths = noisy_batch()
    np.savez(tmp_path / "x.npz", scores=batch, lengths=lengths + 1)
    with pytest.raises(ValueError, match="nothing shows whether `lengths` count the root"):
        read(tmp_path / "x.npz", layout="dependent-head")
    np.savez(tmp_path / "x.npz", **padded(list(MATRICES.values()), lengths))
    assert warnings_of(tmp_path / "x.npz") == ""
    np.savez(tmp_path / "x.npz", scores=batch, mask=np.arange(9) > lengths[:, None])
    with pytest.raises(ValueError, match=r"x\.npz: mask\[0\].*invert it"):
        read(tmp_path / "x.npz", layout="dependent-head")


def test_bfloat16(tmp_path):
    masked = np.where(random_scores(6, 1) < -1, -1e4, random_scores(6, 1)).astype(ml_dtypes.bfloat16)
    np.savez(tmp_path / "raw.npz", a=masked)
    with pytest.raises(ValueError, match=r"raw\.npz.*bfloat16.*float32"):
        read(tmp_path / "raw.npz")
    save_file({"a": masked}, tmp_path / "x.safetensors")
    for settings in ({}, {"forbidden_below": -1e4}):
        (sentence,) = read(tmp_path / "x.safetensors", **settings)
        np.testing.assert_array_equal(np.isfinite(sentence.arcs), random_scores(6, 1) >= -1)


def test_scores_that_nearly_all_tie_are_flagged(tmp_path):
    collapsed = np.where(np.isfinite(random_scores(12, 0)), 0.25, -np.inf)
    collapsed[3, 4] = 1
    np.savez(tmp_path / "x.npz", collapsed, collapsed)
    assert "in 2 sentences most arcs tie" in warnings_of(tmp_path / "x.npz")
    np.savez(tmp_path / "x.npz", random_scores(12, 0).round(), localopt.tight_scores(12))
    assert warnings_of(tmp_path / "x.npz") == ""


TABLE = long_table({"a": ONE, "A": ONE}).to_csv(index=False)
GRID = pd.DataFrame(ONE).to_csv(index=False, header=False)
WORDS = ["ROOT", "Owls", "hoot", "softly"]


@pytest.mark.parametrize(
    "text",
    [
        "Scores by head and dependent,,,\n,,,\n" + TABLE,
        "Exported today\n\nArc,,,Value\n" + TABLE,
        "# " + TABLE,
        "sep=;\n" + TABLE.replace(",", ";"),
        TABLE.replace("\n", ",\n"),
        TABLE.replace("\nA,0,1", "\n  \n,,,\nsentence_id,head,dependent,score\nA,0,1"),
        long_table({"a": ONE, "A": ONE}).to_csv(quoting=1),
        long_table({"a": ONE, "A": ONE}).to_csv(quoting=2).replace(",", ", "),
        long_table({"a": ONE, "A": ONE}).to_string(index=False),
        TABLE.replace("\nA,0,1", "\n\ufeffA,0,1"),
        TABLE.replace("\nA", ",,\nA"),
        "#Made by hand\n## v2\n# head, dependent: word numbers\n" + TABLE,
        pytest.param("# a setting\n" * 200 + TABLE, id="many comments"),
    ],
)
def test_long_tables(tmp_path, text):
    (tmp_path / "x.csv").write_text(text)
    assert_reads(tmp_path / "x.csv", {"a": ONE, "A": ONE})


@pytest.mark.parametrize(
    "text",
    [
        "Scores of one sentence\n\n" + GRID,
        "Scores,,,\n,,,\n" + GRID,
        "# made with NumPy, version 2\n" + GRID,
        GRID.replace("-inf", "NA"),
        pd.DataFrame(ONE, list("1234"), ["V1", "V2", "V3", "V4"]).to_csv(quoting=2),
        pd.DataFrame(ONE, list("1234"), ["V1", "V2", "V3", "V4"]).to_csv(sep=" ", index_label=False),
        pd.DataFrame(ONE, columns=["V1", "V2", "V3", "V4"]).to_csv(index=False),
        pd.DataFrame(ONE, WORDS, WORDS).to_csv(),
        pd.DataFrame(ONE).to_csv(index=False),
        pd.DataFrame(ONE, np.arange(4.0), np.arange(4.0)).to_csv(),
        "#Made by hand\n## v2\n# rows: head, columns: dependent\n" + GRID,
    ],
)
def test_grids(tmp_path, text):
    (tmp_path / "x.csv").write_text(text)
    assert_reads(tmp_path / "x.csv", {"0": ONE})


def test_a_row_of_empty_cells_is_a_word_that_heads_none(tmp_path):
    matrix = ONE.copy()
    matrix[2] = -np.inf
    text = pd.DataFrame(matrix).to_csv(sep="\t", index=False, header=False).replace("-inf", "")
    (tmp_path / "x.tsv").write_text(text)
    assert_reads(tmp_path / "x.tsv", {"0": matrix})


def test_a_first_row_that_counts_up_is_scores(tmp_path):
    (tmp_path / "x.csv").write_text("0,1,2\n5,0,3\n")
    none = -np.inf
    assert_reads(tmp_path / "x.csv", {"0": [[none, 0, 5], [none, none, 0], [none, 2, none]]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GRID.replace("-inf", "#DIV/0!", 1), "line 1: '#DIV/0!' is not a number"),
        ("#N/A,#N/A,#N/A,#N/A\n" + GRID.partition("\n")[2], "line 1: '#N/A' is not a number"),
        (GRID.replace("-inf", "#NV", 1), "line 1: '#NV' is not a number"),
        (GRID + "Made today\n", "line 5: 'Made today' is no row of scores"),
        (TABLE + "Total,,,3\n", "line 20: the head is empty"),
        (TABLE + "\n \nb,0,1,#REF!\n", "line 22: '#REF!'"),
        (TABLE + "b,0,1\n", "line 20: 3 cells"),
    ],
)
def test_what_is_no_score_is_refused(tmp_path, text, message):
    (tmp_path / "x.csv").write_text(text)
    with pytest.raises(ValueError, match=f"x.csv, {re.escape(message)}"):
        read(tmp_path / "x.csv")


def test_words_that_may_count_from_0_need_a_layout(tmp_path):
    (tmp_path / "x.csv").write_text("sentence_id,head,dependent,score\na,0,0,1\na,1,0,2\na,0,1,3\nA,0,1,1\n")
    with pytest.raises(ValueError, match="some rows have the dependent 0"):
        read(tmp_path / "x.csv")


@pytest.mark.parametrize("missing", [None, "NA", "-Inf"])
def test_json_as_one_array_or_from_r(tmp_path, missing):
    records = [
        {"id": [key], "scores": np.where(np.isfinite(m), m.astype(object), missing).tolist()}
        for key, m in MATRICES.items()
    ]
    (tmp_path / "x.json").write_text(json.dumps(records, indent=1))
    (tmp_path / "x.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert_reads(tmp_path / "x.json")
    assert_reads(tmp_path / "x.jsonl")


@pytest.mark.parametrize(
    "text",
    [
        "# global.columns = FORM HEAD ID NER\nOwls\t2\t1\tO\nhoot\t0\t2\tO\n",
        "1\tOwls\t_\tN\tN\t_\t2\tdep\n2\thoot\t_\tV\tV\t_\t0\troot\n",
    ],
)
def test_conllu_plus_and_eight_columns(tmp_path, text):
    (tmp_path / "x.conll").write_text(text)
    (sentence,) = read_treebank(tmp_path / "x.conll")
    assert (sentence.text, sentence.heads) == ("Owls hoot", [2, 0])


def test_a_row_of_totals_is_not_taken_for_a_sentence_in_silence(tmp_path):
    long_table(MATRICES).to_csv(path := tmp_path / "arcs.csv", index=False)
    assert not warnings_of(path)
    path.write_text(path.read_text() + "Total,195,241,-79.2\n")
    assert "row of totals" in read(path)[-1].error
