"""localopt deletes or replaces only what it made, and `--out` behaves as a shell's redirection does."""

import bz2
import contextlib
import gzip
import lzma
import os
import pathlib
import re
import shutil
import sqlite3
import stat
import subprocess

import numpy as np
import pytest

import localopt
from localopt.cli import main
from localopt.store.folder import is_kept
from tests.helpers import COMMAND, cli, conllu, noise, write_config, write_scores

FILE = ["a/scores.npz", "--gold", "a/gold.conllu"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A run of two trials, whose inputs have the same names in two folders."""
    monkeypatch.chdir(tmp_path)
    datasets = {}
    for seed, name in enumerate("ab"):
        (tmp_path / name).mkdir()
        write_scores(tmp_path / name / "scores.npz", lengths=(3, 4), seed=10 * seed)
        (tmp_path / name / "gold.conllu").write_text(conllu(("s0", [0, 1, 1]), ("s1", [0, 1, 1, 1 + seed])))
        datasets[name] = {"kind": "scores", "path": f"{name}/scores.npz", "gold": f"{name}/gold.conllu"}
    write_config(tmp_path / "study.toml", datasets=datasets)
    assert cli("run", "study.toml", "--out", "run", "--no-report").exit_code == 0
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and not path.is_symlink()}


# For each command that has --out: its arguments, the name of an output, and the file that it then writes.
COMMANDS = {
    "decode": [(["run", "--trial", "a"], "out.conllu", "out.conllu"), (FILE, "out.conllu", "out.conllu")],
    "show": [
        (["run", "s1", "--trial", "a"], "out.json", "out.json"),
        (["run", "s1", "--trial", "a", "--trial", "b"], "out.conllu", "out.conllu"),
        (["run", "s1", "--trial", "a", "--format", "json"], "out", "out"),
        ([*FILE, "s1"], "out.conllu", "out.conllu"),
    ],
    "compare": [
        (["run"], "out", "out/exports/pairs.csv"),
        ([*FILE, "b/scores.npz"], "out", "out/comparison.html"),
    ],
    "run": [(["study.toml", "--no-report"], "run", "run/words.parquet")],
    "reproduce": [(["run"], "out", "out/sentences.parquet")],
}


def test_every_command_that_has_out_is_tried():
    with_out = {
        name for name, command in main.commands.items() if any(p.name == "out" for p in command.params)
    }
    assert with_out == set(COMMANDS)


@pytest.mark.parametrize(
    ("command", "arguments", "out", "written"),
    [(command, *case) for command, cases in COMMANDS.items() for case in cases],
)
def test_no_out_replaces_an_input_or_a_file_of_a_run(project, unrendered, command, arguments, out, written):
    written = project / written
    written.parent.mkdir(parents=True, exist_ok=True)
    if command == "run":  # Its files have fixed names, so here the input has to lie in their way.
        os.replace("a/gold.conllu", written)
        os.symlink(written, "a/gold.conllu")
        targets = [None]
    else:
        targets = ["a/gold.conllu", "a/scores.npz", "run/sentences.parquet", "run/manifest.json"]
        targets += ["b/gold.conllu", "study.toml"] if "run" in arguments else []
        targets.append(next(project.glob("run/parts/count/*")))
    for target in targets:
        if target:
            written.unlink(missing_ok=True)
            written.symlink_to(project / target)
        before = contents(project)
        result = cli(command, *arguments, "--out", out)
        assert result.exit_code == 2, target
        assert re.search("input|keeps a file of its own|needs a new or empty folder", result.stderr)
        assert contents(project) == before


@pytest.mark.parametrize(
    "target", ["b/gold.conllu", "a/../a/gold.conllu", "run/report.html", "run/summary.parquet"]
)
def test_python_refuses_the_same_names(project, target):
    run, before = localopt.load_run("run"), contents(project)
    with pytest.raises(localopt.InputError, match="Choose another"):
        run.write_conllu(target, "a")
    with pytest.raises(localopt.InputError, match=r"Choose another|names no format"):
        run.landscape("s1", "a").save(target)
    assert contents(project) == before


@pytest.mark.parametrize("name", ["b/gold.conllu", "study.toml"])
def test_an_input_that_has_moved_is_still_not_replaced(project, name):
    os.rename(name, "moved")
    with pytest.raises(localopt.InputError, match="is one of the inputs"):
        localopt.load_run("run").write_conllu("moved", "a")


@pytest.mark.processes
def test_a_table_that_a_function_opens_by_its_address_is_an_input(tmp_path, run_here):
    with contextlib.closing(sqlite3.connect(tmp_path / "my table.db")) as table:
        table.execute("create table bonus (tree)")
    address = (tmp_path / "my table.db").as_uri()
    (tmp_path / "model.py").write_text(
        f"import sqlite3\nsqlite3.connect('{address}?mode=ro', uri=True)\n"
        "def score(trees, sentence):\n    return trees[:, 1]\n"
    )
    run = run_here(datasets={"n": noise(1, [2], tree_scorer="model.py:score")})
    with pytest.raises(localopt.InputError, match="is one of the inputs"):
        run.write_conllu(tmp_path / "my table.db")


def test_a_users_own_name_in_a_run_folder_is_written(project):
    assert cli("decode", "run", "--trial", "a", "--out", "run/exports/a.conllu").exit_code == 0
    assert (project / "run/exports/a.conllu").read_text() == cli("decode", *FILE).stdout


def test_out_writes_through_a_link_and_keeps_the_mode(project):
    (project / "old.conllu").write_text("earlier")
    (project / "old.conllu").chmod(0o640)
    (project / "link").symlink_to("old.conllu")
    cli("decode", *FILE, "--out", "link")
    assert (project / "link").is_symlink()
    assert (project / "old.conllu").read_text() == cli("decode", *FILE, "--out", "-").stdout
    assert stat.S_IMODE((project / "old.conllu").stat().st_mode) == 0o640


@pytest.mark.parametrize("arguments", [["decode", *FILE], ["show", *FILE, "s1", "--format", "json"]])
def test_out_writes_into_a_pipe(project, arguments):
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        assert cli(*arguments, "--out", "pipe").exit_code == 0
        assert reader.read().decode() == cli(*arguments).stdout
    assert (project / "pipe").is_fifo()


@pytest.mark.processes
def test_the_device_of_standard_output_adds_to_the_file_that_it_leads_to(project):
    (project / "all.conllu").write_text("# earlier\n")
    with open("all.conllu", "a") as file:
        subprocess.run([*COMMAND, "decode", *FILE, "--out", "/dev/stdout"], stdout=file, check=True)
    assert (project / "all.conllu").read_text() == "# earlier\n" + cli("decode", *FILE).stdout


@pytest.mark.parametrize(("suffix", "library"), [("gz", gzip), ("xz", lzma), ("bz2", bz2)])
def test_out_compresses(project, suffix, library):
    cli("decode", *FILE, "--out", f"all.conllu.{suffix}")
    cli("show", *FILE, "s1", "--out", f"one.json.{suffix}")
    assert library.decompress((project / f"all.conllu.{suffix}").read_bytes()).startswith(b"# sent_id = s0")
    one = library.decompress((project / f"one.json.{suffix}").read_bytes()).decode()
    assert one == cli("show", *FILE, "s1", "--format", "json").stdout


@pytest.mark.parametrize("name", [".", "a", "preds/", "~", ""])
def test_a_folder_gets_a_message(project, name):
    for arguments in (["decode", *FILE], ["show", *FILE, "s1"]):
        result = cli(*arguments, "--out", name)
        assert (result.exit_code, "names a folder" in result.stderr) == (2, True)
    assert not (project / "preds").exists()


def test_the_home_folder_is_the_same_in_every_command(project, unrendered, monkeypatch):
    monkeypatch.setenv("HOME", str(project))
    monkeypatch.chdir("a")
    for words in (
        "init ~/new.toml",
        "run ~/study.toml --out ~/again --reuse ~/run --no-report",
        "status ~/again",
        "clean ~/again",
        "report ~/again ~/run",
        "count ~/a/scores.npz --gold ~/a/gold.conllu",
        "decode ~/again --trial a --out ~/a.conllu",
        "show ~/again s1 --trial a --out ~/a.json",
        "compare ~/again --out ~/compared",
    ):
        assert cli(*words.split()).exit_code == 0, words
    assert {"new.toml", "again", "a.conllu", "a.json", "compared"} <= set(os.listdir(project))
    assert not (project / "a/~").exists()


@pytest.mark.parametrize("option", [["--forbidden-below", "0"], ["--seed", "0"], ["--precision", "0"]])
def test_an_option_of_score_files_is_refused_for_a_run_even_if_it_is_zero(project, option):
    result = cli("decode", "run", "--trial", "a", *option)
    assert (result.exit_code, f"{option[0]} does not apply" in result.stderr) == (2, True)


def test_a_misspelt_table_is_refused_and_one_that_the_run_lacks_is_empty(project):
    run = localopt.load_run("run")
    with pytest.raises(localopt.InputError, match="did you mean 'sentences'"):
        run.table("sentence")
    assert run.table("restarts").empty


@pytest.mark.parametrize("name", ["scores.npz", "gold.conllu"])
def test_an_input_that_was_overwritten_with_another_trials_is_refused(project, name):
    shutil.copy(project / "b" / name, project / "a" / name)
    with pytest.raises(localopt.InputError, match=f"a/{name} has changed"):
        localopt.load_run("run").write_conllu("parsed.conllu", "a")


def test_a_saved_config_that_points_to_another_trials_input_changes_nothing(project):
    counted, config = localopt.load_run("run").scores("s1", "a"), project / "run/config.toml"
    config.write_text(config.read_text().replace("a/scores.npz", "b/scores.npz"))
    assert np.array_equal(localopt.load_run("run").scores("s1", "a"), counted)


def test_a_run_and_clean_leave_a_users_files_alone(run_here, unrendered):
    folder = run_here(datasets={"n": noise()}, with_report=True).folder
    names = ["scratch/notes.txt", "exports/mine.tex", "models/mine.npz", "parts/notes.txt", "jobs/submit.sh"]
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("mine")
    write_scores(folder / "scratch/input.npz")
    run_here(datasets={"s": {"kind": "scores", "path": "out/scratch/input.npz"}})
    assert cli("clean", folder).exit_code == 0
    assert [(folder / name).read_text() for name in names] == ["mine"] * len(names)
    assert sorted(os.listdir(folder / "scratch")) == ["input.npz", "notes.txt"]
    assert os.listdir(folder / "exports") == ["mine.tex"]
    assert (folder / "history/001/exports/summary.tex").exists()


def test_every_file_that_a_run_writes_is_known_for_its_own(run_here, unrendered):
    folder = run_here(
        datasets={"n": noise(12, (5, 8, 11), signal=1.0)},
        search={"restarts": 5},
        landscape={"samples": 5},
        sweep={"grid": {"datasets.n.root_bias": [0.0, -1.0]}},
        with_report=True,
    ).folder
    assert [path for path in contents(folder) if not is_kept(folder, path)] == []


@pytest.mark.parametrize("step", ["run", "clean"])
def test_the_copies_of_a_killed_run_are_removed(project, step):
    copy = project / "run/scratch" / ("0" * 32) / f"{'1' * 32}.arrow"
    copy.parent.mkdir(parents=True)
    copy.write_bytes(np.zeros(2**17).tobytes())
    if step == "run":
        cli("run", "study.toml", "--out", "run", "--no-report")
    else:
        assert "Would remove 1.00 MiB" in cli("clean", "run", "--dry-run").stdout
        assert copy.exists()
        assert "Removed 1.00 MiB" in cli("clean", "run").stdout
    assert not (project / "run/scratch").exists()


def test_a_run_that_starts_on_a_full_disk_does_not_lock_itself_out(run_here, monkeypatch):
    def no_room(path, *arguments, **options):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, contextlib.suppress(localopt.RunError):
        patch.setattr(pathlib.Path, "write_text", no_room)
        run_here(datasets={"n": noise()})
        pytest.fail("the disk was not full")
    assert len(run_here(datasets={"n": noise()}).sentences) == 12
