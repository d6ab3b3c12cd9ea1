"""The hardest sentences: one order for the report, `show --hardest` and `count`."""

import json
import re
import shutil

import numpy as np
import pytest

import localopt
from localopt.report.hardest import hardest_entries, hardest_note
from localopt.report.results import Results
from localopt.store.tables import Tables
from tests.helpers import cli, noise, write_scores

LENGTHS = [4, 5, 6, 7, 8, 9] * 3
SCORES = {"kind": "scores", "path": "x.npz"}
SEARCH = {"restarts": 40}


def by_hardness(sentences):
    """The ids in the order that the docs give, worked out in plain Python."""
    rows = sentences.to_dict("records")
    rows.sort(key=lambda row: (row["climb_success_rate"], -row.get("optima", 0), -row["optima_found"]))
    return [row["sentence_id"] for row in rows]


def entries_of(run):
    return hardest_entries(Results(Tables.open(run.folder)))


@pytest.mark.parametrize("counts", [True, False])
def test_with_search_the_hardest_is_where_climbs_fail_most(tmp_path, run_here, unrendered, counts):
    write_scores(tmp_path / "x.npz", LENGTHS)
    run = run_here(datasets={"p": SCORES}, search=SEARCH, count={"enabled": counts}, with_report=True)
    expected, entries = by_hardness(run.sentences), entries_of(run)
    assert [entry["id"] for entry in entries] == expected[:3]
    assert all(entry["drawing"] and bool(entry["shares"]) == counts for entry in entries)
    assert f"finds the best: {run.sentences.climb_success_rate.min():.1%}" in entries[0]["headline"]
    assert "climbs fail most" in hardest_note(Results(Tables.open(run.folder)))
    assert re.match(rf"Sentence {expected[0]}\s", cli("show", run.folder, "--hardest").stdout)


def test_a_score_file_has_the_order_of_a_run(tmp_path, run_here):
    write_scores(file := tmp_path / "x.npz", LENGTHS)
    sentences = run_here(datasets={"p": SCORES}, search=SEARCH).sentences
    expected = by_hardness(sentences)
    assert expected[:10] != sentences.nlargest(10, "optima").sentence_id.tolist()
    assert re.findall(r"(?m)^\s*(s\d+) ", cli("count", file, "--restarts", 40).stdout) == expected[:10]
    assert re.match(rf"Sentence {expected[0]}\s", cli("show", file, "--hardest", "--restarts", 40).stdout)


def test_counts_break_ties_and_decide_alone_with_no_search(tmp_path, run_here):
    write_scores(tmp_path / "x.npz", LENGTHS)
    once = run_here(datasets={"p": SCORES}, search={"restarts": 1})
    assert (once.sentences.climb_success_rate == 0).sum() > 3
    assert [entry["id"] for entry in entries_of(once)] == by_hardness(once.sentences)[:3]
    plain = run_here("plain", datasets={"p": SCORES})
    most = plain.sentences.nlargest(3, "optima").sentence_id.tolist()
    assert [entry["id"] for entry in entries_of(plain)] == most


@pytest.mark.parametrize("counts", [True, False])
def test_a_single_optimum_is_never_listed(run_here, counts):
    run = run_here(datasets={"n": noise(signal=50.0)}, search=SEARCH, count={"enabled": counts})
    assert (run.sentences.optima_found == 1).all()
    assert entries_of(run) == []
    assert not re.search(r"\b1 optima", " ".join(cli("show", run.folder, "--hardest").stdout.split()))


def test_a_long_sentence_where_climbs_fail_beats_short_ones_that_search_solves(tmp_path, run_here):
    long = write_scores(tmp_path / "x.npz", [25])["s0"]
    tied = np.array([[-np.inf, 0, 0], [-np.inf, -np.inf, 1], [-np.inf, 1, -np.inf]])
    np.savez(tmp_path / "x.npz", tied=tied, long=long)
    run = run_here(datasets={"p": SCORES}, search=SEARCH)
    assert (run.sentences.optima[0], run.sentences.climb_success_rate[0]) == (2, 1)
    assert [entry["id"] for entry in entries_of(run)] == ["long"]


def test_drawings_of_other_sentences_are_replaced_or_left_unused(tmp_path, run_here, unrendered):
    write_scores(tmp_path / "x.npz", LENGTHS)
    run = run_here(datasets={"p": SCORES}, search=SEARCH)
    expected, stored = by_hardness(run.sentences), run.folder / "hardest.json"
    easiest = localopt.best_tree(run.scores(expected[-1]))[1:].tolist()
    drawing = {"trial": "p", "position": int(expected[-1][1:]), "forms": [], "best": easiest, "shares": []}
    stored.write_text(json.dumps([drawing]))
    shutil.move(tmp_path / "x.npz", tmp_path / "away.npz")
    assert "listed, but not drawn" in cli("report", run.folder).stderr
    assert [(entry["id"], entry["drawing"]) for entry in entries_of(run)] == [(i, "") for i in expected[:3]]
    shutil.move(tmp_path / "away.npz", tmp_path / "x.npz")
    assert cli("report", run.folder).exit_code == 0
    assert [entry["id"] for entry in entries_of(run) if entry["drawing"]] == expected[:3]


def test_a_new_report_removes_the_exports_that_it_no_longer_makes(tmp_path, run_here, unrendered):
    write_scores(tmp_path / "x.npz")
    exports = run_here(datasets={"p": SCORES}).folder / "exports"
    exports.mkdir(exist_ok=True)
    for name in ("sentence_7.svg", "my_figure.svg"):
        (exports / name).write_text("<svg/>")
    assert cli("report", exports.parent).exit_code == 0
    drawings = {path.stem for path in exports.glob("*.svg")}
    assert drawings == {"sentence_1", "sentence_2", "sentence_3", "my_figure"}
