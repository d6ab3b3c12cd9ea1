"""The manual's examples run, and it names what the product has."""

import re
import runpy
import shlex
import tomllib
from pathlib import Path

import duckdb
import numpy as np
import pytest

import localopt
from localopt.analysis.schemas import DECODER, GROUP, RESTARTS, TASK, measured_columns
from localopt.cli import main
from localopt.config.loading import dotted
from localopt.config.sweeps import expand
from localopt.datasets.kinds import KINDS
from localopt.measures.registry import MEASURES
from localopt.runner.trials import load_config, schema
from tests.datasets.formats import read
from tests.helpers import cli, conllu, noise, write_scores, write_study

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("*/README.md")), *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in PAGES if not page.parent.name.startswith(".")]
STUDY, PARSERS = ROOT / "docs/study.md", ROOT / "docs/parsers.md"
README, REPRODUCING = ROOT / "README.md", ROOT / "docs/reproducing.md"


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


def commands(page):
    lines = re.findall(r"^localopt ([^>\n]*)", "".join(blocks(page, "sh")), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.fixture
def clone(tmp_path, monkeypatch):
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    monkeypatch.chdir(tmp_path)


class Tensor(np.ndarray):
    """As much of a PyTorch tensor as the general recipe calls."""

    detach = float = cpu = lambda self: self
    numpy = np.ndarray.__array__


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page(page, clone, monkeypatch):
    for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text_of(page)):
        target = page.parent / name if name else page
        assert target.exists(), (name, anchor)
        assert not anchor or anchor in anchors(target), (name, anchor)
    write_study(Path())  # The patterns in the examples need files to match.
    for block in blocks(page, "toml"):
        assert expand(load_config({"datasets": {"noise": noise()}} | tomllib.loads(block)), schema())
    for name, *arguments in commands(page):
        assert main.commands[name].make_context(name, arguments)
    if page not in (README, STUDY, PARSERS, REPRODUCING):
        monkeypatch.setattr(localopt, "run", lambda config, run=localopt.run: run(config, report=False))
        exec("\n".join(blocks(page, "python")), {"__name__": __name__})
        assert all(duckdb.sql(query).fetchall() for query in blocks(page, "sql"))


@pytest.mark.processes
@pytest.mark.usefixtures("unrendered")
def test_the_readme(clone, capsys):
    matrices = write_scores("scores.npz")
    Path("test.conllu").write_text(conllu(*((name, range(len(m) - 1)) for name, m in matrices.items())))
    np.savez("scores.npz", **{name: matrix.T for name, matrix in matrices.items()})
    assert [cli(*command).exit_code for command in commands(README)] == [0] * 5
    exec("\n".join(blocks(README, "python")), {})
    assert "fraction_of_bound" in capsys.readouterr().out


@pytest.mark.usefixtures("unrendered")
def test_the_checkpoints_are_swept_and_reproduced(clone):
    write_study(Path())
    Path("checkpoints.toml").write_text(blocks(STUDY, "toml")[0])
    printed = [cli(*command) for command in (*commands(STUDY)[:2], *commands(REPRODUCING))]
    assert {result.exit_code for result in printed} == {0}
    assert "parser (language=en, run=1, epoch=2)" in printed[0].stdout
    assert "all results are the same" in printed[2].stdout
    exec("\n".join(blocks(REPRODUCING, "python")), {})


@pytest.mark.usefixtures("unrendered")
def test_the_study(clone):
    assert tomllib.loads(blocks(STUDY, "toml")[1]) == tomllib.loads(text_of(ROOT / "configs/study.toml"))
    printed = [cli(*command) for command in commands(STUDY)[2:]]
    assert [result.exit_code for result in printed] == [0, 0]
    assert "english, training sentences 30" in printed[0].stdout
    assert "training sentences 3 → 30" in printed[1].stdout
    exec("\n".join(blocks(STUDY, "python")), {})
    exports = Path("results/study/exports")
    assert all(
        (exports / name).exists() for name in re.findall(r"`(\w+\.(?:pdf|tex|md|csv))`", text_of(STUDY))
    )
    assert sum("{[}" in line and "&" in line for line in text_of(exports / "summary.tex").splitlines()) == 3
    assert Path("results/study-compared/comparison.html").exists()


def test_the_recipes_that_need_no_parser(clone):
    """experiments/recipes.py runs the others."""
    scores = np.random.default_rng(0).normal(size=(2, 5, 5))
    mask = (np.arange(5) <= np.array([[4], [2]])).view(Tensor)
    names = {"model": lambda inputs: inputs, "batches": [(scores.view(Tensor), ["b", "a"], mask)]}
    exec("\n".join(blocks(PARSERS, "python")[-2:]), names)
    first, second = read("scores", layout="dependent-head")
    assert (first.sentence_id, first.n_words, second.sentence_id, second.n_words) == ("b", 4, "a", 2)
    assert second.arcs[0, 1:].tolist() == scores[1, 1:3, 0].tolist()


def test_the_reference_is_that_of_the_docstrings():
    assert runpy.run_path(ROOT / "docs/make_reference.py")["reference"]() == text_of(
        ROOT / "docs/reference.md"
    )


def test_the_architectures_measure_is_the_one_that_the_tests_run():
    assert blocks(ROOT / "docs/architecture.md", "python")[-1] in text_of(
        ROOT / "tests/measures/long_arcs.py"
    )


def test_every_command_key_and_column_is_described():
    config = load_config({"datasets": {"noise": noise()}}).model_dump(exclude={"datasets"})
    keys = [*dict(dotted(config)), *(key for kind in KINDS.values() for key in kind.model_fields)]
    page = text_of(ROOT / "docs/config.md")
    assert [key for key in keys if f"`{key}`" not in page] == []
    assert [name for name in main.commands if f"`localopt {name}" not in page] == []
    columns = [
        *TASK,
        *GROUP,
        *RESTARTS,
        *DECODER,
        *(name for own in measured_columns(MEASURES, True, True).values() for name in own),
    ]
    page = text_of(ROOT / "docs/tables.md")
    assert [c for c in columns if f"`{c}`" not in page and not c.endswith(("_estimated", "_at_least"))] == []


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*.toml")), ids=lambda path: path.stem)
def test_a_shipped_config_runs_or_says_what_it_needs(config, tmp_path, monkeypatch):
    if config.read_text(encoding="utf-8").startswith("# Needs"):
        monkeypatch.setenv("PATH", str(tmp_path))
        result = cli("run", config, "--out", tmp_path / "out")
        assert result.exit_code == 2
        assert re.search("no such file|no `sbatch`", result.stderr)
    else:
        # Every trial runs, at every length, but a few drawn sentences of each will do.
        datasets = tomllib.loads(text_of(config))["datasets"]
        fewer = [f"--set=datasets.{name}.sentences=5" for name in datasets if "sentences" in datasets[name]]
        assert cli("run", config, "--out", tmp_path / "out", "--no-report", *fewer).exit_code == 0
        summary = localopt.load_run(tmp_path / "out").summary
        assert summary.failed.sum() == summary.bound_violations.sum() == 0
        assert localopt.reproduce(tmp_path / "out", limit=3, run_function=True).empty
