"""Second-order parts from files, batches, noise and the built-in scorer, and the tables that they give."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import save_file

import localopt
from tests import second_order_oracle as brute
from tests.helpers import assert_same_tables, cli, conllu, new_tasks, noise

FEW = str(Path(__file__).parents[1] / "fixtures/format-1/few.conllu")
SCORES = {f"s{place}": brute.random_scores(n_words, place) for place, n_words in enumerate([4, 1, 3, 4])}
COUNTS = [len(brute.optima(scores)) for scores in SCORES.values()]
COLUMNS = {"siblings": ["head", "left", "right"], "grandparents": ["grandparent", "head", "dependent"]}
ARCS, *CUBES = ({name: scores[kind] for name, scores in SCORES.items()} for kind in range(3))
PARTS = dict(zip(COLUMNS, CUBES, strict=True))


def padded(arrays):
    return np.array([np.pad(own, (0, 6 - len(own)), constant_values=np.nan) for own in arrays.values()])


def as_table(kind, cubes):
    """The rows are shuffled, and a sentence of one word has none."""
    rows = [
        (name, *entry, cube[entry])
        for name, cube in cubes.items()
        for entry in np.ndindex(cube.shape)
        if len(cube) > 2
    ]
    return pd.DataFrame(rows, columns=["sentence_id", *COLUMNS[kind], "score"]).sample(frac=1, random_state=0)


def write_parts(folder, form, kind, cubes):
    path = folder / f"{kind}.{form.partition('-')[0]}"
    backwards, lengths = dict(reversed(cubes.items())), [len(cube) - 1 for cube in cubes.values()]
    if form == "npz":
        np.savez_compressed(path, **backwards)
    elif form == "npz-batch":
        np.savez(path, scores=padded(backwards), lengths=lengths[::-1], ids=list(backwards))
    elif form == "npz-batch-alone":
        np.savez(path, **{kind: padded(cubes)})
    elif form == "safetensors":
        save_file(cubes, path)
    elif form == "safetensors-batch":
        save_file({"scores": padded(backwards)}, path, {"ids": json.dumps(list(backwards))})
    elif form == "folder":
        path.mkdir()
        for name, cube in cubes.items():
            np.save(path / name, cube)
    else:
        getattr(as_table(kind, cubes), f"to_{form}")(path, index=False)
    return path.name


def dataset(folder, form="npz", **settings):
    np.savez(folder / "arcs.npz", **ARCS)
    paths = {kind: write_parts(folder, form, kind, cubes) for kind, cubes in PARTS.items()}
    return {"kind": "scores", "path": "arcs.npz", **paths, **settings}


@pytest.mark.parametrize(
    "form",
    ["npz", "npz-batch", "npz-batch-alone", "safetensors", "safetensors-batch", "folder", "csv", "parquet"],
)
def test_every_form_gives_the_counts_of_brute_force(tmp_path, run_here, form):
    if form == "npz-batch-alone":  # It has no ids, and nothing that shows its sentences' lengths.
        with pytest.raises(localopt.InputError, match="cannot show whether they are in the same order"):
            run_here("unsure", datasets={"p": dataset(tmp_path, form)})
    run = run_here(datasets={"p": dataset(tmp_path, form, match="position" if "alone" in form else "auto")})
    assert run.sentences.optima.tolist() == COUNTS
    assert set(run.sentences.order) == {2}
    assert not run.manifest["trials"][0]["warnings"]
    assert run.sentences.best_is_certain.all()
    assert run.branches.query("sentence_id == 's0'").entry_word.tolist() == [0, 2, 3, 4]
    assert localopt.count_optima(run.scores("s3")).exact == COUNTS[3]


def test_one_file_can_hold_a_whole_batch(tmp_path, run_here):
    parts = {kind: padded(cubes) for kind, cubes in PARTS.items()}
    np.savez(tmp_path / "x.npz", scores=padded(ARCS), lengths=[4, 1, 3, 4], **parts)
    run = run_here(datasets={"p": {"kind": "scores", "path": "x.npz"} | dict.fromkeys(parts, "x.npz")})
    assert run.sentences.optima.tolist() == COUNTS
    assert not run.manifest["trials"][0]["warnings"]
    for arcs, lengths, own in (
        (padded(ARCS), [4, 1, 3, 4], parts),
        (list(ARCS.values()), None, {kind: list(cubes.values()) for kind, cubes in PARTS.items()}),
    ):
        assert localopt.count_batch(arcs, lengths, layout="head-dependent", **own).optima.tolist() == COUNTS


@pytest.mark.parametrize(
    ("form", "change", "message"),
    [
        ("npz", lambda cubes: cubes | {"s2": cubes["s0"]}, r"siblings.npz, sentence 's2'.*shape \(5, 5, 5\)"),
        (
            "npz",
            lambda cubes: cubes | {"s9": cubes["s0"]},
            "siblings.npz: it has the id 's9', which arcs.npz lacks",
        ),
        ("npz", lambda cubes: {"s0": cubes["s0"]}, "siblings.npz: .* lacks the id 's1'"),
        ("npz", lambda cubes: ARCS, r"have the shape \(5, 5\)"),
        ("npz-batch-alone", lambda cubes: {"s0": cubes["s0"]}, "it has 1 sentence, and arcs.npz has 4"),
        ("csv", lambda cubes: cubes | {"s9": cubes["s0"]}, "it has the id 's9'"),
        (
            "csv",
            lambda cubes: cubes | {"s2": cubes["s0"]},
            "a row for word 4, but the arcs are those of 3 words",
        ),
    ],
)
def test_parts_of_other_sentences_are_refused(tmp_path, run_here, form, change, message):
    settings = dataset(tmp_path) | {
        "siblings": write_parts(tmp_path, form, "siblings", change(PARTS["siblings"]))
    }
    with pytest.raises(localopt.InputError, match=message):
        run_here(datasets={"p": settings})


def test_a_tables_repeated_row_is_refused_as_is_a_missing_sentence(tmp_path, run_here):
    settings, table = dataset(tmp_path, "csv"), as_table("siblings", PARTS["siblings"])
    pd.concat([table, table.head(1)]).to_csv(tmp_path / "siblings.csv", index=False)
    with pytest.raises(
        localopt.InputError, match=rf"siblings.csv, line {len(table) + 2}: .* already has a row"
    ):
        run_here(datasets={"p": settings})
    table[table.sentence_id != "s2"].to_csv(tmp_path / "siblings.csv", index=False)
    with pytest.raises(localopt.InputError, match="no row for sentence 's2'"):
        run_here(datasets={"p": settings})
    with pytest.raises(localopt.InputError, match="the column 'left' is missing"):
        run_here(datasets={"p": settings | {"siblings": "grandparents.csv"}})


def test_a_table_whose_siblings_are_swapped_is_refused(tmp_path, run_here):
    settings, table = dataset(tmp_path, "csv"), as_table("siblings", PARTS["siblings"])
    swapped = table.query("left < right").rename(columns={"left": "right", "right": "left"})
    swapped.to_csv(tmp_path / "siblings.csv", index=False)
    with pytest.raises(localopt.InputError, match=r"siblings.csv, line \d+: the left is after the right"):
        run_here(datasets={"p": settings})


def test_nan_fails_its_sentence_alone(tmp_path, run_here):
    settings, cubes = dataset(tmp_path), {name: cube.copy() for name, cube in PARTS["grandparents"].items()}
    cubes["s2"][0, 1, 2] = np.nan
    write_parts(tmp_path, "npz", "grandparents", cubes)
    sentences = run_here(datasets={"p": settings}).sentences
    assert sentences.status.tolist() == ["exact", "exact", "failed", "exact"]
    assert "grandparent 0 has the score NaN" in sentences.error[2]


@pytest.mark.parametrize("kind", ["scores", "random", "treebank"])
def test_a_weight_of_0_gives_exactly_the_first_order_rows(tmp_path, run_here, kind):
    treebank = {"kind": "treebank", "train": FEW, "path": FEW, "allow_test_in_train": True, "epochs": 1}
    second, first = {
        "scores": (dataset(tmp_path), {"kind": "scores", "path": "arcs.npz"}),
        "random": (noise(), noise()),
        "treebank": (treebank | {"order": 2}, treebank),
    }[kind]
    settings = {"search": {"restarts": 3}, "count": {"max_states": 300}}
    plain = run_here("plain", datasets={"d": first}, **settings)
    sweep = {"grid": {"datasets.d.second_order_weight": [0.0, 0.5, 1.0]}}
    run = run_here(datasets={"d": second}, sweep=sweep, **settings)
    unweighted = run.sentences.query("second_order_weight == 0").drop(
        columns=["trial", "second_order_weight"]
    )
    pd.testing.assert_frame_equal(unweighted, plain.sentences.drop(columns="trial"), check_dtype=False)
    assert run.summary.order.tolist() == [1, 2, 2]
    assert not run.summary.failed.any()
    half, whole = (run.scores(plain.sentences.sentence_id[0], trial) for trial in run.summary.trial[1:])
    assert whole.grandparents.any()
    assert np.array_equal(2 * half.grandparents, whole.grandparents)


@pytest.mark.usefixtures("unrendered")
def test_a_lower_bound_is_never_shown_as_a_count(run_here):
    datasets = {"first": noise(4, [3, 14]), "second": noise(4, [3, 14], second_order_weight=1.0)}
    settings = {
        "count": {"max_states": 200},
        "search": {"restarts": 5, "max_rounds": 1},
        "landscape": {"samples": 5},
    }
    run = run_here(datasets=datasets, with_report=True, **settings)
    long, summary = run.sentences.query("order == 2 and n_words == 14"), run.summary.iloc[1]
    assert set(long.status) == {"at_least"}
    assert long.optima.equals(long.optima_low)
    assert long.optima_exact.isna().all()
    assert np.isinf(long.optima_high).all()
    assert not long.best_is_certain.any()
    assert long.found_global.isna().all()
    assert long.second_best_gap.isna().all()
    assert set(long.sampling) == {"found"}
    assert (summary.exact, summary.estimated, summary.at_least, summary.bound_violations) == (4, 0, 4, 0)
    assert np.isnan(summary.found_global_up_to_15)
    assert summary.optima_max_at_least
    assert summary.above_bound == (run.sentences.fraction_of_bound > 1).sum()
    assert f"≥{long.optima.max():,.0f}" in (run.folder / "exports/summary.md").read_text()
    assert f"≥{long.optima.max():,.0f} optima" in (run.folder / "report.html").read_text()
    (pair,) = localopt.compare(run).itertuples()
    assert pair.lower_bounds == 4
    assert pair.fewer <= 4
    shown = " ".join(cli("show", run.folder, "5", "--trial", "second").stdout.split())
    assert "14 words: at least" in shown
    assert "another may score higher" in shown
    assert json.loads(run.landscape("5", "second").to_json())["count"]["optima_high"] is None


def test_a_larger_budget_counts_only_the_lower_bounds_again(run_here):
    datasets = {"n": noise(3, [3, 7], second_order_weight=0.5)}
    small = run_here(datasets=datasets, count={"max_states": 20})
    large = run_here(datasets=datasets)
    assert small.sentences.status.tolist() == ["exact"] * 3 + ["at_least"] * 3
    assert (small.sentences.optima <= large.sentences.optima).all()
    assert new_tasks(large, small).query("kind == 'count'").n_sentences.sum() == 3
    assert_same_tables(large.folder, run_here("fresh", datasets=datasets).folder)


def test_each_head_of_the_first_word_can_be_a_task(run_here, client):
    datasets = {"n": noise(1, [6], second_order_weight=1.0)}
    run = run_here(client=client, datasets=datasets, cluster={"split": "always"})
    assert (run.tasks.n_branches == 1).sum() == len(run.branches) == 6
    assert_same_tables(run.folder, run_here("alone", datasets=datasets).folder)


def test_count_and_show_take_the_parts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dataset(tmp_path)
    Path("g.conllu").write_text(conllu(*((name, range(len(arcs) - 1)) for name, arcs in ARCS.items())))
    flags = "--siblings", "siblings.npz", "--grandparents", "grandparents.npz", "--gold", "g.conllu"
    rows = json.loads(cli("count", "arcs.npz", *flags, "--format", "json").stdout)
    assert [row["optima"] for row in rows] == COUNTS
    assert f"4 words: {COUNTS[0]} local" in cli("show", "arcs.npz", "s0", *flags).stdout
    refused = cli("count", "arcs.npz", "--sibling-layout", "dependent-head-inner")
    assert refused.exit_code == 2
    assert "needs the file of `siblings`" in refused.stderr
