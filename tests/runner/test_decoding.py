"""Parses as CoNLL-U, and the relations that they carry."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import localopt
from tests.helpers import cli, conllu, noise

TREEBANK = """# newdoc id = d
# sent_id = b
# text = Vámonos ya
1-2\tVámonos\t_\t_\t_\t_\t_\t_\t_\t_
1\tVamos\tir\tVERB\t_\tMood=Imp\t0\troot\t0:root\t_
2\tnos\tyo\tPRON\t_\t_\t1\tobj\t1:obj\t_
2.1\tx\t_\t_\t_\t_\t_\t_\t1:conj\t_
3\tya\tya\tADV\t_\t_\t1\tadvmod:emph\t1:advmod\tGloss=now

# sent_id = a
1\tSí\tsí\tINTJ\t_\t_\t0\troot\t_\t_

"""
NAMES = ["root", "iobj", "advmod"]
PARSED = (
    TREEBANK.replace("2.1\tx\t_\t_\t_\t_\t_\t_\t1:conj\t_\n", "")
    .replace("0:root", "_")
    .replace("obj\t1:obj", "iobj\t_")
    .replace("advmod:emph\t1:advmod", "advmod\t_")
)
DATASET = {"kind": "scores", "path": "arcs.npz", "layout": "dependent-head", "gold": "gold.conllu"}
LABELLED = DATASET | {"relations": "relations.npz", "relation_names": "names.txt"}
FILE = ["arcs.npz", "--layout", "dependent-head", "--gold", "gold.conllu"]
RELATIONS = ["--relations", "relations.npz", "--relation-names", "names.txt"]


@pytest.fixture(autouse=True)
def best(tmp_path, monkeypatch):
    """Writes a parser's export, in another order than the treebank's. Gives each arc's best relation."""
    monkeypatch.chdir(tmp_path)
    arcs, relations = np.random.default_rng(0).normal(size=(4, 4)), np.zeros((4, 4), int)
    arcs[[1, 2, 3], [0, 1, 1]] += 9
    relations[[2, 3], 1] = 1, 2
    np.savez("arcs.npz", a=np.full((2, 2), -1.0), b=arcs)
    np.savez("relations.npz", a=np.zeros((2, 2), int), b=relations)
    Path("gold.conllu").write_text(TREEBANK, encoding="utf-8")
    Path("names.txt").write_text("\r\n".join([*NAMES, "", ""]), encoding="utf-8-sig")
    return relations


def test_all_else_in_the_treebank_is_kept_and_no_relation_is_copied():
    result = cli("decode", *FILE, *RELATIONS)
    assert result.stdout == PARSED
    assert "Decoded 2 sentences. Trees that are not proved to be the best: 0." in result.stderr
    assert cli("decode", *FILE).stdout == PARSED.replace("iobj", "dep").replace("advmod", "dep")
    assert "\t1\tiobj\t" in cli("show", "arcs.npz", "b", *FILE[1:], *RELATIONS, "--format", "conllu").stdout
    assert "obj" not in cli("show", "arcs.npz", "b", *FILE[1:], "--format", "conllu").stdout


def test_heads_may_be_blank_and_words_may_be_missing():
    Path("gold.conllu").write_text(
        TREEBANK.replace("\t0\t", "\t_\t").replace("\t1\t", "\t_\t"), encoding="utf-8"
    )
    assert cli("decode", *FILE, *RELATIONS).stdout == PARSED
    assert cli("decode", *FILE[:3]).stdout.startswith(
        "# sent_id = a\n# text = _\n1\t_\t_\t_\t_\t_\t0\troot\t_\t_\n\n"
    )


@pytest.mark.parametrize("is_padded", [False, True])
def test_a_score_for_each_relation_gives_the_same(best, is_padded):
    """The padded batch is as wide as there are relations."""
    Path("names.txt").write_text("\n".join([*NAMES, "case", "det"]))
    scores = np.eye(5)[[np.zeros((5, 5), int), np.pad(best, (0, 1))]]
    if is_padded:
        np.savez("relations.npz", relations=scores, mask=np.arange(5) <= [[1], [3]], ids=["a", "b"])
    else:
        np.savez("relations.npz", a=scores[0, :2, :2], b=scores[1, :4, :4])
    assert cli("decode", *FILE, *RELATIONS).stdout == PARSED


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda best: best[:3, :3], "but the arcs are those of 3 words"),
        (lambda best: best + 1, "an arc has the relation 3, but the 3 of relation_names count from 0 to 2"),
        (lambda best: best + 0.5, "not the number of a relation"),
        (lambda best: np.eye(4)[best], "has 4 scores, but relation_names has 3 names"),
        (lambda best: np.eye(3)[best].transpose(2, 0, 1), "the last axis of (3, 4, 4)"),
        (lambda best: np.full((4, 4, 3), np.nan), "has no relation"),
        (lambda best: best - 1, "has no relation"),
    ],
)
def test_relations_that_do_not_fit_are_refused(best, change, cause):
    np.savez("relations.npz", a=np.zeros((2, 2), int), b=change(best))
    result = cli("decode", *FILE, *RELATIONS, "--out", "out.conllu")
    assert result.exit_code == 2
    assert cause in result.stderr
    assert "relations.npz" in result.stderr
    assert not Path("out.conllu").exists()


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ("root\n\nobj\nx", "line 2"),
        ("root\nobj\nobj", "named 2 times"),
        ("A\nB\nC", "none of the treebank's"),
        ("", "no names"),
    ],
)
def test_names_that_do_not_fit_are_refused(names, cause):
    Path("names.txt").write_text(names)
    assert cause in cli("decode", *FILE, *RELATIONS).stderr
    assert "give both" in cli("decode", *FILE, *RELATIONS[:2]).stderr


def test_transposed_relations_are_refused_beside_gold_trees(best):
    Path("names.txt").write_text("dep\nobj\nadvmod\nroot")
    best[1, 0] = 3
    np.savez("relations.npz", a=np.array([[0, 3], [0, 0]]), b=best.T)
    assert "not in the arcs' layout" in cli("decode", *FILE, *RELATIONS).stderr


def test_a_sentence_with_no_tree_is_named_and_nothing_is_written(run_here):
    np.savez(
        "arcs.npz",
        a=np.full((2, 2), -1.0),
        b=np.where(np.arange(4) == 0, -np.inf, np.arange(16.0).reshape(4, 4)),
    )
    for source in (FILE, [run_here(datasets={"p": DATASET}).folder]):
        result = cli("decode", *source, "--out", "out.conllu")
        assert result.exit_code == 2
        assert "sentence b: the allowed arcs hold no tree" in result.stderr
    assert not Path("out.conllu").exists()


@pytest.mark.parametrize("projective_head", ["1", "_"])
def test_the_projective_columns_of_conll_x_are_not_copied(projective_head):
    np.savez("arcs.npz", np.array([[0, 0, 0], [9, -1, 0], [0, 9, 0.5]]))
    Path("gold.conllu").write_text(
        f"1\ta\t_\tX\t_\t_\t0\tPred\t0\tPred_Co\n2\tb\t_\tX\t_\t_\t1\tObj\t{projective_head}\tObj\n"
    )
    assert (
        cli("decode", *FILE).stdout == "1\ta\t_\tX\t_\t_\t0\troot\t_\t_\n2\tb\t_\tX\t_\t_\t1\tdep\t_\t_\n\n"
    )


@pytest.mark.parametrize("word", ["\u3000", "\xa0", " ", "10\xa0"])
def test_a_word_may_be_a_space(word):
    Path("gold.conllu").write_text(TREEBANK.replace("Sí\tsí", f"{word}\t{word}"), encoding="utf-8")
    for command in (["decode", *FILE], ["show", "arcs.npz", "a", *FILE[1:], "--format", "conllu"]):
        assert f"1\t{word}\t{word}\tINTJ" in cli(*command).stdout


@pytest.mark.parametrize("scored", ["ba", "aba"])
def test_a_sentence_is_written_as_often_as_the_treebank_has_it(scored, run_here):
    text = conllu(("a", [0]), ("b", [0]), ("c", [0])) + "\n# newdoc\n" + conllu(("a", [0]))
    Path("gold.conllu").write_text(text)
    lines = (json.dumps({"id": name, "scores": [[-1, -1], [-1, -1]]}) for name in scored)
    Path("arcs.jsonl").write_text("\n".join(lines))
    for source in (
        ["arcs.jsonl", *FILE[1:]],
        [run_here(datasets={"p": DATASET | {"path": "arcs.jsonl"}}).folder],
    ):
        result = cli("decode", *source)
        comments = [line for line in result.stdout.splitlines() if line.startswith("#")]
        assert comments == ["# sent_id = a", "# sent_id = b", "# newdoc", "# sent_id = a"]
        assert result.stderr.endswith(
            "Decoded 3 sentences. Trees that are not proved to be the best: 0. "
            "Sentences of the treebank that have no scores and are left out: 1.\n"
        )


def test_the_closing_message_counts_several_roots_and_empty_nodes():
    np.savez(
        "arcs.npz", a=np.full((2, 2), -1.0), b=np.random.default_rng(0).normal(size=(4, 4)) + np.eye(4)[0] * 9
    )
    message = cli("decode", *FILE).stderr
    assert "several roots, which the official scorer refuses: 1." in message
    assert "--single-root" in message
    assert "Empty nodes that are left out, with any marks of coreference on them: 1." in message
    assert "root" not in cli("decode", *FILE, "--single-root").stderr


def test_python_warns_of_the_sentences_that_a_trial_leaves_out(run_here):
    run = run_here(datasets={"p": DATASET | {"limit": 1}})
    with pytest.warns(UserWarning, match="`limit` or `max_words` leaves out 1 more"):
        run.write_conllu("out.conllu")


def test_an_input_is_never_overwritten():
    assert "is one of the inputs" in cli("decode", *FILE, "--out", "gold.conllu").stderr
    assert Path("gold.conllu").read_text(encoding="utf-8") == TREEBANK


@pytest.mark.usefixtures("unrendered")
def test_a_run_has_las_and_is_decoded_from_its_stored_heads(run_here, monkeypatch):
    sweep = {"grid": {"count.single_root": [False, True]}}
    plain = run_here(datasets={"p": DATASET}, sweep=sweep)
    run = run_here(datasets={"p": LABELLED}, sweep=sweep, with_report=True)
    assert "las" not in plain.summary
    assert run.summary[["uas", "las"]].values.tolist() == [[1, 0.75]] * 2
    assert "count" not in set(run.tasks.kind[~run.tasks.task.isin(plain.tasks.task)])
    assert localopt.compare(run).las_difference.tolist() == [0]
    assert (
        "| The best tree | 100.0% | 100.0% | 100.0% | - | 75.0% |"
        in (run.folder / "exports/decoders.md").read_text()
    )
    monkeypatch.setattr(
        "localopt.datasets.sentence.Sentence.problem", lambda *_: pytest.fail("it was computed")
    )
    with pytest.warns(UserWarning, match="Empty nodes that are left out.*: 1"):
        run.write_conllu("out.conllu", trial="p (single_root=true)")
    assert Path("out.conllu").read_text(encoding="utf-8") == PARSED
    assert "name one of its trials" in cli("decode", run.folder).stderr


@pytest.mark.parametrize("has_gold", [False, True])
def test_a_users_function_gets_the_tags_and_is_not_run_for_decoding(run_here, has_gold):
    Path("model.py").write_text(
        "def score(trees, sentence):\n"
        "    open('calls', 'a').write(f'{sentence.upos}\\n')\n"
        "    return 99.0 * (trees == 0).sum(axis=1)\n"
    )
    dataset = DATASET | {"tree_scorer": "model.py:score", "gold": "gold.conllu" if has_gold else None}
    run = run_here(datasets={"p": {key: value for key, value in dataset.items() if value}})
    assert ("['VERB', 'PRON', 'ADV']" if has_gold else "None") in Path("calls").read_text()
    Path("calls").unlink()
    assert cli("decode", run.folder).stdout.count("\t0\troot\t") == 4
    assert not Path("calls").exists()


def test_unproved_trees_are_counted(run_here):
    run = run_here(
        datasets={"n": noise(1, [1, 25], second_order_weight=2.0)},
        count={"enabled": False},
        search={"max_rounds": 1},
    )
    with pytest.warns(UserWarning, match="not proved to be the best: 1"):
        run.write_conllu("out.conllu")


def test_a_released_folder_is_decoded_and_gains_the_columns_when_it_is_run_again(tmp_path):
    folder = Path(shutil.copytree(Path(__file__).parents[1] / "fixtures/format-3", tmp_path / "old")) / "run"
    stored = localopt.load_run(folder)
    trial = stored.sentences.dropna(subset="text").trial.iloc[0]
    before = cli("decode", folder, "--trial", trial).stdout
    assert stored.decoders.empty
    again = localopt.run(folder / "config.toml", folder, report=False)
    assert {"best_heads", "gold_score"} <= set(again.sentences)
    assert len(again.decoders)
    assert cli("decode", folder, "--trial", trial).stdout == before != ""


def test_a_real_parser_has_the_official_scorers_figures(data, run_here):
    folder = data / "labelled"
    files = {
        "path": "arcs.npz",
        "gold": "test.conllu",
        "relations": "best_relations.npz",
        "relation_names": "relations.txt",
    }
    dataset = DATASET | {key: folder / name for key, name in files.items()}
    run = run_here(datasets={"p": dataset}, count={"enabled": False, "single_root": True})
    assert run.summary[["uas", "las"]].values.tolist() == [
        pytest.approx([3223 / 4267, 3007 / 4267], abs=1e-14)
    ]
