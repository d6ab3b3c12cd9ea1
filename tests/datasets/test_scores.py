import gzip
import json
import pickle
import zipfile

import numpy as np
import pandas as pd
import pytest

import localopt
from localopt.datasets.formats import delimited
from tests.datasets.formats import (
    LAYOUTS,
    LONG_FORMATS,
    MATRIX_FORMATS,
    check,
    long_table,
    open_scores,
    padded,
    read,
    unmasked,
    warnings_of,
    write,
)
from tests.oracle import random_scores

MATRICES = {f"s{index}": random_scores(n, index) for index, n in enumerate([3, 1, 6, 2, 4, 5, 3, 4, 2, 5, 3])}
EVERY_WAY = [(form, layout) for form in MATRIX_FORMATS for layout in LAYOUTS]
EVERY_WAY += [(form, "head-dependent") for form in LONG_FORMATS]


def rewritten(folder, matrices, form, layout):
    store, settings = LAYOUTS[layout]
    lengths = [len(matrix) - 1 for matrix in matrices.values()]
    return read(write(folder, form, {k: store(m) for k, m in matrices.items()}, lengths), **settings)


def assert_reads_as(sentences, matrices):
    assert [sentence.error for sentence in sentences] == [None] * len(matrices)
    for sentence, matrix in zip(sentences, matrices.values(), strict=True):
        np.testing.assert_array_equal(sentence.arcs, matrix)


@pytest.mark.parametrize(("form", "layout"), EVERY_WAY)
def test_every_format_and_layout_gives_the_matrices_in_order(tmp_path, form, layout):
    sentences = rewritten(tmp_path, MATRICES, form, layout)
    ids = map(str, range(len(MATRICES))) if "batch" in form else MATRICES
    assert [sentence.sentence_id for sentence in sentences] == list(ids)
    for sentence, matrix in zip(sentences, MATRICES.values(), strict=True):
        np.testing.assert_allclose(sentence.arcs * (8 if layout == "probability" else 1), matrix)


@pytest.mark.parametrize(
    ("form", "layout"), [*zip(MATRIX_FORMATS, LAYOUTS, strict=True), *EVERY_WAY[-len(LONG_FORMATS) :]]
)
def test_real_scores_rewritten_rank_their_heads_alike(tmp_path, data, form, layout):
    with np.load(data / "scores/rbg_tr.npz") as archive:
        matrices = dict(archive)
    for sentence, matrix in zip(rewritten(tmp_path, matrices, form, layout), matrices.values(), strict=True):
        orders = (np.argsort(-m, axis=0, kind="stable") for m in (sentence.arcs, matrix))
        np.testing.assert_array_equal(*orders)


@pytest.mark.parametrize(
    ("arrays", "settings", "message"),
    [
        ({"a": unmasked(MATRICES["s0"])}, {}, "does not settle the layout.*'a'"),
        ({"a": MATRICES["s0"], "b": MATRICES["s2"].T}, {}, "does not settle"),
        ({"a": MATRICES["s0"]}, {"layout": "dependent-head"}, "contradicts"),
        ({"a": MATRICES["s0"]}, {"layout": "root-diagonal"}, "contradicts"),
        ({"a": MATRICES["s0"].T[1:]}, {"layout": "head-dependent"}, "contradicts"),
        ({"a": MATRICES["s2"]}, {"values": "probability"}, "contradicts values"),
        ({"scores": np.zeros((2, 4, 4))}, {}, "no lengths"),
        ({"scores": np.zeros((2, 4, 4)), "lengths": [4, 2]}, {}, "do not count the root"),
        ({"scores": np.zeros((2, 4, 4)), "lengths": [2.5, 2]}, {}, r"lengths\[0\]"),
        ({"scores": np.zeros((2, 4, 4)), "lengths": [2]}, {}, "2 sentences"),
        (padded([MATRICES["s2"], MATRICES["s5"]], [7, 6]), {"layout": "head-dependent"}, "like padding"),
        ({"a": np.array([{}], object)}, {}, "pickled"),
        ({}, {}, "no sentences"),
    ],
)
def test_a_doubtful_file_is_refused(tmp_path, arrays, settings, message):
    np.savez(tmp_path / "x.npz", **arrays)
    with pytest.raises(ValueError, match=f"x.npz.*{message}"):
        read(tmp_path / "x.npz", **settings)


def test_a_bad_matrix_fails_alone(tmp_path):
    infinite = MATRICES["s0"].copy()
    infinite[1, 2] = np.inf
    bad = {
        "not square": np.full((3, 4), -1.0),
        "+inf": infinite,
        "1,001 words": np.zeros((1002, 1002), np.int8),
        "no words": np.zeros((1, 1)),
        "integers or floats": np.zeros((3, 3), complex),
        "shape is (5,)": np.zeros(5),
    }
    np.savez(tmp_path / "x.npz", good=MATRICES["s0"], **bad)
    good, *others = read(tmp_path / "x.npz")
    assert good.error is None
    assert all(sentence.sentence_id in sentence.error for sentence in others)


def test_huge_claims_allocate_nothing(tmp_path):
    with open(tmp_path / "x.npy", "wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive:
        archive.write(tmp_path / "x.npy", "a.npy")
    for name in ("x.npy", "x.npz"):
        with pytest.raises(ValueError, match="claims shape"):
            read(tmp_path / name)
    (tmp_path / "x.csv").write_text("sentence_id,head,dependent,score\na,0,1000000000,1\nb,0,1,1\n")
    huge, small = read(tmp_path / "x.csv")
    assert "1,000,000,000 words" in huge.error
    assert small.error is None


def test_an_array_that_ends_early_is_refused_with_a_cause(tmp_path):
    np.savez(tmp_path / "x.npz", a=np.zeros((30, 30)))
    content = bytearray((tmp_path / "x.npz").read_bytes())
    del content[300:3300]
    content[-6:-2] = content.rindex(b"PK\1\2").to_bytes(4, "little")  # Where the zip's directory now starts.
    (tmp_path / "x.npz").write_bytes(content)
    with pytest.raises(ValueError, match=r"x\.npz: array 'a' cannot be read: \w"):
        read(tmp_path / "x.npz")


@pytest.mark.parametrize("name", ["x.pt", "x.pkl", "disguised.npy"])
def test_a_pickle_is_refused_with_the_way_to_export(tmp_path, name):
    (tmp_path / name).write_bytes(pickle.dumps(MATRICES))
    with pytest.raises(ValueError, match=r"never loaded(.|\n)*np\.savez"):
        read(tmp_path / name)


@pytest.mark.parametrize("form", ["npz", "jsonl", "csv"])
def test_integers_beyond_a_float_stay_apart(tmp_path, form):
    matrix = np.array([[0, 2**60, 2**60], [0, 0, 2**60 + 1], [0, 2**60 + 1, 0]])
    path = tmp_path / "x.csv" if form == "csv" else write(tmp_path, form, {"a": matrix}, [2])
    if form == "csv":
        np.savetxt(path, matrix, "%d", ",")
    assert localopt.count_optima(read(path, layout="head-dependent")[0].arcs).exact == 2


@pytest.mark.parametrize(
    ("kind", "cells"),
    [("BF16", [0xFF80, 0x3FC0, 0xC000]), ("F8_E5M2", [0xFC, 0x3E, 0xC0]), ("F8_E4M3", [0x7F, 0x3C, 0xC0])],
)
def test_float_types_that_numpy_lacks(tmp_path, kind, cells):
    data = np.array(cells, "<u2" if kind == "BF16" else "u1")[[0, 1, 2, 0, 0, 1, 0, 2, 0]].tobytes()
    header = json.dumps({"a": {"dtype": kind, "shape": [3, 3], "data_offsets": [0, len(data)]}}).encode()
    (tmp_path / "x.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + data)
    none = -np.inf
    assert_reads_as(
        read(tmp_path / "x.safetensors"), {"a": [[none, 1.5, -2], [none, none, 1.5], [none, -2, none]]}
    )


SAVINGS = {
    "bom-crlf": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-no-bom": lambda text: text.encode("utf-16-be"),
    "blank-lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "decimal-commas": lambda text: text.replace(",", ";").replace(".", ",").encode(),
    "header-case": lambda text: text.replace("head,dependent", '"Head", DEPENDENT').encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_tables_as_people_save_them(tmp_path, saving):
    matrices = {"cümle 一": MATRICES["s0"], "007": MATRICES["s2"], "NA": MATRICES["s1"]}
    path = tmp_path / "my scores [1].csv"
    path.write_bytes(SAVINGS[saving](long_table(matrices).to_csv(index=False)))
    assert [sentence.sentence_id for sentence in read(path)] == list(matrices)
    assert_reads_as(read(path), matrices)
    path.write_bytes(SAVINGS[saving](pd.DataFrame(MATRICES["s2"]).to_csv()))
    assert_reads_as(read(path), {"0": MATRICES["s2"]})


@pytest.mark.parametrize("text", ["nan,1,2,\nnan,nan,3,\nnan,4,nan,\n", ",1,2\n,,\n,,3\n,4,\n,,\n"])
def test_a_matrix_with_spare_separators(tmp_path, text):
    (tmp_path / "x.csv").write_text(text)
    none = -np.inf
    assert_reads_as(read(tmp_path / "x.csv"), {"0": [[none, 1, 2], [none, none, 3], [none, 4, none]]})


def test_a_shuffled_long_table_keeps_the_order_of_first_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_ROWS", 16)
    table = long_table(MATRICES).sample(frac=1, random_state=0)
    table.to_csv(tmp_path / "x.csv", index=False)
    assert_reads_as(read(tmp_path / "x.csv"), {key: MATRICES[key] for key in table.sentence_id.unique()})


@pytest.mark.parametrize(("row", "cause"), [("z,0,1,high", "'high' is not"), ("z,0,1", "3 cells")])
def test_a_fault_is_placed_in_a_table_of_many_batches(tmp_path, monkeypatch, row, cause):
    monkeypatch.setattr(delimited, "BATCH_ROWS", 4)
    text = "A title\n" + long_table(MATRICES).to_csv(index=False).replace("\ns1,", "\n \n\ns1,")
    (tmp_path / "x.csv").write_text(f"{text}{row}\n")
    with pytest.raises(ValueError, match=f"line {text.count(chr(10)) + 1}: {cause}"):
        read(tmp_path / "x.csv")


def test_a_cell_may_hold_line_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_ROWS", 4)
    long_table(MATRICES).assign(text='two\n"lines"').to_csv(tmp_path / "x.csv", index=False)
    assert_reads_as(read(tmp_path / "x.csv"), MATRICES)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.csv", "sentence_id,head,dependent,score\na,0,1,1\na,0,1,2\n", "line 3.*already has a row"),
        ("x.csv", "sentence_id,head,dependent,score\na,0,1,high\n", "line 2: 'high' is not a number"),
        ("x.csv", "sentence_id,head,dependent,score\na,-1,1,1\n", "line 2: the head is -1"),
        ("x.csv", "sentence_id,head,dependent,score\na,0,1,1,5\n", "line 2: 5 cells"),
        ("x.csv", "sentence_id,head,dep,score\n", "'dependent' is missing"),
        ("x.csv", "-inf;1.234,5\n-inf;-inf\n", "line 1"),
        ("x.csv", "-inf;1.234\n2,5;-inf\n", "points and commas"),
        ("x.tsv", "-inf\t1,234\t5\n-inf\t-inf\t2\n-inf\t999\t-inf\n", "line 1: the mark in '1,234'"),
        ("x.csv", "0,-inf,1,2\n1,-inf,-inf,3\n2,-inf,4,-inf\n", "like labels"),
        ("x.csv", "5,1,2,\n3,4,3,\n1,4,9,\n", "end with a separator"),
        ("x.jsonl", '{"scores": [[0, 1], [0, 0]]}\n{"scores": [[0,', "line 2: not valid JSON"),
        ("x.jsonl", '{"matrix": []}', "line 1: no field `scores`"),
        ("x.jsonl", '{"id": "caf\xe9"}', "line 1: not valid UTF-8"),
        ("x.xlsx", "", "must end in"),
    ],
)
def test_a_text_fault_names_its_place_and_cause(tmp_path, name, text, message):
    (tmp_path / name).write_bytes(text.encode("latin-1"))
    with pytest.raises(ValueError, match=f"{name}.*{message}"):
        read(tmp_path / name)


def test_a_glob_and_a_folder(tmp_path):
    folder = write(tmp_path, "npy", MATRICES, [])
    (folder / "notes.md").write_text("not scores")
    assert [sentence.sentence_id for sentence in read(folder / "s1*.npy")] == ["s1", "s10"]
    assert "notes.md" in warnings_of(folder)
    with pytest.raises(ValueError, match="no file matches"):
        read(folder / "*.npz")


def test_warnings(tmp_path):
    def warnings(change, **settings):
        np.save(tmp_path / "x.npy", change(random_scores(8, 0)))
        return warnings_of(tmp_path / "x.npy", **settings)

    def with_arcs(value):
        return lambda m: np.where(np.isin(m, m[1, 2:5]), value, m)

    def softmax(m):
        return np.exp(m) / np.exp(m).sum(axis=0).clip(1e-9)

    assert warnings(lambda m: np.where(np.isfinite(m), m, np.nan)) == ""
    assert warnings(with_arcs(np.nan), nan="forbidden") == ""
    assert warnings(with_arcs(-1e5)) == ""
    assert warnings(with_arcs(-1e5), forbidden_below=-1e4) == ""
    assert "clipped" in warnings(lambda m: np.where(m > -np.inf, m.clip(0.5), m))
    assert "underflow" in warnings(lambda m: softmax(with_arcs(-1e3)(m)), values="probability")
    assert warnings(softmax, layout="head-dependent") == ""


def test_a_file_that_changes_under_a_run_is_noticed(tmp_path):
    np.savez(tmp_path / "x.npz", **MATRICES)
    trial = open_scores(tmp_path / "x.npz")
    np.savez(tmp_path / "x.npz", a=MATRICES["s0"])
    with pytest.raises(ValueError, match="changed during the run"):
        check(trial)


def test_a_file_that_changes_after_its_check_keeps_the_scores_of_its_digest(tmp_path):
    np.savez(tmp_path / "x.npz", **MATRICES)
    expected, trial = read(tmp_path / "x.npz"), check(open_scores(tmp_path / "x.npz"))
    np.savez(tmp_path / "x.npz", a=MATRICES["s0"] + 1)
    assert np.array_equal(trial.sentence(0).arcs, expected[0].arcs)
