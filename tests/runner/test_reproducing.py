"""A run reproduces wherever it and its inputs have moved, and whatever differs is named."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import localopt
from localopt.files import recorded
from localopt.files.inputs import fingerprint
from tests.datasets.formats import write
from tests.helpers import STUDY, STUDY_LENGTHS, cli, noise, write_config, write_scores, write_study

FEW = Path(__file__).parents[1] / "fixtures/format-1/few.conllu"
TRIAL = "p (language=tr, run=2, epoch=5)"
RUN = Path("project/results/study")


@pytest.fixture
def study(tmp_path, monkeypatch):
    """A finished study in RUN, beside its inputs."""
    monkeypatch.chdir(tmp_path)
    write_study(tmp_path / "project")
    settings = {"search": {"restarts": 5}, "landscape": {"samples": 2}, "sweep": {"replicates": ["run"]}}
    config = write_config(Path("project/study.toml"), datasets={"p": STUDY}, **settings)
    assert cli("run", config, "--out", RUN, "--no-report").exit_code == 0


def scattered(folder, target):
    """Move every file below a folder into another, under a name that says nothing."""
    target.mkdir(exist_ok=True)
    for number, path in enumerate(sorted(path for path in folder.rglob("*") if path.is_file())):
        path.rename(target / f"{folder.name}-{number}.bin")


def contents(folder):
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")
    }


def edit(path, change):
    table = pd.read_parquet(path)
    changed = change(table)
    (table if changed is None else changed).to_parquet(path)


def edit_manifest(folder, change):
    manifest = json.loads((folder / "manifest.json").read_text())
    change(manifest)
    (folder / "manifest.json").write_text(json.dumps(manifest))


def test_a_moved_run_reproduces_from_renamed_inputs(study, executor_flags):
    expected = localopt.load_run(RUN).scores("s3", TRIAL)
    moved = RUN.rename("moved")
    for name in ("ckpt", "ud"):
        scattered(Path("project", name), Path(name))
    before, inputs = contents(moved), ["--inputs", "ckpt", "--inputs", "ud"]

    result = cli("reproduce", moved, *inputs, *executor_flags)
    assert (result.exit_code, "all results are the same" in result.stdout) == (0, True)
    assert contents(moved) == before
    assert np.array_equal(localopt.load_run(moved, inputs=["ckpt", "ud"]).scores("s3", TRIAL), expected)
    for command in (["show", moved, "s3"], ["decode", moved]):
        assert "--inputs" in cli(*command, "--trial", TRIAL).stderr
        assert "tr7" in cli(*command, "--trial", TRIAL, *inputs).stdout


@pytest.mark.usefixtures("unrendered")
def test_a_report_draws_its_sentences_from_inputs_that_have_moved(study):
    scattered(Path("project/ckpt"), Path("data"))
    assert "--inputs" in cli("report", RUN).stderr
    assert "not drawn" not in cli("report", RUN, "--inputs", "data").stderr
    assert (RUN / "exports/sentence_1.tex").exists()
    assert localopt.load_run(RUN).manifest["home"] is None


def test_a_project_that_moved_whole_needs_no_option(study):
    shutil.move("project", "elsewhere")
    write_scores(Path("elsewhere/ckpt/en/run1/epoch3.npz"), STUDY_LENGTHS, seed=3)
    assert localopt.reproduce("elsewhere/results/study").empty
    assert cli("show", "elsewhere/results/study", "--hardest").exit_code == 0


@pytest.mark.parametrize(
    ("table", "column", "place"),
    [
        ("sentences", "uas", "sentence s11"),
        ("branches", "optima", "sentence s11, entry_word"),
        ("words", "optimum_share", "sentence s11, word 7"),
        ("summary", "uas", "epoch=5)"),
        ("restarts", "uas", "restarts 5"),
        ("decoders", "uas", "decoder "),
        ("groups", "mean", "p (language=tr, epoch=5), metric "),
    ],
)
def test_one_edited_cell_is_named(study, table, column, place):
    path = RUN / f"{table}.parquet"
    frame = pd.read_parquet(path)
    row = frame[column].last_valid_index()
    true, wrong = frame[column][row], np.nextafter(frame[column][row], np.inf)
    edit(path, lambda frame: frame.assign(**{column: frame[column].mask(frame.index == row, wrong)}))

    result = cli("reproduce", RUN)
    assert result.exit_code == 1
    assert all(text in result.stdout for text in ("differs in 1 cell.", place, str(wrong), str(true)))
    assert cli("clean", RUN).exit_code == 0
    assert f"digests: {table}.parquet." in cli("status", RUN).stdout


def test_python_gets_a_row_for_each_cell(study):
    def change(frame):
        frame.loc[frame.index[-1], ["best_score", "text"]] = [None, "Other words"]
        frame.at[0, "best_heads"] = [0, 0, 0]

    true = localopt.load_run(RUN).sentences
    edit(RUN / "sentences.parquet", change)
    differences = localopt.reproduce(RUN).set_index("column", drop=False)
    assert list(differences) == ["table", "trial", "sentence_id", "column", "stored", "fresh"]
    assert set(differences.column) == {"best_score", "text", "best_heads"}
    best_score = ["sentences", TRIAL, "s11", "best_score", None, true.best_score.iloc[-1]]
    assert differences.loc["best_score"].tolist() == best_score
    assert differences.fresh["best_heads"] == true.best_heads[0].tolist()


@pytest.mark.parametrize(
    ("change", "columns"),
    [
        (lambda frame: frame[::-1].reset_index(drop=True), set()),
        (lambda frame: frame.astype({"position": float, "n_words": float}), set()),
        (lambda frame: frame.drop(columns="uas"), {"uas"}),
        (lambda frame: frame.assign(bonus=1), {"bonus"}),
        (lambda frame: frame.assign(epoch=frame.epoch + 1), {"epoch"}),
        (lambda frame: frame[:-1], {"position", "uas"}),
        (lambda frame: pd.concat([frame, frame[:1]], ignore_index=True), {"position", "uas"}),
        (lambda frame: frame.drop(columns="position"), {"position", "uas"}),
    ],
)
def test_rows_and_columns_that_are_missing_or_spare_are_differences(study, change, columns):
    edit(RUN / "sentences.parquet", change)
    found = set(localopt.reproduce(RUN).column)
    assert found >= columns if "position" in columns else found == columns


def test_a_changed_or_missing_input_is_named_with_its_size_and_digest(study):
    changed, missing = Path("project/ckpt/en/run1/epoch2.npz"), Path("project/ud/tr-test.conllu")
    files = [fingerprint(path) for path in (changed, missing)]
    write_scores(changed, STUDY_LENGTHS, seed=1)
    missing.unlink()
    result = cli("reproduce", RUN, "--inputs", "project")
    assert result.exit_code == 2
    for file, line in zip(files, result.stderr.splitlines(), strict=False):
        assert str(file.path) in line
        assert f"{file.size:,} bytes, and the SHA-256 digest {file.sha256}" in line
    assert "no such folder" in cli("reproduce", RUN, "--inputs", "typo").stderr


def test_an_input_that_is_put_back_is_found_by_the_same_run(study):
    run, gold = localopt.load_run(RUN), Path("project/ud/tr-test.conllu")
    content = gold.read_bytes()
    gold.write_bytes(content.upper())
    with pytest.raises(localopt.InputError, match="changed"):
        run.scores("s0", TRIAL)
    gold.write_bytes(content)
    assert run.scores("s0", TRIAL).shape == (4, 4)


def test_only_files_of_the_right_size_are_hashed_and_each_once(study, monkeypatch):
    scattered(Path("project/ckpt"), Path("data"))
    Path("data/large.npz").write_bytes(bytes(100_000))
    Path("data/circle").symlink_to("..")
    hashed, honest = [], recorded.digest_of_file
    monkeypatch.setattr(recorded, "digest_of_file", lambda path: hashed.append(path.name) or honest(path))
    assert localopt.reproduce(RUN, "data", limit=1).empty
    assert sorted(hashed) == sorted(
        [*(f"ckpt-{n}.bin" for n in range(10)), "en-test.conllu", "tr-test.conllu"]
    )


@pytest.mark.parametrize("path", ["npy", "npy/s[0-2].npy", "**/s?.npy", "table", "~/npy", "../data/npy/*"])
def test_a_folder_or_a_glob_keeps_the_files_and_the_names_that_it_had(tmp_path, monkeypatch, path):
    data = tmp_path / "data"
    (data / "npy").mkdir(parents=True)
    matrices = write_scores(data / "other.npz")
    write(data, "csv-long", matrices, [4, 6, 9, 5])
    for name, rows in pd.read_csv(data / "scores.csv").groupby("sentence_id"):
        np.save(data / f"npy/{name}.npy", matrices[name])
        (data / f"table/sentence_id={name}").mkdir(parents=True)
        rows.drop(columns="sentence_id").to_parquet(
            data / f"table/sentence_id={name}/part.parquet", index=False
        )
    monkeypatch.setenv("HOME", str(data))
    datasets = {"p": {"kind": "scores", "path": path}, "other": {"kind": "scores", "path": "other.npz"}}
    run = localopt.run({"paths_from": data, "datasets": datasets}, tmp_path / "run", report=False)

    monkeypatch.setenv("HOME", str(tmp_path / "another"))
    scattered(data, tmp_path / "inputs")
    np.save(data / "npy/s9.npy", matrices["s0"])
    assert localopt.reproduce(run.folder, [tmp_path / "inputs"]).empty
    assert localopt.load_run(run.folder, inputs=[tmp_path / "inputs"]).scores("s1", "p").shape == (7, 7)


@pytest.mark.parametrize("home", ["another", "project"])
def test_a_path_from_home_is_told_from_the_same_path_in_the_project(tmp_path, monkeypatch, home):
    for seed, name in enumerate(("home", "project")):
        (tmp_path / name).mkdir()
        write_scores(tmp_path / name / "x.npz", seed=10 * seed)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    datasets = {name: {"kind": "scores", "path": name} for name in ("~/x.npz", "x.npz")}
    run = localopt.run(
        {"paths_from": tmp_path / "project", "datasets": datasets}, tmp_path / "run", report=False
    )
    monkeypatch.setenv("HOME", str(tmp_path / home))
    assert localopt.reproduce(run.folder).empty


def test_a_limit_goes_by_position_and_not_by_the_order_of_rows(study):
    edit(RUN / "sentences.parquet", lambda frame: frame[::-1].reset_index(drop=True))
    assert localopt.reproduce(RUN, limit=2).empty
    edit(RUN / "branches.parquet", lambda frame: frame.drop(columns="position"))
    assert set(localopt.reproduce(RUN, limit=2).table) == {"branches"}


def test_a_limit_checks_the_first_sentences_of_each_trial(tmp_path, run_here):
    write_scores(tmp_path / "x.npz")
    scores = {"kind": "scores", "path": "x.npz"}
    run = run_here(datasets={"n": noise(), "short": scores | {"max_words": 5}, "one": scores | {"limit": 1}})
    edit(run.folder / "sentences.parquet", lambda frame: frame.assign(optima=frame.optima + frame.position))
    edit(run.folder / "summary.parquet", lambda frame: frame.assign(sentences=0))
    differences = localopt.reproduce(run.folder, limit=2, out=tmp_path / "fresh")
    assert differences[["trial", "sentence_id"]].to_numpy().tolist() == [["n", "1"], ["short", "s3"]]
    fresh = localopt.load_run(tmp_path / "fresh")
    assert fresh.summary.sentences.tolist() == [2, 2, 1]
    assert np.array_equal(fresh.scores("1", "n"), run.scores("1", "n"))


def test_no_stored_work_or_model_is_used(tmp_path, run_here):
    dataset = {"kind": "treebank", "train": FEW, "path": FEW, "allow_test_in_train": True, "epochs": 1}
    run = run_here(datasets={"t": dataset})
    assert cli("reproduce", run.folder, "--out", tmp_path / "fresh").exit_code == 0
    fresh = localopt.load_run(tmp_path / "fresh")
    assert "train" in set(fresh.tasks.kind)
    assert not set(fresh.tasks.task) & set(run.tasks.task)
    for out, cause in ((fresh.folder, "new or empty"), (run.folder / "again", "changes nothing")):
        result = cli("reproduce", run.folder, "--out", out)
        assert (result.exit_code, cause in result.stderr) == (2, True)


def test_the_runs_cluster_is_never_followed(run_here, monkeypatch):
    run = run_here(datasets={"n": noise()})
    cluster = '\n[cluster]\nkind = "slurm"\nworkers = 100\n'
    edit_manifest(run.folder, lambda manifest: manifest.update(config=manifest["config"] + cluster))
    (run.folder / "config.toml").write_text(cluster)
    monkeypatch.setattr("localopt.executors.executor.Executor._start", lambda *_: pytest.fail("a cluster"))
    assert cli("reproduce", run.folder).exit_code == 0


def test_a_function_runs_only_if_that_is_allowed(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    (project / "weights.py").write_text("WEIGHT = 0.3\n")
    (project / "model.py").write_text(
        f"import weights\nopen({str(tmp_path / 'ran')!r}, 'w').close()\n"
        "def score(trees, sentence):\n    assert sentence.id != '1'\n"
        "    return weights.WEIGHT * trees[:, 1]\n"
    )
    config = {"paths_from": project, "datasets": {"n": noise(2, [3], tree_scorer="model.py:score")}}
    assert localopt.run(config, project / "run", report=False).summary.failed.tolist() == [1]
    (tmp_path / "ran").unlink()
    moved = project.rename(tmp_path / "moved") / "run"

    refused = cli("reproduce", moved)
    assert (refused.exit_code, "--run-function" in refused.stderr) == (2, True)
    assert not (tmp_path / "ran").exists()
    assert cli("reproduce", moved, "--run-function").exit_code == 0
    assert (tmp_path / "ran").exists()


def test_an_unfinished_run_cannot_be_tried(run_here):
    run = run_here(datasets={"n": noise()})
    edit_manifest(run.folder, lambda manifest: manifest.update(state="interrupted"))
    result = cli("reproduce", run.folder)
    assert (result.exit_code, "has not finished" in result.stderr) == (2, True)


def test_the_versions_that_differ_are_named(study):
    manifest = localopt.load_run(RUN).manifest
    assert manifest["command"] == f"localopt run project/study.toml --out {RUN} --no-report"
    assert manifest["platform"]
    edit(RUN / "summary.parquet", lambda frame: frame.assign(uas=1.0))
    assert "libraries are the same" in cli("reproduce", RUN).stdout
    edit_manifest(RUN, lambda manifest: manifest["versions"].update(scipy="0.1"))
    assert (
        f"differ: scipy was 0.1, and is now {manifest['versions']['scipy']}." in cli("reproduce", RUN).stdout
    )


@pytest.mark.usefixtures("unrendered")
def test_the_report_has_no_absolute_path_and_warns_of_an_edited_table(tmp_path):
    project = tmp_path / "author/project"
    write_study(project, epochs=[("en", (1, 2))], runs=[1])
    (project / "model.py").write_text("def score(trees, sentence):\n    open(__file__ + '.missing')\n")
    datasets = {
        "p": STUDY,
        "pooled": {"kind": "scores", "path": "ckpt/en/run1/*.npz"},
        "outside": {
            "kind": "scores",
            "path": shutil.copy(project / "ckpt/en/run1/epoch1.npz", project.parent),
        },
        "fails": noise(1, [2], tree_scorer=f"{project}/model.py:score"),
    }
    run = localopt.run({"paths_from": project, "datasets": datasets}, tmp_path / "run")
    page = (run.folder / "report.html").read_text(encoding="utf-8")
    assert str(tmp_path) not in page
    assert all(text in page for text in (">ud/en-test.conllu, SHA-256", "…/epoch1.npz", "model.py.missing"))
    assert "changed since" not in page + cli("status", run.folder).stdout

    edit(run.folder / "summary.parquet", lambda frame: frame.assign(uas=1.0))
    assert "digests: summary.parquet." in cli("report", run.folder).stderr
    assert "digests: summary.parquet." in (run.folder / "report.html").read_text(encoding="utf-8")
