"""A new kind of problem needs one module and its registration, and no layer above knows its rules."""

import re
from pathlib import Path

import pytest

import localopt
from localopt.datasets.kinds import KINDS
from localopt.trees.problems import PROBLEMS
from tests.helpers import cli, new_tasks
from tests.runner.toy_problem import StarProblem, StarsSettings

PACKAGE = Path(localopt.__file__).parent


@pytest.mark.usefixtures("unrendered")
def test_a_toy_problem_runs_resumes_and_is_reported(run_here, monkeypatch):
    monkeypatch.setitem(KINDS, "stars", StarsSettings)
    monkeypatch.setitem(PROBLEMS, StarProblem.name, StarProblem)
    datasets = {"toy": {"kind": "stars", "lengths": [2, 4, 8]}, "tight": {"kind": "tight", "lengths": [5]}}
    first = run_here(datasets=datasets)
    assert first.sentences.optima.tolist() == [2, 4, 8, 16] and first.sentences.bound.tolist() == [
        4,
        8,
        16,
        16,
    ]
    resumed = run_here(datasets=datasets, search={"restarts": 2}, landscape={"samples": 4}, with_report=True)
    assert "count" not in set(new_tasks(resumed, first).kind)
    toy = resumed.sentences.head(3)
    assert toy.second_best_gap.tolist() == [1, 1, 1] and toy.sampling.tolist() == ["all", "all", "uniform"]
    assert toy.climb_success_rate.tolist() == [0, 0, 0]
    page = (resumed.folder / "report.html").read_text()
    assert "8 optima</strong> of at most 16" in page and page.count("<svg") == 4
    assert "8 local optima" in cli("show", resumed.folder, "star8").stdout


def test_only_the_maths_the_config_and_what_users_see_name_the_single_root():
    allowed = ("trees/", "config/", "api/", "cli/", "report/sentence/", "analysis/sentence.py")
    naming = [
        path.relative_to(PACKAGE).as_posix()
        for path in PACKAGE.rglob("*.py")
        if re.search(r"\bsingle_root\b", path.read_text(encoding="utf-8"))
    ]
    assert [name for name in naming if not name.startswith(allowed)] == []
