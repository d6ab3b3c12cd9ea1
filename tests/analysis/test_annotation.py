"""Accuracies are only compared where both sides were judged against the same annotation."""

import gzip

import numpy as np
import pandas as pd
import pytest

import localopt
from tests.helpers import cli, noise, write_scores

LENGTHS = [3, 4, 5, 6] * 3
NAMES = ["root", "nsubj", "obj"]


def treebank(last_head=None, last_relation="obj", lemma="_", comment="", extra=()):
    """Chains of words. Only the last word of the first sentence takes the given head and relation."""
    blocks = []
    for index, n_words in enumerate([*LENGTHS, *extra]):
        arcs = [(word, "obj" if word else "root") for word in range(n_words)]
        if index == 0:
            arcs[-1] = (last_head or n_words - 1, last_relation)
        rows = (f"{n}\tw{n}\t{lemma}\tX\t_\t_\t{h}\t{r}\t_\t_\n" for n, (h, r) in enumerate(arcs, 1))
        blocks.append(f"{comment}# sent_id = s{index}\n{''.join(rows)}\n")
    return "".join(blocks)


@pytest.fixture
def parser(tmp_path):
    """Gives the dataset of one parser's scores and relations, with some gold file."""
    matrices = write_scores(tmp_path / "x.npz", LENGTHS)
    relations = {name: np.full(matrix.shape, 2) for name, matrix in matrices.items()}
    for numbers in relations.values():
        numbers[0] = 0
    np.savez(tmp_path / "r.npz", **relations)
    (tmp_path / "names.txt").write_text("\n".join(NAMES))

    def dataset(name, text):
        (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
        files = {"path": "x.npz", "gold": name, "relations": "r.npz", "relation_names": "names.txt"}
        return {"kind": "scores", **files}

    return dataset


def given(row):
    return [name for name in ("uas", "las") if not np.isnan(row[f"{name}_difference"])]


@pytest.mark.parametrize(
    ("other", "differs", "compared"),
    [
        (treebank(last_head=1), "trees", []),
        (treebank(last_relation="nsubj"), "relations", ["uas"]),
        (treebank(last_relation="obj:sub"), "", ["uas", "las"]),
        (treebank(lemma="l", comment="# note\n", extra=[7]).replace("\n", "\r\n"), "", ["uas", "las"]),
    ],
    ids=["head", "relation", "subtype", "all else"],
)
def test_only_what_is_judged_counts_as_another_annotation(run_here, parser, other, differs, compared):
    a, b = parser("a.conllu", treebank()), parser("b.conllu.gz", other)
    one = localopt.compare(run_here(datasets={"a": a, "b": b})).iloc[0]
    two = localopt.compare(run_here("a", datasets={"p": a}), run_here("b", datasets={"p": b})).iloc[0]
    for row in (one, two):
        assert (row.gold_differs, given(row), row.log2_ratio) == (differs, compared, 0)
        assert (f"different gold {differs}" in row.no_interval) == bool(differs)


def test_the_terminal_the_page_and_the_exports_say_why(tmp_path, run_here, parser, unrendered):
    datasets = {"a": parser("a.conllu", treebank()), "b": parser("b.conllu", treebank(last_relation="nsubj"))}
    printed = cli("compare", run_here(datasets=datasets).folder, "--out", tmp_path / "c").stdout
    files = ["comparison.html", "exports/pairs.md", "exports/pairs.tex", "exports/pairs.csv"]
    for text in (" ".join(printed.split()), *((tmp_path / "c" / name).read_text() for name in files)):
        assert "different gold relations" in text.replace("\\\\", " ")  # LaTeX's notes are broken into lines.
        assert "LAS, points" not in text


def test_a_score_file_is_checked_against_a_run(tmp_path, run_here, parser):
    run = run_here(datasets={"p": parser("a.conllu", treebank())})
    parser("b.conllu", treebank(last_head=1))
    for gold, differs in (("a.conllu", False), ("b.conllu", True)):
        printed = cli("compare", run.folder, tmp_path / "x.npz", "--gold", tmp_path / gold).stdout
        assert ("different gold trees" in " ".join(printed.split())) == differs


def test_hidden_gold_trees_differ_with_the_seed_alone(run_here):
    run = run_here(datasets={"n": noise()}, sweep={"grid": {"datasets.n.signal": [0.0, 2.0], "seed": [0, 1]}})
    (pooled,) = localopt.compare(run, pool=True).itertuples()
    assert (pooled.gold_differs, pooled.uas_difference > 0) == ("", True)
    (seeds,) = localopt.compare(run, trials=["n, signal 0.0, seed 0", "n, signal 0.0, seed 1"]).itertuples()
    assert (seeds.gold_differs, np.isnan(seeds.uas_difference)) == ("trees", True)


def test_runs_with_no_checksums_are_compared_by_their_gold_files(run_here, parser):
    texts = {"a": treebank(), "copy": treebank(), "other": treebank(last_relation="nsubj")}
    a, copy, other = (
        run_here(name, datasets={"p": parser(f"{name}.conllu", text)}).folder for name, text in texts.items()
    )
    stored = pd.read_parquet(a / "sentences.parquet")
    stored.drop(columns=stored.filter(like="checksum").columns).to_parquet(a / "sentences.parquet")
    same, unknown = (localopt.compare(a, b).iloc[0] for b in (copy, other))
    assert (same.gold_differs, given(same)) == ("", ["uas", "las"])
    assert (unknown.gold_differs, given(unknown)) == ("unknown", [])
