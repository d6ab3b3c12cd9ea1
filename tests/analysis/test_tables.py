import json

import duckdb
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest

from localopt.analysis import aggregation
from localopt.measures.registry import COUNTING
from localopt.trees.first_order.problem import FirstOrderProblem
from tests.helpers import assert_same_tables, noise
from tests.oracle import random_scores


def test_every_reader_gets_every_digit_and_every_swept_column(run_here):
    datasets = {"tight": {"kind": "tight", "lengths": [1, 64, 65, 300]}, "n": noise()}
    grid = {"datasets.n.sentences": [2, 3], "datasets.n.lengths": [[2, 3]], "count.single_root": [False]}
    run = run_here(datasets=datasets, sweep={"grid": grid})
    for name in ("sentences", "branches", "summary", "tasks"):
        path = run.folder / f"{name}.parquet"
        assert (
            pd.read_parquet(path).shape
            == polars.read_parquet(path).shape
            == duckdb.read_parquet(str(path)).shape
        )
    path, expected = run.folder / "sentences.parquet", [str(2**power) for power in (0, 63, 64, 299)]
    assert pd.read_parquet(path).optima_exact[:4].tolist() == expected
    assert polars.read_parquet(path)["optima_exact"][:4].to_list() == expected
    assert [row[0] for row in duckdb.sql(f"SELECT optima_exact FROM '{path}' LIMIT 4").fetchall()] == expected
    assert run.sentences.fraction_of_bound[:4].eq(1).all()
    assert run.sentences.log2_bound[3] == 299
    assert run.summary.sentences.tolist() == [4, 4, 6]
    assert run.summary.sentences_setting[1:].tolist() == [
        2,
        3,
    ]
    assert run.summary.lengths[1] == "[2, 3]"
    assert run.summary.growth_per_word[0] == pytest.approx(2)


def test_tables_do_not_depend_on_how_stored_rows_are_chunked(tmp_path, run_here, monkeypatch):
    ids = ["a", "b", "a", "a#2", "bad", "b", "c", "a"]
    scores = [[[0]] if key == "bad" else random_scores(5, n, -2).tolist() for n, key in enumerate(ids)]
    lines = (json.dumps({"id": key, "scores": matrix}) for key, matrix in zip(ids, scores, strict=True))
    (tmp_path / "x.jsonl").write_text("\n".join(lines))
    datasets = {"x": {"kind": "scores", "path": "x.jsonl"}, "n": noise(20)}
    whole = run_here("whole", datasets=datasets)
    assert whole.sentences.sentence_id[:8].tolist() == ["a", "b", "a#3", "a#2", "bad", "b#2", "c", "a#4"]
    monkeypatch.setattr("localopt.store.rows._GROUP_ROWS", 5)
    monkeypatch.setattr(aggregation, "SLAB_SENTENCES", 7)
    chunked = run_here("chunked", datasets=datasets)
    assert_same_tables(whole.folder, chunked.folder)
    assert chunked.tasks.task.is_unique
    assert chunked.tasks.n_sentences.sum() == 47


def test_the_summary_follows_from_the_sentences(run_here):
    run = run_here(datasets={"n": noise(20, [4, 15, 16], signal=1.5)}, search={"restarts": 2})
    summary, sentences = run.summary.iloc[0], run.sentences
    ordered = sorted(sentences.optima)
    assert [summary[f"optima_{p}"] for p in ("p50", "p70", "p90", "p99", "max")] == [
        ordered[place] for place in (29, 41, 53, 59, 59)
    ]
    assert summary.mean_words == pytest.approx(35 / 3)
    assert summary.uas == pytest.approx((sentences.uas * sentences.n_words).sum() / sentences.n_words.sum())
    assert summary.found_global_up_to_15 == sentences.found_global[:40].mean()
    assert summary.found_global_over_15 == sentences.found_global[40:].mean() < 1


def test_a_percentile_that_an_estimate_could_move_is_marked_and_a_violation_is_seen():
    counts = [
        {"optima": 10},
        {"optima": 100},
        {"optima": 105, "optima_low": 95, "optima_high": 115, "optima_ceiling": 231},
        {"optima": 2.0**69, "optima_exact": str(2**69 + 1)},
    ]
    n_words = np.array([5.0, 10, 10, 70])
    columns = COUNTING.finish(
        pa.Table.from_pylist(counts, pa.schema(COUNTING.stored)), n_words, FirstOrderProblem
    )
    row = COUNTING.summarise({name: columns[name] for name in COUNTING.summarised} | {"n_words": n_words})
    assert [row[f"optima_{name}_estimated"] for name in ("p50", "p70", "max")] == [True, True, False]
    assert (row["optima_p50"], row["bound_violations"]) == (100, 1)
