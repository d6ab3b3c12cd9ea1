"""A config's `tree_scorer`: its best tree, the files that it reads, and the life of its process."""

import json
import py_compile

import numpy as np
import psutil
import pytest

import localopt
from tests.helpers import (
    COMMAND,
    assert_same_tables,
    new_tasks,
    noise,
    session_members,
    started,
    wait_for,
    write_config,
)

RUGGED = """
import numpy as np

def score(trees, sentence=None):
    size, heads = trees.shape[1], trees[:, 1:]
    weights = np.random.default_rng(0).normal(scale=3, size=(size,) * 3)
    return weights[np.take_along_axis(trees, heads, 1), heads, np.arange(1, size)].sum(axis=1)
"""


@pytest.fixture
def model(tmp_path):
    def datasets(text, sentences=1, lengths=(4,)):
        (tmp_path / "model.py").write_text(text)
        return {"n": noise(sentences, lengths, tree_scorer="model.py:score")}

    return datasets


@pytest.fixture
def few_climbs(monkeypatch):
    monkeypatch.setattr("localopt.trees.tree_scorer.CLIMBS_PAST_THE_BUDGET", 3)


@pytest.mark.usefixtures("few_climbs")
@pytest.mark.parametrize("single_root", [False, True])
def test_the_best_tree_and_the_lower_bound_include_every_climb(run_here, model, single_root):
    config, module = {"datasets": model(RUGGED, 2, [10]), "count": {"single_root": single_root}}, {}
    exec(RUGGED, module)
    run_here(**config)  # Its rows have fewer climbs, so they must not serve the next run.
    run = run_here(**config, search={"restarts": 60})
    for row in run.sentences.itertuples():
        scorer = localopt.TreeScorer(run.scores(row.sentence_id).arcs, module["score"])
        found = localopt.decode(scorer, 60, single_root)
        assert row.best_score >= found.score
        assert row.optima >= row.optima_found == found.optima_found > 7
        assert localopt.landscape(scorer, single_root=single_root, restarts=60).count.value == row.optima
    assert_same_tables(run.folder, run_here("fresh", **config, search={"restarts": 60}).folder)


@pytest.mark.usefixtures("few_climbs")
@pytest.mark.parametrize("counts", [False, True])
def test_the_best_tree_is_no_worse_than_the_best_by_the_arcs(tmp_path, run_here, model, counts):
    arcs = np.random.default_rng(0).normal(size=(19, 19))
    for first in range(1, 19, 3):  # Words that prefer each other make very many optima.
        arcs[first : first + 3, first : first + 3] += 9
    arcs[:, 0] = -np.inf
    np.savez(tmp_path / "arcs.npz", s=arcs)
    model("def score(trees, sentence):\n    return 0 * trees[:, 0]")
    dataset = {"kind": "scores", "path": "arcs.npz", "tree_scorer": "model.py:score"}
    row = run_here(datasets={"d": dataset}, count={"enabled": counts}, search={"restarts": 2}).sentences
    assert row.best_heads[0].tolist() == localopt.best_tree(arcs)[1:].tolist()
    assert row.climb_success_rate[0] == 0


LOOKS_UP = """
import json, os, pathlib, tempfile

HERE = pathlib.Path(__file__).parent
with tempfile.TemporaryDirectory() as folder:  # What it writes for itself is no input.
    pathlib.Path(folder, "note").write_text("loaded")
    pathlib.Path(folder, "note").read_text()

def read():
    try:
        return json.loads((HERE / "table.json").read_text())
    except FileNotFoundError:
        return {{}}

{top}

def score(trees, sentence):
    table = {table}
    return [table.get(str(tree), 0.0) for tree in trees.tolist()]
"""
READINGS = {
    "at the top": {"top": "TABLE = read()", "table": "TABLE"},
    "for one sentence": {"top": "", "table": "read() if sentence.id == '1' else {}"},
    "from another folder": {"top": "os.chdir(HERE)\nHERE = pathlib.Path()", "table": "read()"},
    "in a compiled helper": {"top": "import helper", "table": "helper.TABLE"},
}


@pytest.mark.parametrize(
    ("reading", "on_workers"), [*((reading, False) for reading in READINGS), ("for one sentence", True)]
)
def test_a_changed_table_is_never_answered_from_stale_rows(
    tmp_path, run_here, model, request, reading, on_workers
):
    """The table has one tree, which is not among those that a run scores again."""
    config = {"datasets": model(LOOKS_UP.format(**READINGS[reading]), 2, [5]), "search": {"restarts": 2}}
    config["client"] = request.getfixturevalue("client") if on_workers else None
    (tmp_path / "helper.py").write_text("TABLE = {}")
    py_compile.compile(tmp_path / "helper.py")
    first = run_here(**config)
    for bonus in 0.001, 90.0:  # The file appears, and then it changes.
        table = json.dumps({"[-1, 0, 1, 2, 3, 4]": bonus})
        (tmp_path / "table.json").write_text(table)
        (tmp_path / "helper.py").write_text(f"TABLE = {table}")
        again = run_here(**config)
    assert again.sentences.best_heads[1].tolist() == [0, 1, 2, 3, 4] != first.sentences.best_heads[1].tolist()
    assert_same_tables(again.folder, run_here("fresh", **config).folder)
    assert new_tasks(run_here(**config), again).empty


def test_a_change_that_no_file_shows_is_seen_in_the_scores_however_small_they_are(
    run_here, model, monkeypatch
):
    text = "import os\ndef score(trees, sentence):\n    return float(os.environ['WEIGHT']) * trees[:, 1]"
    monkeypatch.setenv("WEIGHT", "1e-20")
    first = run_here(datasets=model(text))
    monkeypatch.setenv("WEIGHT", "2e-20")
    assert not new_tasks(run_here(datasets=model(text)), first).empty


def test_an_error_whose_text_is_not_utf_8_fails_only_its_sentence(run_here, model):
    text = "def score(trees, sentence):\n    assert sentence.id == '0', 'caf\\udce9'\n    return trees[:, 1]"
    sentences = run_here(datasets=model(text, 2)).sentences
    assert sentences.status.tolist() == ["exact", "failed"]
    assert sentences.error[1].endswith(r"AssertionError: caf\udce9")


HAS_A_POOL = """
import multiprocessing

def double(number):
    return 2 * number

def weight():
    with multiprocessing.get_context({method!r}).Pool(1) as pool:
        return pool.apply({task}, [1])

{top}

def score(trees, sentence):
    global WEIGHT
    WEIGHT = WEIGHT or weight()
    return WEIGHT * trees[:, 1]
"""


@pytest.mark.processes
@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_pool_that_would_load_the_file_without_end_is_refused(run_here, model, method):
    def run(task, top):
        return run_here(datasets=model(HAS_A_POOL.format(method=method, task=task, top=top), 1, [2]))

    with pytest.raises(localopt.InputError, match="Start them inside the function"):
        run("double", "WEIGHT = weight()")
    assert run("double", "WEIGHT = None").sentences.status.tolist() == ["exact"]
    assert run("float", "WEIGHT = weight()").sentences.status.tolist() == ["exact"]


HANGS = """
import pathlib, re, subprocess

def score(trees, sentence):
    subprocess.Popen(["sleep", "600"])
    pathlib.Path(__file__).with_name("hangs").touch()
    re.match("(a+)+b", "a" * 99)  # No other thread of this process runs meanwhile.
"""


@pytest.mark.processes
def test_a_function_that_hangs_ends_with_a_run_that_is_killed(tmp_path, model):
    config = write_config(tmp_path / "c.toml", datasets=model(HANGS))
    with started([*COMMAND, "run", config, "--out", tmp_path / "out"], tmp_path / "log") as run:
        wait_for((tmp_path / "hangs").exists)
        assert "sleep" in map(psutil.Process.name, session_members(run))
        run.kill()
        wait_for(lambda: not session_members(run), seconds=60)
