"""The commands `run`, `init` and `verify`.

`run` runs an experiment, and `init` writes a starter config. `verify` tests the theorem that n words have at
most 2^(n-1) local optima.
"""

import os
import shlex
import sys
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING

import click

from localopt.cli.common import (
    FAILED,
    MOST_ROWS,
    PATH,
    RESUME,
    cluster_settings,
    command_line,
    scheduler_option,
    workers_option,
)
from localopt.errors import FailedFast, InputError, RunError

if TYPE_CHECKING:
    from localopt.runner.experiment import Experiment


@click.command()
@click.argument("config", type=PATH, required=False)
@click.option("--out", type=PATH, metavar="DIR", help="The run folder.  [default: results/NAME]")
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="Override a setting of the config, as in count.single_root=true.",
)
@workers_option
@scheduler_option
@click.option("--dry-run", is_flag=True, help="Check every trial and list it, but write nothing.")
@click.option(
    "--no-report", is_flag=True, help="Write only the tables. `localopt report` can write the rest later."
)
@click.option("--fail-fast", is_flag=True, help="Stop at the first sentence that fails.")
@click.option(
    "--reuse",
    type=PATH,
    multiple=True,
    metavar="RUN",
    help="Copy matching results from this run folder, instead of computing them again.",
)
def run(
    config: Path | None,
    out: Path | None,
    settings: tuple[str, ...],
    workers: int | None,
    scheduler: str | None,
    dry_run: bool,
    no_report: bool,
    fail_fast: bool,
    reuse: tuple[Path, ...],
) -> None:
    """Run or resume an experiment. With no CONFIG, run the built-in demo."""
    from localopt.config.loading import parse_override
    from localopt.runner.experiment import prepare

    overrides = [*map(parse_override, settings), *cluster_settings(workers, scheduler)]
    if config is None:
        treebank = {"datasets.parser.train": "train.conllu", "datasets.parser.path": "test.conllu"}
        paths = [(key, str(_built_in(name))) for key, name in treebank.items()]
        config, overrides = _built_in("demo.toml"), [("paths_from", str(Path.cwd())), *paths, *overrides]
    experiment = prepare(config, out, overrides, reuse=reuse, command=command_line())
    if dry_run:
        _show_plan(experiment)
    else:
        _run_and_show(experiment, fail_fast, report=not no_report)


def _built_in(name: str) -> Path:
    """Return the path of a file that ships with localopt, such as the demo's config."""
    return Path(str(resources.files("localopt") / "templates" / name))


def _show_plan(experiment: "Experiment") -> None:
    """Check an experiment without running it, and print what it would do, for `localopt run --dry-run`.

    That is its output folder, its trials (each a dataset under one choice of settings), and the job script if
    it uses a queue such as Slurm.
    """
    from localopt.report.terminal import show
    from localopt.report.text_tables import text_table
    from localopt.runner.memory_run import dry_run

    trials = dry_run(experiment)
    show(f"The run would go to {experiment.folder}")
    show(text_table(dict(trials.items()), text_columns=2 if "path" in trials else 1))
    if experiment.job_description:
        show(experiment.job_description)


def _run_and_show(experiment: "Experiment", fail_fast: bool, report: bool) -> None:
    """Run an experiment, print its summary, and exit with the status 1 if any sentence failed, or else 0."""
    from localopt.analysis.lookup import HARDNESS
    from localopt.report.overview import facts, overview_table, where_tasks_ran
    from localopt.report.terminal import show
    from localopt.runner.folder_run import RunOptions, execute
    from localopt.store.folder import REPORT

    try:
        results = execute(experiment, RunOptions(fail_fast=fail_fast, report=report))
    except FailedFast:
        click.echo(f"Stopped at the first failure. {RESUME}", err=True)
        sys.exit(FAILED)
    except RunError as error:
        raise RunError(f"{error}\n{RESUME}") from None
    show(overview_table(results).cut_to(MOST_ROWS, "summary.parquet"))
    show(" ".join(facts(results)))
    show(where_tasks_ran(results))
    show(f"\nResults: {experiment.folder}")
    if report:
        show(f"Report:  {experiment.folder / REPORT}")
    if results.measured.filter(HARDNESS).notna().any(axis=None):
        folder = str(experiment.folder)
        argument = shlex.quote(f"./{folder}" if folder.startswith("-") else folder)
        show(f"To see the hardest sentence: localopt show {argument} --hardest")
    sys.exit(FAILED if results.summary.failed.any() else 0)


@click.command()
@click.argument("path", type=PATH, default="localopt.toml")
def init(path: Path) -> None:
    """Write a starter config, with comments, to PATH. By default PATH is localopt.toml."""
    from localopt.files.outputs import write_file, writing

    with writing(path):
        path = path / "localopt.toml" if path.is_dir() else path
        if os.path.lexists(path):
            raise InputError(f"{path}: already exists, and is left as it is")
    write_file(path, _built_in("starter.toml").read_bytes())
    click.echo(f"Wrote {path}. Edit it, then pass it to `localopt run`.")


@click.command()
def verify() -> None:
    """Check the theorem that n words have at most 2^(n-1) local optima.

    The theorem and its lemmas are tested by exhaustive search on small graphs.
    """
    from localopt.trees.first_order.verify import verify as checks

    failed = False
    for name, claim, cases, counterexample in checks():
        click.echo(f"{'FAILED' if counterexample else 'ok':<7}{name:<13}{cases:>8,} cases  {claim}")
        if counterexample:
            failed = True
            click.echo(f"Counterexample: {counterexample}")
    sys.exit(FAILED if failed else 0)
