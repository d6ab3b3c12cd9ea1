"""What is beyond a limit, or cannot be read or written, gets one line and status 2."""

import errno
import gzip
import os
import pathlib
import subprocess

import numpy as np
import pytest

import localopt
from tests.helpers import COMMAND, cli, noise, write_config

NOISE = '[datasets.noise]\nkind = "random"\nlengths = [3]\n'
DOTS = ".".join("a" * 3000)


def assert_refused(result, cause):
    assert result.exit_code == 2
    assert cause in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert len(result.stderr) < 400


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (NOISE.replace("[3]", str(list(range(1, 1001)))) + "sentences = 100000000", "limit is 100,000,000"),
        (NOISE + f"sentences = 100000000\n[sweep.grid]\nseed = {list(range(11))}", "limit is 1,000,000,000"),
        (NOISE + f"labels.{DOTS} = 1", "limit"),
        (NOISE + f"[sweep.grid]\ndatasets.noise.labels.{DOTS} = [1]", "limit"),
        (NOISE + f'[sweep.grid]\n"datasets.noise.labels.{DOTS}" = [1]', "limit"),
        (NOISE + f"[search]\nrestarts = {10**15}", "search.restarts"),
        (NOISE + f"[cluster]\nworkers = {10**15}", "cluster.workers"),
    ],
    ids=range(7),
)
def test_a_config_beyond_a_limit_leaves_no_folder(tmp_path, text, cause):
    (tmp_path / "c.toml").write_text(text)
    assert_refused(cli("run", tmp_path / "c.toml", "--out", tmp_path / "out"), cause)
    assert not (tmp_path / "out").exists()


def test_a_huge_top_and_a_deep_override(tmp_path):
    np.savez(tmp_path / "x.npz", a=localopt.tight_scores(3))
    assert_refused(cli("show", tmp_path / "x.npz", "a", "--top", 10**20), "limit is 1,000,000,000")
    assert_refused(cli("run", "--set", f"{DOTS}=1", "--out", tmp_path / "out"), "limit is 50")


@pytest.mark.parametrize("command", [["run", "--out"], ["status"], ["show"], ["report"], ["clean"]])
def test_an_unreadable_folder(tmp_path, monkeypatch, command):
    """The refusals are imitated, since no permission stops a test that runs as root."""
    folder, stat, read = tmp_path / "closed", os.stat, pathlib.Path.open
    (folder / "inside").mkdir(parents=True)

    def refusing(function):
        def refuse(path, *arguments, **options):
            if str(path).startswith(f"{folder}/"):
                raise PermissionError(errno.EACCES, "Permission denied", str(path))
            return function(path, *arguments, **options)

        return refuse

    monkeypatch.setattr(os, "stat", refusing(stat))
    monkeypatch.setattr(pathlib.Path, "open", refusing(read))
    assert_refused(cli(*command, folder, *(["s0"] if command == ["show"] else [])), "Permission denied")


@pytest.mark.processes
@pytest.mark.parametrize("form", ["table", "json"])
def test_output_to_a_full_device(tmp_path, form):
    np.savez(tmp_path / "x.npz", a=localopt.tight_scores(3))
    with open("/dev/full", "w") as full:
        command = [*COMMAND, "count", tmp_path / "x.npz", "--format", form]
        env = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, env=env)
    assert (done.returncode, done.stderr) == (
        2,
        "Error: the output cannot be written: No space left on device\n",
    )


def test_setting_a_zipped_key_takes_its_row(tmp_path):
    zipped = {"datasets.n.signal": [1.0, 2.0, 3.0], "datasets.n.labels.epoch": [1, 5, 25]}
    config = write_config(tmp_path / "c.toml", datasets={"n": noise()}, sweep={"zip": zipped})
    plan = cli("run", config, "--dry-run", "--set", "datasets.n.signal=2").stdout
    assert plan.count("epoch=") == plan.count("epoch=5") == 1
    assert_refused(cli("run", config, "--dry-run", "--set", "datasets.n.signal=7"), "no row has")
    both = ["--set", "datasets.n.signal=7", "--set", "datasets.n.labels.epoch=9"]
    assert "epoch=9" in cli("run", config, "--dry-run", *both).stdout


def test_a_words_escape_characters_do_not_reach_the_terminal(tmp_path):
    np.savez(tmp_path / "x.npz", a=localopt.tight_scores(1))
    (tmp_path / "g.conllu").write_text("1\t\x1b]0;x\x07\t_\tX\t_\t_\t0\t_\t_\t_\n")
    printed = cli(
        "show", tmp_path / "x.npz", "a", "--gold", tmp_path / "g.conllu", "--format", "conllu"
    ).stdout
    assert "\x1b" not in printed
    assert r"\x1b]0;x\x07" in printed


def test_no_table_is_read_on_arrows_own_threads(run_here, monkeypatch):
    """Such a thread can abort the process as it exits: see `localopt.files.parquet`."""
    folder = run_here(datasets={"n": noise()}).folder
    monkeypatch.setattr("pyarrow.parquet.read_table", lambda *_, **__: pytest.fail("a scan was started"))
    assert cli("show", folder, "1").exit_code == 0


@pytest.mark.parametrize(
    ("name", "start", "line"),
    [
        ("x.json.gz", b"[", b'{"scores": [[0, 1], [0, 0]]},\n'),
        ("x.jsonl.gz", b"", b"\n"),
        ("x.csv.gz", b"sentence_id,head,dependent,score\n", b"a,0,1,1\n"),
        ("x.conllu.gz", b"", b"1\tw\t_\tX\t_\t_\t0\t_\t_\t_\n\n"),
    ],
)
def test_a_small_file_that_expands_to_gigabytes_is_refused(tmp_path, name, start, line):
    np.savez(tmp_path / "x.npz", a=localopt.tight_scores(1))
    block = gzip.compress(line * (2**24 // len(line)))
    (tmp_path / name).write_bytes(gzip.compress(start) + block * 250)
    files = [tmp_path / "x.npz", "--gold", tmp_path / name] if "conllu" in name else [tmp_path / name]
    assert_refused(cli("count", *files), "limit")


def test_an_option_takes_a_whole_number_as_people_write_it(tmp_path):
    np.savez(tmp_path / "x.npz", a=localopt.tight_scores(3))
    assert cli("count", tmp_path / "x.npz", "--max-states", "1e6", "--restarts", "2.0").exit_code == 0
    assert cli("count", tmp_path / "x.npz", "--max-states", "1.5").exit_code == 2
