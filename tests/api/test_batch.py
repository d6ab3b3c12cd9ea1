import gc
import subprocess
import sys

import ml_dtypes
import numpy as np
import pandas as pd
import pytest

import localopt
from tests.datasets.formats import LAYOUTS
from tests.helpers import conllu
from tests.oracle import random_scores

LENGTHS = np.array([3, 9, 1, 24, 6])
MATRICES = [
    random_scores(n, seed, -1).astype(ml_dtypes.bfloat16).astype(np.float32) for seed, n in enumerate(LENGTHS)
]
MASK = np.arange(27) <= LENGTHS[:, None]


def batch_in(layout):
    size = 26 if layout == "root-diagonal" else 27
    batch = np.random.default_rng(0).normal(size=(len(MATRICES), size, size)).astype(np.float32)
    for slot, matrix in zip(batch, map(LAYOUTS[layout][0], MATRICES), strict=True):
        slot[: len(matrix), : len(matrix)] = matrix
    return batch


def as_torch(array, dtype):
    torch = pytest.importorskip("torch")
    return torch.tensor(array, requires_grad=True).to(getattr(torch, dtype))


TENSORS = {
    "numpy": lambda array: array,
    "numpy bfloat16": lambda array: array.astype(ml_dtypes.bfloat16),
    "torch": lambda array: as_torch(array, "float32"),
    "torch bfloat16": lambda array: as_torch(array, "bfloat16"),
    "jax bfloat16": lambda array: pytest.importorskip("jax.numpy").asarray(array, "bfloat16"),
}


@pytest.mark.parametrize("tensor", TENSORS)
@pytest.mark.parametrize("layout", ["dependent-head", "head-dependent", "root-diagonal"])
def test_a_batch_equals_count_optima(layout, tensor):
    batch = TENSORS[tensor](batch_in(layout))
    settings = {"max_states": 50, "seed": 2, "single_root": layout[0] == "d"}
    counts = [localopt.count_optima(matrix, **settings) for matrix in MATRICES]
    listed = [TENSORS[tensor](LAYOUTS[layout][0](matrix)) for matrix in MATRICES]
    for scores, sizes in (
        (batch, {"mask": MASK[:, -batch.shape[1] :]}),
        (batch[:, :-2, :-2], {"lengths": LENGTHS}),
        (listed, {}),
    ):
        frame = localopt.count_batch(scores, layout=layout, **sizes, **settings)
        assert frame.n_words.tolist() == LENGTHS.tolist()
        assert "estimated" in set(frame.status)
        assert frame[["optima", "optima_high"]].values.tolist() == [
            [count.value, count.high] for count in counts
        ]


def test_a_batch_has_the_rows_of_a_run(tmp_path, run_here):
    golds = [localopt.best_tree(random_scores(n, 9)) for n in LENGTHS]
    ids, padded = list("abcde"), np.zeros(MASK.shape, int)
    padded[MASK] = np.concatenate(golds)
    (tmp_path / "g.conllu").write_text(
        conllu(*((name, gold[1:]) for name, gold in zip(ids, golds, strict=True)))
    )
    np.savez(tmp_path / "x.npz", *MATRICES)
    expected = run_here(
        datasets={"batch": {"kind": "scores", "path": "x.npz", "gold": "g.conllu"}}
    ).sentences.drop(columns="text")
    expected["uas_without_punctuation"] = np.nan  # A batch has no tags.
    for name in ("gold_heads_checksum", "gold_relations_checksum"):  # Nor has it a treebank.
        expected[name] = pd.array([None] * len(ids), "Int64")
    for gold in (golds, padded, padded[:, 1:], [gold[1:].tolist() for gold in golds]):
        assert localopt.count_batch(
            batch_in("dependent-head"), mask=MASK, layout="dependent-head", gold=gold, ids=ids
        ).equals(expected)


def test_a_samplers_repeat_is_counted_once():
    first, second = MATRICES[:2]
    frame = localopt.count_batch([first, second, first * (1 + 1e-7), second * 2], ids=list("abab"))
    assert frame.equals(localopt.count_batch([first, second, second * 2], ids=["a", "b", "b#2"]))
    assert len(localopt.count_batch([first, first])) == 2


def test_a_repeat_with_other_parts_is_another_sentence():
    arcs, parts = random_scores(4, 0), np.random.default_rng(0).normal(size=(5, 5, 5))
    frame = localopt.count_batch([arcs] * 3, ids=list("aaa"), grandparents=[parts, -parts, parts])
    assert frame.sentence_id.tolist() == ["a", "a#2"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mask": MASK, "layout": "head-dependent"}, "contradicts"),
        ({}, "needs `mask`"),
        ({"mask": MASK[:, ::-1]}, "padding must come last"),
        ({"lengths": LENGTHS + 3}, "do not count the root"),
        ({"mask": MASK[:, :9]}, "should have 27 places"),
        ({"mask": MASK, "gold": np.ones(MASK.shape, int)}, "gold, sentence 0: word 1 is on a cycle"),
    ],
)
def test_a_doubtful_batch_is_refused(arguments, message):
    with pytest.raises(localopt.InputError, match=message):
        localopt.count_batch(batch_in("dependent-head"), **{"layout": "dependent-head"} | arguments)


@pytest.mark.parametrize("function", [localopt.count_batch, localopt.best_trees])
@pytest.mark.parametrize("name", ["scores", "gold", "ids", "lengths", "mask", "siblings", "grandparents"])
def test_an_argument_of_the_wrong_kind_is_refused_by_name(function, name):
    sound = {"scores": np.stack([random_scores(3, seed) for seed in range(2)]), "lengths": [3, 3]}
    for wrong in (
        3,
        2.5,
        True,
        "ab",
        np.array(3),
        {"a": 1, "b": 2},
        {1, 2},
        iter([1, 2]),
        [[[1], [1, 2]]] * 2,
    ):
        with pytest.raises(localopt.InputError, match=f"^{name}: "):
            function(**sound | {name: wrong})
    if name != "gold":  # None stands for a sentence with no gold tree.
        for entry in (None, {}):
            with pytest.raises(localopt.InputError, match=name):
                function(**sound | {name: [entry, entry]})


def test_the_columns_of_a_dataframe_serve_as_lists():
    columns = {"scores": MATRICES[:2], "gold": [list(range(3)), list(range(9))], "ids": ["a", "b"]}
    series = {name: pd.Series(values) for name, values in columns.items()}
    assert localopt.count_batch(**series).equals(localopt.count_batch(**columns))


def test_gold_heads_with_a_cycle_fail_only_their_sentence():
    frame = localopt.count_batch([MATRICES[0]] * 3, gold=[[0, 1, 2], [2, 1, 2], [0, 1, 1]])
    assert frame.status.tolist() == ["exact", "failed", "exact"]
    assert "cycle" in frame.error[1]


@pytest.mark.processes
def test_a_batch_loads_no_framework_and_no_dask():
    code = "import sys, localopt; localopt.count_batch([localopt.tight_scores(3).T]); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"torch", "jax", "distributed", "matplotlib"} & set(loaded)


def test_a_batch_whose_layout_is_open_asks_for_it():
    with pytest.raises(localopt.InputError, match="does not settle the layout"):
        localopt.count_batch([np.where(np.isfinite(MATRICES[1]), MATRICES[1], 0)])


def test_a_bad_matrix_fails_alone():
    frame = localopt.count_batch([MATRICES[0], np.full((3, 3), np.nan), MATRICES[1]], restarts=3)
    assert frame.status.tolist() == ["exact", "failed", "exact"]
    assert frame.climb_success_rate.notna().tolist() == [True, False, True]
    assert localopt.summarise(frame)["failed"] == 1


@pytest.mark.parametrize("projective", [False, True])
def test_the_search_and_the_summary_are_those_of_a_run(tmp_path, run_here, projective):
    np.savez(tmp_path / "x.npz", **{str(place): own for place, own in enumerate(MATRICES)})
    count = {"max_states": 50, "single_root": True, "projective": projective}
    search = {"restarts": 20, "root_moves": True}
    run = run_here(datasets={"batch": {"kind": "scores", "path": "x.npz"}}, count=count, search=search)
    frame = localopt.count_batch(MATRICES, **count, **search)
    pd.testing.assert_frame_equal(frame, run.sentences)
    expected = run.summary.drop(columns=["dataset", "trial"]).astype(float).iloc[0].to_dict()
    assert localopt.summarise(frame) == pytest.approx(expected, nan_ok=True)


def test_an_empty_batch_gives_an_empty_table():
    assert localopt.count_batch([], layout="head-dependent").optima.empty


@pytest.mark.parametrize("rules", [{}, {"single_root": True}, {"projective": True}])
def test_measuring_leaves_no_cycles_for_the_paused_collector(rules):
    def n_garbage(matrices):
        gc.collect()
        gc.disable()
        try:
            localopt.count_batch(matrices, restarts=5, **rules)
            assert not gc.isenabled()
            return gc.collect()
        finally:
            gc.enable()

    localopt.count_batch(MATRICES, restarts=5, **rules)
    assert gc.isenabled()
    assert n_garbage(list(MATRICES) * 20) <= n_garbage(MATRICES)
