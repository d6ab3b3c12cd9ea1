"""A folder of every released format opens whole, reports and resumes."""

import shutil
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
    assert (
        run.words.empty == run.groups.empty == (version == 1)
        and "climb_share" in run.words
        and "sd" in run.groups
    )
    assert cli("report", folder).exit_code == 0 and "is complete." in cli("status", folder).stdout
    for row in run.sentences[run.sentences.status == "exact"].itertuples():
        assert localopt.count_optima(run.scores(row.sentence_id, row.trial)).value == row.optima
    same = localopt.compare(folder, folder)
    assert len(same) == 4 and not same[["fewer", "more", "log2_ratio"]].any().any()


@pytest.mark.parametrize("name", ["run", "files"])
def test_format_1_resumes_with_its_exact_counts_and_models(tmp_path, client, name):
    folder = copied(tmp_path, "format-1", name)
    stored = localopt.load_run(folder)
    resumed = localopt.run(folder / "config.toml", folder, client, report=False)
    new = resumed.tasks[~resumed.tasks.task.isin(stored.tasks.task)]
    exact = stored.sentences.status == "exact"
    assert "train" not in set(new.kind) and (new.kind == "count").any() == (not exact.all())
    assert new.n_branches.sum() <= stored.sentences.n_branches[~exact].sum()
    unchanged = stored.sentences.columns.drop(["bound", "log2_bound", "fraction_of_bound"])
    pd.testing.assert_frame_equal(
        resumed.sentences.loc[exact, unchanged], stored.sentences.loc[exact, unchanged]
    )
    assert localopt.load_run(folder / "history/001").sentences.equals(stored.sentences)
    assert_same_tables(
        folder, localopt.run(folder / "config.toml", tmp_path / "fresh", client, report=False).folder
    )


@pytest.mark.usefixtures("unrendered")
def test_a_format_1_report_corrects_the_single_root_bound(tmp_path):
    folder = copied(tmp_path, "format-1", "files")
    printed = cli("report", folder).stdout
    assert "which is too high" in printed and "reaches 100.0% of its bound" in printed
    assert localopt.load_run(folder).summary.median_fraction_of_bound.min() == 48 / 224
    assert localopt.load_run(folder).sentences.query("single_root and n_words == 4").bound.tolist() == [16]


def test_format_2_resumes_and_todays_code_gives_its_numbers(tmp_path, client):
    folder = copied(tmp_path, "format-2")
    stored = localopt.load_run(folder)
    resumed = localopt.run(folder / "config.toml", folder, client, report=False)
    assert set(new_tasks(resumed, stored).kind) <= {"punctuation"}  # The one measure that is new since.
    for name in ("sentences", "branches", "summary", "words"):
        before = stored.table(name)
        pd.testing.assert_frame_equal(resumed.table(name)[list(before)], before, check_exact=True)
    assert len(stored.groups.merge(resumed.groups)) == len(stored.groups)
    shutil.rmtree(folder / "parts")
    recounted = localopt.run(folder / "config.toml", folder, client, report=False)
    assert set(recounted.tasks.kind[recounted.tasks.task.isin(stored.tasks.task)]) == {"train"}
    pd.testing.assert_frame_equal(recounted.sentences[list(stored.sentences)], stored.sentences, rtol=1e-9)


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text(f'{{"format_version": {FORMAT_VERSION + 1}}}')
    with pytest.raises(ValueError, match=f"format version {FORMAT_VERSION + 1}, which is newer"):
        localopt.load_run(tmp_path)
    assert "newer" in cli("run", "--out", tmp_path).stderr
