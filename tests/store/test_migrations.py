"""A folder of every released format opens whole, reports and resumes."""

import re
import shutil
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import localopt
from localopt.store.manifest import FORMAT_VERSION
from tests.helpers import assert_same_tables, cli, new_tasks

FIXTURES = Path(__file__).parents[1] / "fixtures"


def copied(tmp_path, fixture, run="run"):
    return Path(shutil.copytree(FIXTURES / fixture, tmp_path / "fixture")) / run


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.usefixtures("unrendered")
def test_a_folder_opens_whole(tmp_path, version):
    folder = copied(tmp_path, f"format-{version}")
    run = localopt.load_run(folder)
    assert run.sentences.optima_exact[run.sentences.dataset == "tight"].tolist() == ["4", str(2**69)]
    assert list(run.sentences) == list(pd.read_parquet(folder / "sentences.parquet"))
    assert run.words.empty == run.groups.empty == (version == 1)
    assert "climb_share" in run.words
    assert "sd" in run.groups
    assert cli("report", folder).exit_code == 0
    assert "is complete." in cli("status", folder).stdout
    for row in run.sentences[run.sentences.status == "exact"].itertuples():
        assert localopt.count_optima(run.scores(row.sentence_id, row.trial)).value == row.optima
    same = localopt.compare(folder, folder)
    assert len(same) == 4
    assert not same[["fewer", "more", "log2_ratio"]].any().any()


@pytest.mark.parametrize("name", ["run", "files"])
def test_format_1_runs_again_and_gets_its_exact_counts_back(tmp_path, client, name):
    folder = copied(tmp_path, "format-1", name)
    stored = localopt.load_run(folder)
    config = as_it_is_run_today(folder)
    resumed = localopt.run(config, folder, client, report=False)
    exact = stored.sentences.status == "exact"
    unchanged = stored.sentences.columns.drop(["bound", "log2_bound", "fraction_of_bound"])
    pd.testing.assert_frame_equal(
        resumed.sentences.loc[exact, unchanged], stored.sentences.loc[exact, unchanged]
    )
    assert localopt.load_run(folder / "history/001").sentences.equals(stored.sentences)
    assert_same_tables(folder, localopt.run(config, tmp_path / "fresh", client, report=False).folder)


@pytest.mark.usefixtures("unrendered")
def test_a_format_1_report_corrects_the_single_root_bound(tmp_path):
    folder = copied(tmp_path, "format-1", "files")
    printed = cli("report", folder).stdout
    assert re.search(r"single root .* 100.0% \n", printed)
    assert localopt.load_run(folder).summary.median_fraction_of_bound.min() == 48 / 224
    assert localopt.load_run(folder).sentences.query("single_root and n_words == 4").bound.tolist() == [16]


def as_it_is_run_today(folder):
    """The fixtures test their scorer on its training file, which a config now has to say."""
    config = tomllib.loads((folder / "config.toml").read_text()) | {"paths_from": folder.parent}
    for dataset in config["datasets"].values():
        if dataset["kind"] == "treebank":
            dataset["allow_test_in_train"] = True
    return config


@pytest.mark.parametrize("version", [2, 3])
def test_a_folder_resumes_with_its_exact_counts_and_has_a_fresh_runs_tables(tmp_path, version):
    folder = copied(tmp_path, f"format-{version}")
    stored, config = localopt.load_run(folder), as_it_is_run_today(folder)
    resumed, exact = localopt.run(config, folder, report=False), stored.sentences.status == "exact"
    if version == FORMAT_VERSION:
        new = new_tasks(resumed, stored)
        assert "train" not in set(new.kind)
        assert new.n_branches.sum() <= stored.sentences.n_branches[~exact].sum()
    kept = stored.sentences.columns.drop("optima_ceiling", errors="ignore")
    pd.testing.assert_frame_equal(resumed.sentences.loc[exact, kept], stored.sentences.loc[exact, kept])
    assert_same_tables(folder, localopt.run(config, tmp_path / "fresh", report=False).folder)


@pytest.mark.usefixtures("unrendered")
def test_rows_that_format_2_got_wrong_are_not_trusted(tmp_path):
    """It took a finite mask for scores, and kept every tie at second order."""
    folder = copied(tmp_path, "format-2", "misread")
    stored, config = localopt.load_run(folder), as_it_is_run_today(folder)
    assert cli("report", folder).exit_code == 0
    resumed = localopt.run(config, folder, report=False)
    assert (resumed.sentences.optima != stored.sentences.optima).tolist() == [False, True, True]
    assert_same_tables(folder, localopt.run(config, tmp_path / "fresh", report=False).folder)


@pytest.mark.parametrize("fixture", ["format-3", "release-0.4.0"])
def test_a_folder_of_format_3_reproduces(tmp_path, fixture):
    assert localopt.reproduce(copied(tmp_path, fixture)).empty


def test_an_edit_of_an_earlier_releases_groups_shows(tmp_path):
    folder = copied(tmp_path, "release-0.4.0")
    groups = pd.read_parquet(folder / "groups.parquet")
    groups.loc[groups.metric == "mean_words", "low"] = 1.0
    groups.to_parquet(folder / "groups.parquet")
    differences = localopt.reproduce(folder)
    assert differences[["table", "column", "stored"]].to_numpy().tolist() == [["groups", "low", 1.0]]


def test_what_was_cut_out_of_an_earlier_releases_folder_is_a_difference(tmp_path):
    folder = copied(tmp_path, "release-0.4.0")
    pd.read_parquet(folder / "summary.parquet").drop(columns="uas").to_parquet(folder / "summary.parquet")
    pd.read_parquet(folder / "groups.parquet")[:-1].to_parquet(folder / "groups.parquet")
    differences = localopt.reproduce(folder)
    assert set(differences.column[differences.table == "summary"]) == {"uas"}
    assert "metric" in set(differences.column[differences.table == "groups"])


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_format_gives_its_exact_counts_again(tmp_path, version):
    """Its estimates and its climbs came from other methods, and so differ."""
    differences = localopt.reproduce(copied(tmp_path, f"format-{version}"))
    assert "optima_high" in set(differences.column)
    assert not {"sentence_id", "n_words"} & set(differences.column)
    assert differences.query("column == 'optima_exact'").dropna().empty


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text(f'{{"format_version": {FORMAT_VERSION + 1}}}')
    with pytest.raises(ValueError, match=f"format version {FORMAT_VERSION + 1}, which is newer"):
        localopt.load_run(tmp_path)
    assert "newer" in cli("run", "--out", tmp_path).stderr
