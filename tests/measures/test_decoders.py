"""Every row of the decoders' table, against a computation that lists all trees."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest

import localopt
from tests.oracle import random_scores

NAMES = ["root", "obj", "obl:tmod", "obl"]
LENGTHS, RESTARTS = [3, 4, 5, 4, 4, 2, 4, 4], 3000


def is_allowed(heads, single_root):
    def reaches_the_root(word):
        for _ in heads:
            word = heads[word] if word else 0
        return word == 0

    return all(map(reaches_the_root, range(1, len(heads)))) and (not single_root or list(heads).count(0) == 1)


@functools.cache
def all_trees(n_words, single_root):
    candidates = ((-1, *heads) for heads in itertools.product(range(n_words + 1), repeat=n_words))
    return [tree for tree in candidates if is_allowed(tree, single_root)]


def quantities(arcs, grandparents, relations, gold, gold_relations, single_root):
    """By decoder, each quantity for one sentence. A random climb starts once from every tree."""
    trees, words = all_trees(len(arcs) - 1, single_root), range(1, len(arcs))

    def by_arcs(tree):
        return sum(arcs[tree[word], word] for word in words)

    score = {
        tree: by_arcs(tree) + sum(grandparents[tree[tree[w]], tree[w], w] for w in words if tree[w])
        for tree in trees
    }
    model = localopt.SecondOrder(arcs, None, grandparents)

    def climb(tree):
        return tuple(localopt.hill_climb(model, tree, single_root).tolist())

    def is_optimum(tree):
        moves = ((*tree[:word], head, *tree[word + 1 :]) for word in words for head in range(len(arcs)))
        return all(score.get(other, -np.inf) <= score[tree] for other in moves)

    def judge(tree):
        right = [word for word in words if tree[word] == gold[word]]
        labelled = [
            w
            for w in right
            if NAMES[relations[tree[w], w]].split(":")[0] == gold_relations[w - 1].split(":")[0]
        ]
        is_search_error = tree in score and score.get(gold, -np.inf) > score[tree]
        return {
            "is_tree": tree in score,
            "found_global": tree == best,
            "uas": len(right),
            "las": len(labelled),
            "search_errors": is_search_error,
            "model_errors": tree != gold and not is_search_error,
        }

    best, optima = max(trees, key=score.get), sorted(filter(is_optimum, trees), key=score.get, reverse=True)
    answers = {
        "best_heads": [(-1, *arcs.argmax(axis=0)[1:].tolist())],
        "arcs_only": [max(trees, key=by_arcs)],
        "arcs_then_climb": [climb(max(trees, key=by_arcs))],
        "one_climb": list(map(climb, trees)),
        "all_restarts": [best],
        "best_tree": [best],
        "oracle_of_10": [max(optima[:10], key=lambda tree: judge(tree)["uas"])],
    }
    table = pd.DataFrame({name: pd.DataFrame(map(judge, given)).mean() for name, given in answers.items()}).T
    return table, score.get(gold, -np.inf), list(best[1:])


@pytest.mark.parametrize("single_root", [False, True])
def test_every_row(tmp_path, run_here, single_root):
    random, arrays, treebank, expected = (
        np.random.default_rng(1),
        {"arcs": {}, "parts": {}, "relations": {}},
        "",
        [],
    )
    for number, n_words in enumerate(LENGTHS):
        size, candidates = n_words + 1, all_trees(n_words, single_root=number > 0)
        gold, names = candidates[random.integers(len(candidates))], random.choice(NAMES, n_words)
        arcs, parts, relations = (
            random_scores(n_words, number),
            random.normal(size=(size,) * 3),
            random.normal(size=(size, size, 4)),
        )
        arcs[gold[1:], range(1, size)] += 1
        for kind, array in zip(arrays, (arcs, parts, relations), strict=True):
            arrays[kind][f"s{number}"] = array
        lines = (f"{word}\tw\t_\tX\t_\t_\t{gold[word]}\t{names[word - 1]}\t_\t_\n" for word in range(1, size))
        treebank += f"# sent_id = s{number}\n{''.join(lines)}\n"
        expected.append(quantities(arcs, parts, relations.argmax(axis=2), gold, names, single_root))
    for kind, named in arrays.items():
        np.savez(tmp_path / f"{kind}.npz", **named)
    (tmp_path / "gold.conllu").write_text(treebank)
    dataset = {"kind": "scores", "path": "arcs.npz", "grandparents": "parts.npz", "gold": "gold.conllu"}
    run = run_here(
        datasets={"p": dataset | {"relations": "relations.npz", "relation_names": NAMES}},
        count={"single_root": single_root},
        search={"restarts": RESTARTS, "root_moves": False},
        landscape={"samples": 5},
    )

    tables, gold_scores, best_heads = zip(*expected, strict=True)
    truth = sum(tables) / len(LENGTHS)
    truth[["uas", "las"]] *= len(LENGTHS) / sum(LENGTHS)
    truth.loc[["best_heads", "oracle_of_10"], ["search_errors", "model_errors"]] = np.nan
    found = run.decoders.set_index("decoder")[truth.columns]
    assert found.index.tolist() == truth.index.tolist()
    np.testing.assert_allclose(found.drop("one_climb"), truth.drop("one_climb"), atol=1e-12)
    np.testing.assert_allclose(found.loc["one_climb"], truth.loc["one_climb"], atol=0.015)
    assert found.search_errors.max() > 0
    assert run.sentences.gold_score.tolist() == pytest.approx(gold_scores)
    assert list(map(list, run.sentences.best_heads)) == list(best_heads)
    curve = run.restarts.query("length == 'all'")
    assert curve.las.iloc[[0, -1]].tolist() == pytest.approx(
        found.las[["one_climb", "all_restarts"]].tolist()
    )
    assert run.summary.las[0] == pytest.approx(found.las["best_tree"])


def test_rows_and_columns_that_do_not_apply(run_here):
    datasets = {"tight": {"kind": "tight", "lengths": [4]}}
    assert run_here("plain", datasets=datasets).decoders.empty
    table = run_here("searched", datasets=datasets, search={"restarts": 5}).decoders
    assert table.decoder.tolist() == ["best_heads", "one_climb", "all_restarts", "best_tree"]
    assert table[["uas", "las", "search_errors"]].isna().all(axis=None)
    hard = {"kind": "random", "lengths": [3, 25], "sentences": 1, "second_order_weight": 2.0}
    unproved = run_here(
        "hard", datasets={"n": hard}, count={"enabled": False}, search={"max_rounds": 1}
    ).decoders
    assert unproved.found_global.isna().all()
