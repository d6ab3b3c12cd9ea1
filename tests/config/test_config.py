from pathlib import Path

import numpy as np
import pytest

from localopt.config.loading import parse_override
from localopt.datasets.inputs import Inputs
from localopt.runner.experiment import prepare
from localopt.runner.trials import load_config
from tests.helpers import cli, noise, write_config

NOISE = '[datasets.noise]\nkind = "random"\nlengths = [3]\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NOISE + "[count]\nmax_state = 5", "count.max_state: unknown key (did you mean 'max_states'?)"),
        (NOISE + "sentenses = 5", "datasets.noise.sentenses: unknown key (did you mean 'sentences'?)"),
        (NOISE + "restarts = 5", "did you mean 'search.restarts'?"),
        (NOISE + "seed = 5", "belongs at the top"),
        (NOISE + "[count]\nprecision = 2", "count.precision: should be less than 1, not 2"),
        (NOISE + '[count]\nsingle_root = "no"', "count.single_root: should be a valid boolean"),
        (NOISE + "[count]\nmax_states = true", "count.max_states"),
        (NOISE + "root_bias = nan", "datasets.noise.root_bias"),
        (NOISE.replace("random", "randon"), "did you mean 'random'?"),
        (NOISE.replace("[3]", "[3, 0]"), "datasets.noise.lengths.1"),
        (NOISE.replace("[3]", "[3, 3]"), "only once"),
        ('name = "../x"\n' + NOISE, "plain name"),
        ("seed = 1", "datasets: missing"),
        ("seed = ", "not valid TOML: Invalid value (at line 1"),
        ('[datasets.p]\nkind = "scores"\npath = "gone.npz"', "gone.npz: no such file"),
        (NOISE + '[cluster]\nkind = "scheduler"', "needs an `address`"),
        (NOISE + '[cluster]\naddress = "tcp://127.0.0.1:1"', "need a `kind`"),
        (NOISE + '[sweep.grid]\n"cluster.workers" = [1, 2]', "does not affect results"),
        (NOISE + '[sweep.grid]\n"datasets.nois.signal" = [1]', "names no dataset"),
        (NOISE + '[sweep.grid]\n"datasets.noise.sigal" = [1]', "did you mean 'signal'?"),
        (NOISE + '[sweep.grid]\n"count.precision" = [0.1, 7]', "count.precision: should be less than 1"),
        (NOISE + "[sweep.grid]\nseed = []", "at least one value"),
        (NOISE + "[sweep.grid]\nseed = [1, 1]", "twice"),
        (NOISE + "[sweep.grid]\nseed = [1]\n[sweep.zip]\nseed = [2]", "both grid and zip"),
        (NOISE + '[sweep.zip]\nseed = [1, 2]\n"search.restarts" = [1]', "equally long"),
    ],
)
def test_a_bad_config_exits_2_before_any_work(tmp_path, text, message):
    (tmp_path / "c.toml").write_text(text)
    result = cli("run", tmp_path / "c.toml", "--out", tmp_path / "out")
    assert result.exit_code == 2
    assert message in result.stderr
    assert "c.toml" in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_a_config_as_people_save_it(tmp_path, encoding):
    text = NOISE.replace("noise", '"gürültü 1.0"')
    (tmp_path / "my run.toml").write_bytes(text.replace("\n", "\r\n\r\n").encode(encoding))
    config = load_config(tmp_path / "my run.toml", [parse_override("datasets.gürültü 1.0.signal=2")])
    assert config.name == "my run"
    assert config.datasets["gürültü 1.0"].signal == 2


def test_a_dict_may_hold_paths_ranges_and_numpy_values():
    datasets = {
        "t": {"kind": "tight", "lengths": range(1, 3)},
        "s": {"kind": "scores", "path": Path("x.npz")},
    }
    config = load_config({"datasets": datasets, "seed": np.int64(3), "count": {"max_states": 3e6}})
    assert (config.datasets["t"].lengths, config.seed, config.count.max_states) == ([1, 2], 3, 3_000_000)


def test_a_dataset_key_multiplies_that_dataset_alone(tmp_path):
    sweep = {
        "grid": {"seed": [0, 1]},
        "zip": {"datasets": {"a": {"signal": [1, 2], "sentences": [5, 6]}}},
    }
    config = write_config(tmp_path / "c.toml", datasets={"a": noise(), "b": noise()}, sweep=sweep)

    def names(*overrides):
        trials, _ = prepare(config, None, list(map(parse_override, overrides))).open(Inputs(tmp_path))
        return [trial.name for trial in trials]

    pairs = ["signal=1.0, sentences=5", "signal=2.0, sentences=6"]
    assert names() == [f"a (seed={s}, {p})" for s in (0, 1) for p in pairs] + ["b (seed=0)", "b (seed=1)"]
    assert names("seed=4") == [f"a ({pair})" for pair in pairs] + ["b"]
    assert names("sweep.grid.seed=[7]")[-1] == "b (seed=7)"
