"""`best_trees` is `best_tree` of each sentence, however the batch is given."""

import itertools

import numpy as np
import pytest

import localopt
from tests.datasets.formats import root_diagonal
from tests.oracle import random_scores

RULES = [
    {"single_root": single, "projective": flat} for single, flat in itertools.product([False, True], repeat=2)
]
STATED = {"layout": "head-dependent", "values": "log"}


def one_by_one(sentences, width, **settings):
    heads = np.full((len(sentences), width), -1)
    for row, scores in zip(heads, sentences, strict=True):
        try:
            tree = localopt.best_tree(scores, **settings)
        except localopt.InputError:
            continue
        row[: len(tree)] = tree
    return heads


def padded(matrices, width):
    scores, mask = (
        np.random.default_rng(0).normal(size=(len(matrices), width, width)),
        np.zeros((len(matrices), width), bool),
    )
    for index, matrix in enumerate(matrices):
        scores[index, : len(matrix), : len(matrix)], mask[index, : len(matrix)] = matrix, True
    return scores, mask


def varied(n_sentences):
    """Plain scores, ties, a clear tree, and arcs that are forbidden or masked."""
    random, matrices = np.random.default_rng(0), []
    for seed in range(n_sentences):
        scores = random_scores(1 + seed % 9, seed)
        kind = seed % 5
        if kind == 1:
            scores = np.round(scores)
        elif kind == 2:
            scores += 5 * np.eye(len(scores), k=1)
        elif kind > 2:
            scores[1:][random.random(scores[1:].shape) < 0.5] = -np.inf if kind == 3 else -1e9
        matrices.append(scores)
    return matrices


@pytest.mark.filterwarnings("ignore:.*failed")
@pytest.mark.parametrize("rules", RULES)
def test_every_form_of_batch_gives_each_best_tree(rules):
    matrices = varied(200)
    expected = one_by_one(matrices, 12, **STATED, **rules)
    scores, mask = padded(matrices, 12)
    before = scores.copy()
    assert np.array_equal(localopt.best_trees(matrices, **STATED, **rules), expected[:, :10])
    assert np.array_equal(localopt.best_trees(scores, mask=mask, **STATED, **rules), expected)
    transposed = localopt.best_trees(
        scores.transpose(0, 2, 1)[:, :10, :10], mask.sum(axis=1) - 1, layout="dependent-head", **rules
    )
    assert np.array_equal(transposed, expected[:, :10])
    scores_without_root, mask = padded(list(map(root_diagonal, matrices)), 11)
    assert np.array_equal(
        localopt.best_trees(scores_without_root, mask=mask, layout="root-diagonal", **rules), expected
    )
    assert np.array_equal(scores, before)


def test_a_sentence_that_fails_or_has_no_tree_is_a_row_of_minus_one():
    sound, lost, treeless = (random_scores(3, seed) for seed in range(3))
    lost[1, 2], treeless[:, 2] = np.nan, -np.inf
    with pytest.warns(UserWarning, match="1 of 3 sentences failed, such as sentence b: .*NaN"):
        heads = localopt.best_trees([sound, lost, treeless], ids=["a", "b", "c"])
    assert heads.tolist() == [localopt.best_tree(sound).tolist(), [-1] * 4, [-1] * 4]


@pytest.mark.parametrize("lengths", [[3], [3, 3, 3], [3, 4, 5]])
@pytest.mark.parametrize("root", [[], [-1]])
def test_gold_heads_with_a_cycle_cost_no_parse(lengths, root):
    matrices = [random_scores(n, seed) for seed, n in enumerate(lengths)]
    gold = [[*root, 2, 1, 2], *([*root, *range(n)] for n in lengths[1:])]
    with pytest.warns(
        UserWarning, match="gold heads of 1 of .* ignored, such as those of sentence 0"
    ) as told:
        heads = localopt.best_trees(matrices, gold=gold)
    assert np.array_equal(heads, one_by_one(matrices, max(lengths) + 1))
    assert [warning.filename for warning in told] == [__file__]


def test_the_sound_gold_trees_still_check_the_layout():
    scores, gold = np.random.default_rng(0).normal(size=(11, 11)), np.arange(10)
    scores[gold, gold + 1] += 9
    with pytest.raises(localopt.InputError, match="gold trees contradict"):
        localopt.best_trees([scores] * 2, gold=[gold, np.ones(10, int)], layout="dependent-head")


def test_doubts_are_asked_about_and_probabilities_are_multiplied():
    with pytest.raises(localopt.InputError, match="does not settle the layout"):
        localopt.best_trees([np.random.default_rng(0).normal(size=(4, 4))])
    matrices = [np.exp(random_scores(7, seed)) for seed in range(30)]
    matrices = [matrix / matrix.sum(axis=0).clip(1e-300) for matrix in matrices]
    assert np.array_equal(localopt.best_trees(matrices), one_by_one(matrices, 8))
    assert localopt.best_trees([]).shape == (0, 1)


def test_second_order_parts_count_and_an_unproved_tree_is_told():
    random = np.random.default_rng(0)
    arcs, parts = (
        [random_scores(n, n) for n in (4, 25)],
        [random.normal(size=(n + 1,) * 3) * 2 for n in (4, 25)],
    )
    with pytest.warns(UserWarning, match="not proved"):
        heads = localopt.best_trees(arcs, siblings=parts, grandparents=parts, max_rounds=200)
    assert np.array_equal(heads[0, :5], localopt.best_tree(localopt.SecondOrder(arcs[0], parts[0], parts[0])))
    assert (heads[1, 1:] >= 0).all()


def test_tensors_with_gradients():
    torch = pytest.importorskip("torch")
    scores, mask = padded([random_scores(n, n) for n in (3, 8, 5)], 9)
    tensor = torch.tensor(scores, requires_grad=True).bfloat16()
    expected = localopt.best_trees(tensor.detach().double().numpy(), mask=mask)
    assert np.array_equal(localopt.best_trees(tensor, mask=torch.tensor(mask)), expected)


@pytest.mark.parametrize("name", ["rbg_en", "rbg_tr", "biaffine_en", "biaffine_en_untrained"])
@pytest.mark.parametrize("rules", RULES)
def test_real_scores(data, name, rules):
    with np.load(data / f"scores/{name}.npz") as archive:
        matrices = [archive[key] for key in archive.files[:: 20 if rules["projective"] else 3]]
    heads = localopt.best_trees(matrices, **rules)
    assert np.array_equal(heads, one_by_one(matrices, heads.shape[1], **STATED, **rules))
