import html
import json
import re
from pathlib import Path

import conllu as conllu_library
import numpy as np
import pytest

import localopt
from tests import oracle
from tests.helpers import cli, noise, write_scores

EXAMPLE = Path(__file__).parents[2] / "configs/example"
SCORES = oracle.random_scores(5, seed=3, root_bias=-5)
MARKUP = ["<script>alert(1)</script>", "&amp;", '"/><b>', "[red]", "\x1b[2J"]


def test_a_landscape_equals_brute_force():
    optima = sorted(oracle.optima(SCORES), key=lambda tree: -oracle.score(SCORES, tree))
    gold = [0, 1, 2, 3, 4]
    view = localopt.landscape(SCORES, list("abcde"), gold, top=100)
    assert list(map(tuple, view.optima.heads)) == optima
    assert view.count.exact == view.samples == len(optima)
    assert view.optima.gap.tolist() == pytest.approx(
        [oracle.score(SCORES, optima[0]) - oracle.score(SCORES, t) for t in optima]
    )
    assert view.optima.climb_share.sum() == pytest.approx(1)
    assert view.cycles
    assert not view.prefer_root
    for row, tree in zip(view.optima.itertuples(), optima, strict=True):
        assert row.changed_heads == {word: head for word, head in enumerate(tree) if head != optima[0][word]}
        assert row.uas == np.mean(np.array(tree[1:]) == gold)
    for row, heads in zip(view.words.itertuples(), np.array(optima).T[1:], strict=True):
        assert row.optimum_heads == {head: np.mean(heads == head) for head in set(heads)}
    assert "No word prefers the root" in view.to_html()
    assert "<svg" in view._repr_html_()


def test_markup_in_a_word_stays_text(tmp_path):
    view = localopt.landscape(SCORES, MARKUP)
    for page in (view.to_html(), view._repr_html_()):
        assert "<script" not in page
        assert "<b>" not in page
        assert "\x1b" not in page
        assert '"/><b>' in html.unescape(page)
    view.save(tmp_path / "x.conllu")
    assert [word["form"] for word in conllu_library.parse((tmp_path / "x.conllu").read_text())[0]] == MARKUP


@pytest.mark.usefixtures("unrendered")
def test_a_sentence_with_a_cycle_and_no_tree(tmp_path, run_here):
    scores = SCORES.copy()
    scores[0] = -np.inf
    np.savez(tmp_path / "x.npz", a=scores)
    run = run_here(
        datasets={"p": {"kind": "scores", "path": "x.npz", "layout": "head-dependent"}}, with_report=True
    )
    page = run.landscape("a").to_html()
    assert "the allowed arcs hold no tree" in page
    assert "the only optimum" not in page
    assert 'class="sentence"' not in (run.folder / "report.html").read_text()


def test_show_gives_json_and_html(tmp_path):
    np.savez(tmp_path / "x.npz", s=SCORES)
    arguments = "show", tmp_path / "x.npz", "s", "--top", 3
    optima = json.loads(cli(*arguments, "--format", "json").stdout)["optima"]
    assert len(optima) == 3
    assert optima[0]["heads"] == localopt.best_tree(SCORES).tolist()
    assert cli(*arguments, "--format", "html").stdout.count("<svg") == 1
    assert "no sentence has the id 'x'" in cli("show", tmp_path / "x.npz", "x").stderr


@pytest.mark.usefixtures("unrendered")
def test_a_run_gives_back_the_matrices_of_every_kind_of_dataset(tmp_path, run_here):
    write_scores(tmp_path / "x.npz")
    datasets = {
        "file": {"kind": "scores", "path": "x.npz"},
        "noise": noise(2),
        "tight": {"kind": "tight", "lengths": [6]},
        "treebank": {
            "kind": "treebank",
            "train": EXAMPLE / "train.conllu",
            "path": EXAMPLE / "test.conllu",
            "limit": 4,
        },
    }
    run = run_here(
        datasets=datasets, sweep={"grid": {"seed": [0, 1]}}, landscape={"samples": 20}, with_report=True
    )
    for row in run.sentences.itertuples():
        view = run.landscape(row.sentence_id, row.trial)
        words = run.words[(run.words.trial == row.trial) & (run.words.position == row.position)]
        assert view.count.value == row.optima
        assert view.words.climb_share.tolist() == words.climb_share.tolist()
    page = (run.folder / "report.html").read_text()
    named = re.findall(r"(\w+), seed \d, sentence (\S+)", page)
    assert page.count("<svg") == page.count('class="sentence"') == len(set(named)) == 3
    assert (run.folder / "exports/agreement.pdf").exists()
    assert "name one of its trials" in cli("show", run.folder, "s2").stderr
    assert "9 words: 1 local optimum" in cli("show", run.folder, "s2", "--trial", "file (seed=1)").stdout

    counted = run.scores("s0", "file (seed=0)")
    write_scores(tmp_path / "x.npz", seed=5)
    assert np.array_equal(run.scores("s0", "file (seed=0)"), counted)
    with pytest.raises(localopt.InputError, match=r"x\.npz.* changed"):
        localopt.load_run(run.folder).scores("s0", "file (seed=0)")
    (tmp_path / "x.npz").unlink()
    with pytest.raises(localopt.InputError, match=r"x\.npz.*moved"):
        localopt.load_run(run.folder).scores("s0", "file (seed=0)")
