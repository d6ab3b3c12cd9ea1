"""A trial is chosen by any name that a table prints."""

import pandas as pd
import pytest

import localopt
from localopt.report.overview import row_names
from localopt.report.results import Results
from localopt.store.tables import Tables
from tests.helpers import cli, conllu, noise, write_scores


def test_every_printed_name_finds_its_trial(run_here):
    run = run_here(
        datasets={"p": noise(2, [4], title="My parser")},
        search={"restarts": 3, "root_moves": False},
        sweep={"grid": {"count.single_root": [False, True]}},
    )
    results = Results(Tables.open(run.folder))
    assert row_names(results) == ["My parser", "My parser, single root, root fixed"]
    for stored, *printed in zip(run.summary.trial, row_names(results), results.titles, strict=True):
        for name in printed:
            assert run.landscape("0", name).trial == stored
            assert stored in cli("show", run.folder, "--hardest", "--trial", name).stdout
            decoded = cli("decode", run.folder, "--trial", name).stdout
            assert decoded == cli("decode", run.folder, "--trial", stored).stdout != ""
    pd.testing.assert_frame_equal(localopt.compare(run, trials=row_names(results)), localopt.compare(run))
    with pytest.raises(localopt.InputError, match="did you mean 'My parser, single root'"):
        run.scores("0", "My parser, singel root")


def test_a_group_lists_its_trials_but_is_compared_whole(run_here):
    sweep = {"grid": {"datasets.n.signal": [0.0, 1.0, 2.0], "seed": [0, 1]}}
    run, groups = run_here(datasets={"n": noise()}, sweep=sweep), ["n, signal 0.0", "n, signal 2.0"]
    refused = cli("show", run.folder, "--hardest", "--trial", groups[0])
    assert refused.exit_code == 2
    assert "2 trials, so name one of them: n (signal=0.0, seed=0); n (signal=0.0, seed=1)" in refused.stderr
    expected = localopt.compare(run, pool=True).iloc[[1]].reset_index(drop=True)
    pd.testing.assert_frame_equal(localopt.compare(run, trials=groups, pool=True), expected)
    assert cli("compare", run.folder, "--trials", *groups).stdout.count("0.0 → 2.0") == 1
    (lone,) = localopt.compare(run, trials=[f"{groups[0]}, seed 1", groups[1]], pool=True).itertuples()
    assert (lone.trial_a, lone.trial_b, lone.replicates) == ("n (signal=0.0, seed=1)", "n (signal=2.0)", 2)
    with pytest.raises(localopt.InputError, match="'n' stands for 6 trials"):
        localopt.compare(run, trials=["n", groups[1]])


def test_a_title_that_two_datasets_share_chooses_neither(run_here):
    run = run_here(datasets={"a": noise(title="Same"), "b": noise(title="Same")})
    with pytest.raises(localopt.InputError, match="so name one of them: a; b"):
        localopt.compare(run, trials=["Same", "b"])


@pytest.mark.parametrize(
    ("lengths", "reason"),
    [([6, 3], "their inputs hold 3 and 2"), ([6, 3, 4], "differ in length or in words")],
)
def test_two_languages_are_refused_with_the_reason(tmp_path, run_here, lengths, reason):
    datasets = {}
    for name, sizes in (("en", [3, 4, 5]), ("tr", lengths)):
        write_scores(tmp_path / f"{name}.npz", sizes)
        (tmp_path / f"{name}.conllu").write_text(conllu(*((f"{name}{n}", range(n)) for n in sizes)))
        datasets[name] = {"kind": "scores", "path": f"{name}.npz", "gold": f"{name}.conllu"}
    folder = run_here(datasets=datasets).folder
    for options in ([], ["--trials", "en", "tr"]):
        message = cli("compare", folder, *options).stderr
        assert "en and tr share no counted sentence, since no ids link" in message
        assert reason in message
        assert "--trials" not in message
