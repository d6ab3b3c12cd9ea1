"""A `path` with names in braces makes a trial of each match."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import localopt
from localopt.config import sweeps
from localopt.config.loading import parse_override
from localopt.runner.trials import load_config, schema
from tests.helpers import (
    STUDY,
    STUDY_LENGTHS,
    assert_same_tables,
    cli,
    new_tasks,
    write_config,
    write_scores,
    write_study,
)

FEW = Path(__file__).parents[1] / "fixtures/format-1/few.conllu"
MATCHES = [
    (language, run, epoch)
    for language, epochs in (("en", (1, 2, 10)), ("tr", (1, 5)))
    for run in (1, 2)
    for epoch in epochs
]


@pytest.fixture
def listed(tmp_path):
    """Make empty files, and give the settings of the trials that a dataset then has."""

    def trials(files, overrides=(), sweep=None, **dataset):
        for name in files.split():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()
        table = {"paths_from": tmp_path, "datasets": {"p": {"kind": "scores"} | dataset}, "sweep": sweep}
        config = load_config(table, list(map(parse_override, overrides)))
        return [variant.config.datasets["p"] for variant in sweeps.expand(config, schema())]

    return trials


def test_a_study_from_a_pattern_equals_the_same_written_out(tmp_path, run_here):
    write_study(tmp_path)
    shared = {"search": {"restarts": 5}}
    sweep = {"replicates": ["run"], "grid": {"count.single_root": [False, True]}}
    run = run_here(datasets={"p": STUDY}, sweep=sweep, **shared)

    languages, runs, epochs = map(list, zip(*MATCHES, strict=True))
    lists = {
        "path": [f"ckpt/{language}/run{run}/epoch{epoch}.npz" for language, run, epoch in MATCHES],
        "gold": [f"ud/{language}-test.conllu" for language in languages],
        "labels.language": languages,
        "labels.run": runs,
        "labels.epoch": epochs,
    }
    zipped = {f"datasets.p.{key}": values for key, values in lists.items()}
    in_full = run_here("full", datasets={"p": {"kind": "scores"}}, sweep=sweep | {"zip": zipped}, **shared)
    assert_same_tables(run.folder, in_full.folder)
    assert run.summary.trial[2] == "p (single_root=false, language=en, run=1, epoch=10)"
    assert run.groups.query("metric == 'uas'").replicates.tolist() == [2] * 10


def test_only_a_new_checkpoint_is_computed(tmp_path, run_here):
    write_study(tmp_path)
    first = run_here(datasets={"p": STUDY})
    write_scores(tmp_path / "ckpt/en/run1/epoch3.npz", STUDY_LENGTHS, seed=7)
    later = run_here(datasets={"p": STUDY})
    assert set(new_tasks(later, first).trial) == {"p (language=en, run=1, epoch=3)"}
    assert first.scores("s1", first.summary.trial[2]).shape == (7, 7)


@pytest.mark.usefixtures("unrendered")
def test_two_languages_are_never_paired(tmp_path, run_here):
    write_study(tmp_path)
    run = run_here(datasets={"p": STUDY}, sweep={"replicates": ["run"]}, with_report=True)
    pairs = localopt.compare(run)
    assert len(pairs) == 2 * (3 + 1)
    assert (pairs.trial_a.str.contains("=en") == pairs.trial_b.str.contains("=en")).all()
    assert "en → tr" not in (run.folder / "report.html").read_text(encoding="utf-8")
    names = [f"p (language={language}, run=1, epoch=1)" for language in ("en", "tr")]
    with pytest.raises(localopt.InputError, match="differ in length or in words"):
        localopt.compare(run, trials=names)
    shown = cli("show", run.folder, "s1", "--trial", names[0], "--trial", names[1])
    assert "not the same sentence" in shown.stderr


def test_the_dry_run_lists_the_matches(tmp_path):
    write_study(tmp_path)
    config = write_config(tmp_path / "study.toml", datasets={"p": STUDY})
    printed = cli("run", config, "--dry-run", "--set", "datasets.p.labels.language=tr").stdout
    assert [word for word in printed.split() if word.endswith(".npz")] == [
        f"ckpt/tr/run{run}/epoch{epoch}.npz" for run in (1, 2) for epoch in (1, 5)
    ]


def test_treebanks_match_too_and_the_training_file_is_no_trial(tmp_path, run_here):
    for name in ("train", "dev", "test"):
        shutil.copy(FEW, tmp_path / f"{name}.conllu")
    dataset = {"kind": "treebank", "train": "train.conllu", "path": "{part}.conllu", "epochs": 1}
    run = run_here(datasets={"t": dataset | {"allow_test_in_train": True}})
    assert run.summary.part.tolist() == ["dev", "test"]


def test_a_folder_is_one_trial(tmp_path, run_here):
    for epoch in (1, 2):
        (tmp_path / f"epoch{epoch}").mkdir()
        for name, matrix in write_scores(tmp_path / "x.npz", seed=10 * epoch).items():
            np.save(tmp_path / f"epoch{epoch}/{name}.npy", matrix)
    run = run_here(datasets={"p": {"kind": "scores", "path": "epoch{epoch}"}})
    assert run.summary[["epoch", "sentences"]].to_numpy().tolist() == [[1, 4], [2, 4]]


@pytest.mark.parametrize(
    ("texts", "labels"),
    [
        ("10 9 007 -1", [-1, 7, 9, 10]),
        ("1e-3 0.5 2 .25", [0.001, 0.25, 0.5, 2]),
        ("10 9 best", ["9", "10", "best"]),
        ("1 nan", ["1", "nan"]),
        ("1 1_0", ["1", "1_0"]),
        ("1 1e999", ["1", "1e999"]),
        ("1 99999999999999999999", ["1", "99999999999999999999"]),
    ],
)
def test_a_label_is_a_number_if_all_its_values_are(listed, texts, labels):
    trials = listed(" ".join(f"x{text}.npz" for text in texts.split()), path="x{value}.npz")
    assert repr([trial.labels["value"] for trial in trials]) == repr(labels)


@pytest.mark.parametrize(
    ("files", "path", "paths"),
    [
        ("a/1.npz a/b/2.npz a/.3.npz", "a/{n}.npz", "a/1.npz"),
        ("en/en-1.npz en/tr-2.npz", "{language}/{language}-{n}.npz", "en/en-1.npz"),
        ("1-1.npz 1-2.npz", "{n}-{n}.npz", "1-1.npz"),
        (
            "2026/e1-loss0.3.npz 2027/e2-loss0.1.npz",
            "*/e{n}-loss*.npz",
            "2026/e1-loss0.3.npz 2027/e2-loss0.1.npz",
        ),
        ("a/b/e1.npz e2.npz", "**/e{n}.npz", "a/b/e1.npz e2.npz"),
        ("e[1]+(2).npz e1+(3).npz", "e[1]+({n}).npz", "e[1]+(2).npz"),
        ("1/x.npz 2/y.npz 3", "{n}/x.npz", "1/x.npz"),
        ("w/a/x.npz w/README.md", "w/{model}/", "w/a"),
        ("{n}.npz 1.npz", "{n}.npz", "{n}.npz"),
        ("{n}/a.npz 1/a.npz", "{n}/*.npz", "{n}/*.npz"),
        ("{v}/e1.npz w/e2.npz", "{v}/e{n}.npz", "{v}/e1.npz"),
        ("{a}.npz", "{n}.npz", "{a}.npz"),
    ],
)
def test_what_a_pattern_matches(listed, files, path, paths):
    assert [trial.path for trial in listed(files, path=path)] == paths.split()


def test_a_pattern_may_start_at_home_or_at_the_root(listed, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert [trial.path for trial in listed("home/e1.npz", path="~/e{n}.npz")] == ["~/e1.npz"]
    assert [trial.path for trial in listed("", path=f"{tmp_path}/home/e{{n}}.npz")] == [
        f"{tmp_path}/home/e1.npz"
    ]


def test_the_other_paths_are_filled_in_and_are_no_trials(listed):
    (trial,) = listed(
        "en/e3.npz en/e3.relations.npz en/e3.extra.npz en/names.txt en/model.py",
        path="{language}/e{epoch}.npz",
        siblings="{language}/e{epoch}.npz",
        relations="{language}/e{epoch}.relations.npz",
        relation_names="{language}/names.txt",
        arrays={"extra": "{language}/e{epoch}.extra.npz"},
        tree_scorer="{language}/model.py:score",
    )
    assert trial.labels == {"language": "en", "epoch": 3}
    assert (trial.siblings, trial.relations) == ("en/e3.npz", "en/e3.relations.npz")
    assert (trial.arrays, trial.tree_scorer) == ({"extra": "en/e3.extra.npz"}, "en/model.py:score")


@pytest.mark.parametrize(
    ("settings", "paths"),
    [
        ({"overrides": ["datasets.p.labels.epoch=2"]}, "en2 tr02"),
        ({"overrides": ["datasets.p.labels.epoch=02"]}, "tr02"),
        ({"labels": {"language": "en", "size": "large"}}, "en1 en2"),
        ({"sweep": {"grid": {"datasets.p.labels.epoch": [2, 1]}}}, "en2 tr02 en1"),
    ],
)
def test_a_stated_label_chooses_matches(listed, settings, paths):
    trials = listed("en-1 en-2 tr-02", path="{language}-{epoch}", **settings)
    assert [trial.path.replace("-", "") for trial in trials] == paths.split()


def test_only_the_chosen_matches_decide_whether_a_label_is_a_number(listed):
    trials = listed("en-1 en-2 tr-best", path="{language}-{epoch}", labels={"language": "en"})
    assert [trial.labels["epoch"] for trial in trials] == [1, 2]


def test_small_sets_without_gold_trees_are_not_paired_if_a_length_differs(tmp_path, run_here):
    write_scores(tmp_path / "en.npz", [3, 4, 5])
    write_scores(tmp_path / "tr.npz", [3, 4, 6])
    with pytest.raises(localopt.InputError, match="differ in length"):
        localopt.compare(run_here(datasets={"p": {"kind": "scores", "path": "{language}.npz"}}))


@pytest.mark.parametrize(
    ("files", "dataset", "message"),
    [
        ("x.npz", {"path": "e{n}.npz"}, r"datasets.p: path: no file or folder matches /.*/e\{n\}.npz"),
        ("e1 e2 g1", {"path": "e{n}", "gold": "g{n}"}, "gold: /.*/g2 is missing, and the match e2 needs it"),
        (
            "e1 g1",
            {"path": "e{n}", "gold": "g{m}"},
            r"g\{m\} has the name \{m\}, but `path`, which is e\{n\}",
        ),
        ("e1 g1", {"path": "e1", "gold": "g{n}"}, r"g\{n\} has the name \{n\}, but `path`, which is e1"),
        ("e1 e01", {"path": "e{n}"}, "e01 and e1 have the same labels, n=1"),
        ("1/a 1/b", {"path": "{n}/*"}, "1/a and 1/b have the same labels"),
        ("e001", {"path": "e{n:03d}"}, r"\{n:03d\} is not a plain name"),
        ("e1 e2", {"path": "e{n}", "labels": {"n": 3}}, "no match of `path` has the value 3.* have 1 and 2"),
    ],
)
def test_a_fault_names_the_files(listed, files, dataset, message):
    with pytest.raises(localopt.InputError, match=message):
        listed(files, **dataset)


def test_matches_count_against_the_limit_on_trials(listed, monkeypatch):
    monkeypatch.setattr(sweeps, "MAX_TRIALS", 3)
    with pytest.raises(localopt.InputError, match="4 trials"):
        listed("e1 e2", path="e{n}", sweep={"grid": {"seed": [0, 1]}})


@pytest.mark.parametrize("gold", [{}, {"gold": "ud/en-test.conllu"}, {"gold": str(FEW)}])
def test_a_glob_over_checkpoints_points_to_patterns(tmp_path, gold):
    write_study(tmp_path)
    dataset = {"kind": "scores", "path": "ckpt/en/run1/*.npz"} | gold
    said = cli("run", write_config(tmp_path / "glob.toml", datasets={"p": dataset}), "--dry-run").stderr
    assert "epoch2.npz have ids in common" in said
    assert "write `path` as a pattern" in said
