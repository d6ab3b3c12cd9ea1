"""The manual's examples run, and it names what the product has."""

import re
import shlex
import tomllib
from pathlib import Path

import duckdb
import numpy as np
import pytest
from localopt.analysis.manifest import TrialRecord
from localopt.runner.loading import dotted, load_config

import localopt
from localopt.analysis.schemas import TASKS, schema_of
from localopt.cli import main
from localopt.datasets.kinds import KINDS
from localopt.runner.trials import expand
from tests.datasets.formats import read
from tests.helpers import cli, noise

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("*/README.md")), *sorted(ROOT.glob("docs/*.md"))]
PAGES = [page for page in PAGES if not page.parent.name.startswith(".")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


class Tensor(np.ndarray):
    """As much of a PyTorch tensor as the export recipes call."""

    detach = float = cpu = lambda self: self
    numpy = np.ndarray.__array__


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page(page, tmp_path, monkeypatch, client):
    for target in re.findall(r"\]\(([^)#]*)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()
    for block in blocks(page, "toml"):
        assert expand(load_config({"datasets": {"noise": noise()}} | tomllib.loads(block)))
    for line in re.findall(r"^localopt (.*)", "".join(blocks(page, "sh")), re.MULTILINE):
        name, *arguments = shlex.split(line, comments=True)
        assert main.commands[name].make_context(name, arguments)
    if page.name != "inputs.md":
        (tmp_path / "configs").symlink_to(ROOT / "configs")
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(localopt, "run", lambda config, run=localopt.run: run(config, client=client))
        exec("\n".join(blocks(page, "python")), {})
        assert all(duckdb.sql(query).fetchall() for query in blocks(page, "sql"))


def test_the_export_recipes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scores = np.random.default_rng(0).normal(size=(2, 5, 5)).view(Tensor)
    names = {"np": np, "arc_scores": scores, "lengths": np.array([4, 4]).view(Tensor)}
    names |= {"probs": np.exp(scores[:, 1:]), "matrices": scores.transpose(0, 2, 1)}
    exec("\n".join(blocks(ROOT / "docs/inputs.md", "python")), names)
    batch = read("batch0.npz", layout="dependent-head")
    for other in (read("probs.npz", values="probability"), read("scores.npz", layout="head-dependent")):
        np.testing.assert_allclose([s.scored()[0] for s in other], [s.scored()[0] for s in batch])


def test_every_key_and_column_is_described():
    config = load_config({"datasets": {"noise": noise()}}).model_dump(exclude={"datasets", "sweep"})
    keys = [*dict(dotted(config)), *(key for kind in KINDS.values() for key in kind.model_fields)]
    page = (ROOT / "docs/config.md").read_text(encoding="utf-8")
    assert [key for key in keys if f"`{key}`" not in page] == []
    trial = TrialRecord.model_construct(
        swept={}, has_text=True, has_gold=True, settings={"search.restarts": 1}
    )
    columns = TASKS.names + [
        c for t in ("sentences", "branches", "summary") for c in schema_of(t, [trial]).names
    ]
    page = (ROOT / "docs/tables.md").read_text(encoding="utf-8")
    assert [c for c in columns if f"`{c}`" not in page and not c.endswith("_estimated")] == []


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*.toml")), ids=lambda path: path.stem)
def test_a_shipped_config_runs_or_says_what_it_needs(config, tmp_path, monkeypatch, client):
    if config.read_text(encoding="utf-8").startswith("# Needs"):
        monkeypatch.setenv("PATH", str(tmp_path))
        result = cli("run", config, "--out", tmp_path / "out")
        assert result.exit_code == 2 and re.search("no such file|no `sbatch`", result.stderr)
    else:
        summary = localopt.run(config, tmp_path / "out", client).summary
        assert summary.failed.sum() == summary.bound_violations.sum() == 0
