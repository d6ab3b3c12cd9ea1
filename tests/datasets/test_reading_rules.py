"""What is stated is obeyed, the rest is read rightly or asked, and no sentence changes another's answer."""

import bz2
import json
import lzma
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import special

import localopt
from tests import oracle
from tests.datasets.formats import long_table, read, root_diagonal, warnings_of
from tests.helpers import cli, conllu
from tests.oracle import random_scores

STATED = {"layout": "head-dependent", "values": "log"}
NONE = -np.inf


def pruned(scores, n_heads):
    """Each word keeps its best heads."""
    ranks = np.argsort(np.argsort(-scores, axis=0, kind="stable"), axis=0)
    return np.where(ranks < n_heads, scores, NONE)


def export(random, sentences):
    """Some sentences as one parser might write them: the matrices, what they mean, and their true counts."""
    n_heads = random.choice([2, 3, 1000])
    values = random.choice(["log", "log_softmax", "probability"])
    mask = 0.0 if values == "probability" else random.choice([NONE, -1e4, -1e9, np.finfo(np.float32).min])
    layout = random.choice(["head-dependent", "dependent-head", "no-root-row", "root-diagonal"])
    masks_non_arcs = random.random() < 0.6

    matrices, counts = [], []
    for scores in sentences:
        is_arc = scores > NONE
        written = scores.astype(float)
        if values != "log":
            written[:, 1:] = special.log_softmax(written[:, 1:], axis=0)
        kept = pruned(written, n_heads)
        counts.append(localopt.count_optima(kept, forbidden_below=NONE, **STATED).value)
        written = np.where(kept > NONE, np.exp(kept) if values == "probability" else kept, mask)
        if not masks_non_arcs and values != "probability":
            written[~is_arc] = random.normal(size=np.count_nonzero(~is_arc))
        stored = {"head-dependent": written, "dependent-head": written.T, "no-root-row": written.T[1:]}
        matrices.append(stored[layout] if layout in stored else root_diagonal(written))
    stated = {
        "layout": "dependent-head" if layout == "no-root-row" else layout,
        "values": "probability" if values == "probability" else "log",
    }
    return matrices, stated, counts


def as_batch(random, matrices, stated):
    """The arguments of `count_batch`: a list, or an array padded with noise."""
    if random.random() < 0.5:
        return {"scores": matrices}
    shape = np.max([matrix.shape for matrix in matrices], axis=0) + random.integers(3)
    scores, mask = random.normal(size=(len(matrices), *shape)), np.zeros((len(matrices), shape[1]), bool)
    for index, matrix in enumerate(matrices):
        scores[index, : matrix.shape[0], : matrix.shape[1]] = matrix
        mask[index, : matrix.shape[1]] = True
    return {"scores": scores, "mask": mask}


def counts_or_refusal(**arguments):
    try:
        with warnings.catch_warnings(action="ignore"):
            return localopt.count_batch(**arguments).optima.tolist()
    except localopt.InputError:
        return None


def check_invariants(sentences, seed, n_rounds):
    random, n_answered = np.random.default_rng(seed), 0
    for _ in range(n_rounds):
        chosen = [sentences[index] for index in random.choice(len(sentences), 12)]
        matrices, stated, counts = export(random, chosen)
        for size in (12, 3, 1):
            group = random.permutation(12)[:size]
            batch = as_batch(random, [matrices[index] for index in group], stated)
            expected = [counts[index] for index in group]
            answer = counts_or_refusal(**batch, **stated)
            if any(expected):
                # A sentence that pruning has cut off from the root may fail, in place of counting 0.
                assert np.nan_to_num(answer).tolist() == expected, stated
            else:
                assert answer is None or not np.nan_to_num(answer).any()
            answer = counts_or_refusal(**batch)
            n_answered += answer is not None
            # Without a tree, a matrix in the layout "root-diagonal" can be just like one in another layout.
            if answer is not None and any(expected):
                assert np.nan_to_num(answer).tolist() == expected, stated
    assert n_answered > n_rounds / 2


def test_random_sentences_are_read_rightly_or_refused():
    check_invariants([random_scores(1 + seed % 9, seed) for seed in range(200)], seed=0, n_rounds=60)


@pytest.mark.parametrize("name", ["rbg_en", "biaffine_en", "biaffine_en_untrained"])
def test_real_sentences_are_read_rightly_or_refused(data, name):
    with np.load(data / f"scores/{name}.npz") as archive:
        check_invariants([scores for scores in archive.values() if len(scores) <= 16], seed=1, n_rounds=100)


def test_nan_fails_its_sentence_unless_it_is_said_to_forbid():
    scores = random_scores(5, 1, root_bias=-3)
    lost, forbidden = scores.copy(), scores.copy()
    lost[3, 1:], forbidden[3, 1:] = np.nan, NONE
    with pytest.raises(localopt.InputError, match="head 3 to word 1 is NaN"):
        localopt.count_optima(lost)
    assert localopt.count_batch([lost, scores]).status.tolist() == ["failed", "exact"]
    assert localopt.count_optima(lost, nan="forbidden").exact == len(oracle.optima(forbidden))


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_an_empty_cell_forbids_its_arc_but_nan_in_a_table_does_not(tmp_path, form):
    scores = random_scores(3, 0)
    table = long_table({"s": scores})
    table.loc[0, "score"] = None
    getattr(table, f"to_{form}")(tmp_path / f"x.{form}", index=False)
    scores[0, 1] = NONE
    np.testing.assert_array_equal(read(tmp_path / f"x.{form}")[0].arcs, scores)
    table.to_csv(tmp_path / "nan.csv", index=False, na_rep="nan")
    assert "is NaN" in read(tmp_path / "nan.csv")[0].error
    assert cli("count", tmp_path / "nan.csv", "--nan", "forbidden").exit_code == 0


def test_pruned_probabilities_need_their_values_stated():
    scores = np.array([[0, 0.2, 0, 0.2], [0, 0, 0.3, 0], [0, 0.3, 0, 0.3], [0, 0, 0.2, 0]])
    with pytest.raises(localopt.InputError, match="Set `values`"):
        localopt.count_optima(scores)
    expected = len(oracle.optima(np.where(scores > 0, scores, NONE)))
    assert localopt.count_optima(scores, values="probability").exact == expected


@pytest.mark.parametrize("n_words", [1, 2, 3])
def test_the_tight_graph_needs_nothing_stated(n_words):
    assert localopt.count_optima(localopt.tight_scores(n_words)).exact == 2 ** (n_words - 1)


@pytest.mark.parametrize("filler", [0, 1])
def test_a_filler_row_confirms_no_lengths(filler):
    scores = np.random.default_rng(0).normal(size=(3, 16, 16))
    with pytest.raises(localopt.InputError, match="Give `mask`"):
        localopt.count_batch(scores, lengths=[6, 8, filler], **STATED)


def test_a_usual_mask_forbids_whatever_the_other_scores_are():
    scores = 2000 * random_scores(4, 3)
    scores[[0, 0, 3], [2, 3, 1]] = -1e4
    expected = oracle.optima(np.where(scores == -1e4, NONE, scores))
    assert {tuple(tree) for tree in localopt.enumerate_optima(scores)} == set(expected)


def test_a_mask_on_the_roots_arcs_is_a_penalty_only_if_it_is_on_no_other():
    plain = random_scores(4, 0)
    penalised, cut_off = plain.copy(), plain.copy()
    penalised[0, 1:] = cut_off[0, 1:] = cut_off[1, 2] = -1e9
    batch = [plain, penalised, cut_off]
    assert localopt.count_batch(batch).status.tolist() == ["exact", "failed", "exact"]
    single = len(oracle.optima(plain, single_root=True))
    assert localopt.count_batch(batch, single_root=True).optima.tolist() == [single, single, 0]
    with pytest.raises(localopt.InputError, match="set single_root"):
        localopt.count_batch([penalised, penalised])


def test_gold_trees_refuse_a_transposed_layout_but_not_an_untrained_model():
    random = np.random.default_rng(0)
    for _ in range(100):
        scores = list(random.normal(size=(16, 3, 3)) + 3 * random.normal(size=(3, 3)))
        frame = localopt.count_batch(scores, gold=[[2, 0]] * 16, layout="dependent-head", values="log")
        assert frame.uas.notna().all()
    scores, gold = random.normal(size=(11, 11)), np.arange(10)
    scores[gold, gold + 1] += 9
    with pytest.raises(localopt.InputError, match='Set layout = "head-dependent"'):
        localopt.count_batch([scores], gold=[gold], layout="dependent-head")


def test_gold_heads_are_read_in_the_way_that_makes_them_trees():
    scores, mask = np.random.default_rng(0).normal(size=(2, 6, 6)), np.arange(6) <= np.array([[4], [3]])
    trees = [[2, 0, 2, 3], [3, 1, 0]]
    for matrix, heads in zip(scores, trees, strict=True):
        matrix[heads, np.arange(1, len(heads) + 1)] += 9
    for gold in ([[0, 2, 0, 2, 3], [0, 3, 1, 0, 0]], [[2, 0, 2, 3, 0], [3, 1, 0, 0, 0]]):
        assert localopt.count_batch(scores, mask=mask, gold=gold, **STATED).uas.tolist() == [1, 1]
    with pytest.raises(localopt.InputError, match="both with and without a place for the root"):
        localopt.count_batch(scores, mask=mask, gold=[[0, 0, 1, 1, 1], [0, 0, 1, 1, 0]], **STATED)


def test_a_list_of_masked_arrays_keeps_its_masks():
    scores = np.random.default_rng(0).normal(size=(2, 6, 6))
    is_pruned = np.random.default_rng(1).random(scores.shape) < 0.3
    masked = [np.ma.array(matrix, mask=mask) for matrix, mask in zip(scores, is_pruned, strict=True)]
    expected = localopt.count_batch(np.where(is_pruned, NONE, scores), lengths=[5, 4], **STATED)
    assert localopt.count_batch(masked, lengths=[5, 4], **STATED).equals(expected)


def test_a_nested_tensor_is_a_list():
    torch = pytest.importorskip("torch")
    matrices = [random_scores(n_words, 0) for n_words in (3, 5)]
    with warnings.catch_warnings(action="ignore"):
        nested = torch.nested.nested_tensor(list(map(torch.tensor, matrices)))
    assert localopt.count_batch(nested).equals(localopt.count_batch(matrices))


def test_a_grids_labels_must_be_in_one_order(tmp_path):
    scores, words = random_scores(3, 0), ["ROOT", "owls", "hoot", "now"]
    pd.DataFrame(scores, words, words).sort_index(axis=1).to_csv(tmp_path / "x.csv")
    with pytest.raises(localopt.InputError, match="in another order"):
        read(tmp_path / "x.csv")
    pd.DataFrame(scores).rename_axis("head").to_csv(tmp_path / "x.csv")
    np.testing.assert_array_equal(read(tmp_path / "x.csv")[0].arcs, scores)


def test_a_treebank_whose_heads_are_all_0_has_no_gold_trees(tmp_path):
    np.savez(tmp_path / "x.npz", a=random_scores(2, 0), b=random_scores(3, 0))
    (tmp_path / "g.conllu").write_text(conllu(("a", [0, 0]), ("b", [0, 0, 0])))
    assert [sentence.gold for sentence in read(tmp_path / "x.npz", gold=str(tmp_path / "g.conllu"))] == [
        None
    ] * 2
    assert "hang from the root" in warnings_of(tmp_path / "x.npz", gold=str(tmp_path / "g.conllu"))


def test_a_treebank_may_repeat_a_sentence(tmp_path):
    np.savez(tmp_path / "x.npz", b=random_scores(3, 0), a=random_scores(2, 0))
    (tmp_path / "g.conllu").write_text(conllu(("a", [0, 1]), ("b", [2, 0, 2]), ("a", [0, 1])))
    sentences = read(tmp_path / "x.npz", gold=str(tmp_path / "g.conllu"))
    assert [sentence.gold[1:].tolist() for sentence in sentences] == [[2, 0, 2], [0, 1]]
    assert warnings_of(tmp_path / "x.npz", gold=str(tmp_path / "g.conllu")) == ""


@pytest.mark.parametrize(("library", "between"), [(lzma, b""), (lzma, bytes(4)), (bz2, b"")])
def test_every_stream_of_a_compressed_file_is_read_or_refused(tmp_path, library, between):
    lines = [json.dumps({"id": name, "scores": random_scores(3, 0).tolist()}) + "\n" for name in "ab"]
    first, second = (library.compress(line.encode()) for line in lines)
    (tmp_path / "x.jsonl").write_bytes(first + between + second)
    assert [sentence.sentence_id for sentence in read(tmp_path / "x.jsonl")] == ["a", "b"]
    (tmp_path / "x.jsonl").write_bytes(first + between + b"?" + second[1:])
    with pytest.raises(localopt.InputError, match="compressed data is damaged"):
        read(tmp_path / "x.jsonl")


def test_a_damaged_lzma_member_of_an_npz_is_refused(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "x.npz", "w", zipfile.ZIP_LZMA) as archive,
        archive.open("a.npy", "w") as file,
    ):
        np.save(file, random_scores(9, 0))
    content = bytearray((tmp_path / "x.npz").read_bytes())
    content[60:70] = bytes(10)
    (tmp_path / "x.npz").write_bytes(content)
    with pytest.raises(localopt.InputError, match="'a' cannot be read"):
        read(tmp_path / "x.npz")


def test_a_small_parquet_file_with_a_huge_matrix_is_refused_before_it_is_read(tmp_path):
    pd.DataFrame({"scores": [list(np.zeros((3000, 3000), np.int8))]}).to_parquet(tmp_path / "x.parquet")
    with pytest.raises(localopt.InputError, match="to 9,000,000 numbers, and the limit"):
        read(tmp_path / "x.parquet")
