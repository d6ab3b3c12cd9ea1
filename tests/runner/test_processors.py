"""Workers on different processors give the same numbers."""

import numpy as np
import pytest

import localopt
from localopt import portable_math
from tests.helpers import COMMAND, assert_same_tables, noise, started, write_config


@pytest.mark.processes
def test_the_tables_do_not_depend_on_the_processors_vector_instructions(tmp_path):
    weights = np.random.default_rng(0).random((100, 9, 9))
    np.savez(tmp_path / "chances.npz", *(weights / weights.sum(axis=1, keepdims=True)))
    chances = {"kind": "scores", "path": "chances.npz", "layout": "head-dependent", "values": "probability"}
    config = write_config(
        tmp_path / "config.toml",
        datasets={"noise": noise(50, (12, 24), root_bias=-5), "chances": chances},
        count={"max_states": 100},
        search={"restarts": 37},
        cluster={"workers": 1},
    )
    optional_instructions = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    plain_processor = {"NPY_DISABLE_CPU_FEATURES": " ".join(optional_instructions)}
    command = [*COMMAND, "run", config, "--out", tmp_path / "plain", "--no-report"]
    with started(command, tmp_path / "log", plain_processor) as process:
        assert process.wait() == 0
    run = localopt.run(config, tmp_path / "own", report=False)
    assert "estimated" in set(run.sentences.status)
    assert_same_tables(run.folder, tmp_path / "plain")


@pytest.mark.parametrize("name", ["exp", "log", "log2"])
def test_a_portable_function_is_numpys_but_for_rounding(name):
    values = np.array([[-np.inf, -800, -1, 0, 5e-324], [0.5, 709.7, 709.8, np.inf, np.nan]])
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(values)
    np.testing.assert_allclose(getattr(portable_math, name)(values), expected, rtol=1e-15)
