"""Long counts stay under control, and compiled code is safe to work on."""

import json
import os
import re
import signal
import subprocess
import sys

import numpy as np
import pytest

import localopt
from localopt.trees.first_order.counting import stepping
from localopt.trees.first_order.ranking import best_outside, rank
from tests import oracle
from tests.helpers import cli, started, wait_for, write_scores

HARD = oracle.random_scores(70, seed=0, root_bias=-9)


def python(code, **env):
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", code],
        env=os.environ | env,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.processes
def test_ctrl_c_stops_a_count_that_would_never_end(tmp_path):
    np.save(tmp_path / "x.npy", HARD)
    code = (
        "import numpy, localopt, signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "localopt.count_optima(localopt.tight_scores(60))\nprint('ready', "
        "flush=True)\n"
        "localopt.count_optima(numpy.load('x.npy'), max_states=10**15)"
    )
    with started([sys.executable, "-c", code], tmp_path / "log", cwd=tmp_path) as process:
        wait_for(lambda: "ready" in (tmp_path / "log").read_text())
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        process.send_signal(signal.SIGINT)
        process.wait(60)
    assert (tmp_path / "log").read_text().endswith("KeyboardInterrupt\n")


INTERRUPTED = """
import _thread, itertools, os, signal, time, localopt
signal.signal(signal.SIGINT, signal.default_int_handler)
scores = localopt.tight_scores(50)
calls = localopt.count_optima, localopt.best_tree, lambda scores: next(localopt.best_optima(scores))
for call in calls:
    call(scores)
for call, delay in itertools.product(calls, range(1, 15)):
    try:
        # Unlike this, `threading.Timer.start` is not safe to interrupt.
        _thread.start_new_thread(lambda: (time.sleep(delay / 700), os.kill(os.getpid(), signal.SIGINT)), ())
        while True:
            call(scores)
    except KeyboardInterrupt:
        print(end=".")
"""


@pytest.mark.processes
def test_ctrl_c_during_a_compiled_call_raises_and_does_not_crash():
    assert python(INTERRUPTED) == "." * 42


DISCARDED = """
import _thread, operator, signal, localopt
signal.signal(signal.SIGINT, signal.default_int_handler)
for optima in localopt.best_optima, localopt.enumerate_optima:
    held = [optima(localopt.tight_scores(5))]
    next(held[0])
    try:
        list(map(operator.call, [_thread.interrupt_main, held.clear]))  # No Python runs between the two.
    except KeyboardInterrupt:
        print(end=".")
"""


@pytest.mark.processes
def test_ctrl_c_is_not_lost_while_unread_optima_are_discarded():
    assert python(DISCARDED) == ".."


@pytest.fixture
def little_memory():
    token = stepping.memory_share.set(50 * 10**6)
    yield
    stepping.memory_share.reset(token)


def test_a_count_that_does_not_fit_fails_alone_and_names_a_budget_that_does(tmp_path, little_memory):
    with pytest.raises(localopt.RunError, match=r"max_states = [\d_]+ would fit") as caught:
        localopt.count_optima(HARD, max_states=10**9)
    budget = int(re.search(r"max_states = ([\d_]+)", str(caught.value))[1])
    assert localopt.count_optima(HARD, max_states=budget, precision=0.5).exact is None
    np.savez(tmp_path / "x.npz", hard=HARD, easy=localopt.tight_scores(5))
    result = cli("count", tmp_path / "x.npz", "--max-states", 10**9, "--format", "json")
    assert result.exit_code == 1
    assert "would fit" in result.stderr
    assert [row["status"] for row in json.loads(result.stdout)] == ["failed", "exact"]


def test_an_inner_function_can_be_called_from_python():
    assert best_outside(rank(localopt.tight_scores(3), False).order, np.arange(4), 3) == 2


@pytest.mark.processes
def test_the_product_runs_with_compilation_off(tmp_path):
    write_scores(tmp_path / "x.npz", lengths=[3, 8])
    train = os.path.join(os.path.dirname(__file__), "../fixtures/format-1/few.conllu")
    config = {
        "datasets": {
            "file": {"kind": "scores", "path": str(tmp_path / "x.npz")},
            "noise": {"kind": "random", "lengths": [6], "sentences": 2},
            "treebank": {
                "kind": "treebank",
                "train": train,
                "allow_test_in_train": True,
                "path": train,
                "epochs": 1,
            },
        },
        "count": {"max_states": 9, "precision": 0.5},
        "search": {"restarts": 3},
        "landscape": {"samples": 3},
    }
    compiled = localopt.run(config, tmp_path / "compiled", report=False).sentences.to_csv()
    plain = python(
        f"import localopt\nrun = localopt.run({config}, {str(tmp_path / 'plain')!r}, report=False)\n"
        "print(run.sentences.to_csv(), end='')",
        NUMBA_DISABLE_JIT="1",
    )
    assert plain == compiled
    assert "estimated" in plain


CACHED = """
import numpy
from localopt.trees.first_order.ranking import prefers_root
assert prefers_root(numpy.zeros((2, 2)))
print(sum(prefers_root.stats.cache_hits.values()))
"""


@pytest.mark.processes
def test_a_damaged_cache_is_compiled_again_and_cpus_keep_apart(tmp_path):
    def hits(**env):
        return int(python(CACHED, NUMBA_CACHE_DIR=str(tmp_path), **env))

    assert [hits(), hits()] == [0, 1]
    for pattern, damage in (
        ("*.nbi", lambda b: b""),
        ("*.nbc", lambda b: b[:999] + bytes([b[999] ^ 1]) + b[1000:]),
    ):
        (path,) = tmp_path.rglob(pattern)
        path.write_bytes(damage(path.read_bytes()))
        assert [hits(), hits()] == [0, 1]
    assert [hits(NUMBA_CPU_NAME="generic"), hits()] == [0, 1]
    assert len(list(tmp_path.rglob("*.nbi"))) == 2
