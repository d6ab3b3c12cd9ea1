"""The command line. Each command imports what it needs, so that `--help` is instant."""

import io
import signal
import sys
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from localopt.errors import InputError, RunError
from localopt.version import __version__

if TYPE_CHECKING:
    from localopt.runner.experiment import Experiment

_FAILED, _REFUSED, _INTERRUPTED = 1, 2, 130
_RESUME = "Finished work is saved. Run the same command again to resume."

_PATH = click.Path(path_type=Path)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, RunError) as error:
            from localopt.analysis.wording import printable

            click.echo(f"Error: {printable(str(error))}", err=True)
            sys.exit(_REFUSED)
        except KeyboardInterrupt:
            click.echo(f"Interrupted. {_RESUME if ctx.invoked_subcommand == 'run' else ''}", err=True)
            sys.exit(_INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="localopt")
def main() -> None:
    """Count the local optima of first-order dependency parsers, against the bound 2^(n-1).

    Exit status: 0 done; 1 a sentence or a check failed; 2 bad config, input or usage, or the cluster or
    disk gave out; 130 interrupted.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


@main.command()
@click.argument("config", type=_PATH, required=False)
@click.option("--out", type=_PATH, metavar="DIR", help="The run folder.  [default: results/NAME]")
@click.option("--set", "settings", multiple=True, metavar="KEY=VALUE", help="Override a dotted config key.")
@click.option("--workers", type=click.IntRange(min=1), metavar="N", help="How many workers to start.")
@click.option("--scheduler", metavar="ADDRESS", help="Use a Dask scheduler that is already running.")
@click.option("--dry-run", is_flag=True, help="Check every trial and list it, but write nothing.")
@click.option("--fail-fast", is_flag=True, help="Stop at the first sentence that fails.")
def run(
    config: Path | None,
    out: Path | None,
    settings: tuple[str, ...],
    workers: int | None,
    scheduler: str | None,
    dry_run: bool,
    fail_fast: bool,
) -> None:
    """Run or resume an experiment. With no CONFIG, run the built-in demo."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    from localopt.runner.experiment import prepare
    from localopt.runner.loading import parse_override

    overrides = [parse_override(setting) for setting in settings]
    overrides += [("cluster.workers", workers)] if workers else []
    overrides += (
        [("cluster.kind", "scheduler"), ("cluster.address", scheduler)] if scheduler is not None else []
    )
    if config is None:
        config, overrides = _built_in("demo.toml"), [("paths_from", str(Path.cwd())), *overrides]
    experiment = prepare(config, out, overrides)
    if dry_run:
        _show_plan(experiment)
    else:
        _run_and_show(experiment, fail_fast)


def _built_in(name: str) -> Path:
    return Path(str(resources.files("localopt") / "templates" / name))


def _show_plan(experiment: "Experiment") -> None:
    from localopt.analysis.sheets import sheet_of
    from localopt.runner.journal import Journal
    from localopt.runner.status import trial_status
    from localopt.terminal import show

    records = [trial.record for trial in experiment.trials]
    Journal().warn_of_inputs(records)
    show(f"The run would go to {experiment.folder}")
    show(sheet_of(dict(trial_status(experiment.folder, records).items())))
    if experiment.job_script:
        show(f"Each job would run this script:\n\n{experiment.job_script}")


def _run_and_show(experiment: "Experiment", fail_fast: bool) -> None:
    from localopt.analysis.run import REPORT
    from localopt.analysis.sheets import counts_sheet
    from localopt.analysis.wording import findings
    from localopt.runner.experiment import execute
    from localopt.runner.work import FailedFast
    from localopt.terminal import show

    try:
        finished = execute(experiment, fail_fast=fail_fast)
    except FailedFast:
        click.echo(f"Stopped at the first failure. {_RESUME}", err=True)
        sys.exit(_FAILED)
    except RunError as error:
        raise RunError(f"{error}\n{_RESUME}") from None
    show(counts_sheet(finished))
    show("\n".join(findings(finished)))
    show(f"\nResults: {finished.folder}\nReport:  {finished.folder / REPORT}")
    sys.exit(_FAILED if finished.summary.failed.any() else 0)


@main.command()
@click.argument("file")
@click.option("--layout", metavar="L", help="auto, head-dependent, dependent-head or root-diagonal.")
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table")
@click.option("--values", metavar="V", help="log or probability.")
@click.option("--forbidden-below", type=float, help="Forbid the arcs that score less.")
@click.option("--max-states", type=int, help="The budget for an exact count, per branch.")
@click.option("--precision", type=float, help="The relative half-width that an estimate aims at.")
@click.option("--single-root", is_flag=True, help="Allow the root only one child.")
@click.option("--seed", type=int, default=0, help="Only estimates depend on it.")
def count(file: str, form: str, seed: int, **settings: Any) -> None:
    """Count one score file, with no config and no cluster."""
    from localopt.analysis.exports import as_csv, as_json
    from localopt.analysis.sheets import sentences_sheet
    from localopt.runner.one_file import count_file
    from localopt.terminal import show

    dataset = {key: settings.pop(key) for key in ("layout", "values", "forbidden_below")}
    sentences = count_file(file, dataset, settings, seed)
    if form == "table":
        show(sentences_sheet(sentences))
    else:
        click.echo((as_csv if form == "csv" else as_json)(sentences), nl=False)
    sys.exit(_FAILED if (sentences.status == "failed").any() else 0)


@main.command()
@click.argument("path", type=_PATH, default="localopt.toml")
def init(path: Path) -> None:
    """Write a commented config to start from, by default localopt.toml."""
    from localopt.atomic import write_file, writing

    with writing(path):
        path = path / "localopt.toml" if path.is_dir() else path
        if path.exists():
            raise InputError(f"{path}: already exists, and is left as it is")
    write_file(path, _built_in("starter.toml").read_bytes())
    click.echo(f"Wrote {path}. Edit it, then pass it to `localopt run`.")


@main.command()
@click.argument("folder", metavar="RUN", type=_PATH)
def status(folder: Path) -> None:
    """Show what is done, failed and left, and whether the run is live."""
    from localopt.analysis.sheets import sheet_of
    from localopt.runner.status import run_status
    from localopt.terminal import show

    state, trials = run_status(folder)
    show(f"{state}.")
    show(sheet_of(dict(trials.items())))


@main.command()
@click.argument("folders", metavar="RUN...", type=_PATH, nargs=-1, required=True)
def report(folders: tuple[Path, ...]) -> None:
    """Rebuild a run's report from its tables. Given several runs, compare them."""
    from localopt.analysis.compare import compare
    from localopt.analysis.report import write_report
    from localopt.analysis.run import REPORT, load_run
    from localopt.analysis.wording import findings
    from localopt.terminal import show

    runs = [load_run(folder) for folder in folders]
    if len(runs) == 1:
        write_report(runs[0])
    for item in compare(runs) if len(runs) > 1 else [*findings(runs[0]), f"Report: {folders[0] / REPORT}"]:
        show(item)


@main.command()
def verify() -> None:
    """Check the lemmas and the theorem by exhaustive search on small graphs."""
    from localopt.trees.verify import verify as verdicts

    failed = False
    for name, claim, cases, counterexample in verdicts():
        click.echo(f"{'FAILED' if counterexample else 'ok':<7}{name:<13}{cases:>8,} cases  {claim}")
        if counterexample:
            failed = True
            click.echo(f"Counterexample: {counterexample}")
    sys.exit(_FAILED if failed else 0)
