"""The command line. Each command imports what it needs, so that `--help` is instant."""

import contextlib
import io
import sys
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from localopt.errors import FailedFast, InputError, RunError
from localopt.signals import termination_as_interrupt
from localopt.version import __version__
from localopt.wording import printable

if TYPE_CHECKING:
    from localopt.runner.experiment import Experiment

_FAILED, _REFUSED, _INTERRUPTED = 1, 2, 130
_RESUME = "Finished work is saved. Run the same command again to resume."

_PATH = click.Path(path_type=Path, readable=False)
_MOST_ROWS = 40

_FILE_OPTIONS = [
    click.option("--layout", metavar="L", help="auto, head-dependent, dependent-head or root-diagonal."),
    click.option("--values", metavar="V", help="log or probability."),
    click.option("--forbidden-below", type=float, help="Forbid the arcs that score less."),
    click.option("--gold", metavar="FILE", help="A treebank of the same sentences."),
    click.option("--max-states", type=int, help="The budget for an exact count, per branch."),
    click.option("--precision", type=float, help="The relative half-width that an estimate aims at."),
    click.option("--single-root", is_flag=True, help="Allow the root only one child."),
    click.option("--seed", type=int, default=0, help="Exact counts do not depend on it."),
]


def _file_options(command: Any) -> Any:
    """What a config would say about a score file."""
    for option in reversed(_FILE_OPTIONS):
        command = option(command)
    return command


class _Commands(click.Group):
    """Turns every fault that a user can mend into one message and an exit status."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        try:
            try:
                return super().main(*arguments, **options)
            finally:
                sys.stdout.flush()
        except OSError as error:
            if not isinstance(error, BrokenPipeError):
                place = error.filename or "the output cannot be written"
                with contextlib.suppress(OSError):
                    click.echo(f"Error: {printable(str(place))}: {error.strerror or error}", err=True)
            sys.stdout = io.StringIO()  # Python would try the unwritten text again as it exits.
            sys.exit(_REFUSED)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with termination_as_interrupt():
                return super().invoke(ctx)
        except (InputError, RunError) as error:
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
@click.option(
    "--reuse", type=_PATH, multiple=True, metavar="RUN", help="Take matching work from this run folder."
)
def run(
    config: Path | None,
    out: Path | None,
    settings: tuple[str, ...],
    workers: int | None,
    scheduler: str | None,
    dry_run: bool,
    fail_fast: bool,
    reuse: tuple[Path, ...],
) -> None:
    """Run or resume an experiment. With no CONFIG, run the built-in demo."""
    from localopt.config.loading import parse_override
    from localopt.runner.experiment import prepare

    overrides = [parse_override(setting) for setting in settings]
    overrides += [("cluster.workers", workers)] if workers else []
    overrides += (
        [("cluster.kind", "scheduler"), ("cluster.address", scheduler)] if scheduler is not None else []
    )
    if config is None:
        config, overrides = _built_in("demo.toml"), [("paths_from", str(Path.cwd())), *overrides]
    experiment = prepare(config, out, overrides, reuse=reuse)
    if dry_run:
        _show_plan(experiment)
    else:
        _run_and_show(experiment, fail_fast)


def _built_in(name: str) -> Path:
    return Path(str(resources.files("localopt") / "templates" / name))


def _show_plan(experiment: "Experiment") -> None:
    from localopt.report.sheets import sheet_of
    from localopt.report.terminal import show
    from localopt.runner.experiment import rehearse

    trials = rehearse(experiment)
    show(f"The run would go to {experiment.folder}")
    show(sheet_of(dict(trials.items())))
    if experiment.job_script:
        show(f"Each job would run this script:\n\n{experiment.job_script}")


def _run_and_show(experiment: "Experiment", fail_fast: bool) -> None:
    from localopt.report.findings import findings
    from localopt.report.sheets import counts_sheet
    from localopt.report.terminal import show
    from localopt.runner.experiment import execute
    from localopt.store.folder import REPORT

    try:
        results = execute(experiment, fail_fast=fail_fast)
    except FailedFast:
        click.echo(f"Stopped at the first failure. {_RESUME}", err=True)
        sys.exit(_FAILED)
    except RunError as error:
        raise RunError(f"{error}\n{_RESUME}") from None
    show(counts_sheet(results).cut_to(_MOST_ROWS, "summary.parquet"))
    show("\n".join(findings(results)))
    show(f"\nResults: {experiment.folder}\nReport:  {experiment.folder / REPORT}")
    sys.exit(_FAILED if results.summary.failed.any() else 0)


@main.command()
@click.argument("file")
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table")
@_file_options
def count(file: str, form: str, **settings: Any) -> None:
    """Count one score file, with no config and no cluster."""
    from localopt.report.exports import as_csv, as_json
    from localopt.report.sheets import sentences_sheet
    from localopt.report.terminal import show
    from localopt.runner.in_process import count_file

    sentences = count_file(file, **settings)
    if form == "table":
        show(sentences_sheet(sentences))
    else:
        click.echo((as_csv if form == "csv" else as_json)(sentences), nl=False)
    sys.exit(_FAILED if (sentences.status == "failed").any() else 0)


@main.command("show")
@click.argument("source")
@click.argument("sentence_id")
@click.option("--trial", metavar="NAME", help="Which trial of a run, if several hold the sentence.")
@click.option("--top", type=click.IntRange(min=1), default=10, metavar="K", help="How many optima to list.")
@click.option("--format", "form", type=click.Choice(["table", "json", "conllu", "html"]), default="table")
@_file_options
def show_sentence(
    source: str, sentence_id: str, trial: str | None, top: int, form: str, **settings: Any
) -> None:
    """Show one sentence's optima, and where they disagree.

    SOURCE is a run folder, or a score file, to which the options from --layout on apply.
    """
    from localopt.report.terminal import show
    from localopt.runner.in_process import landscape_in_file
    from localopt.runner.reopened import load_run
    from localopt.store.manifest import MANIFEST

    is_run = (Path(source).expanduser() / MANIFEST).exists()
    if stray := [name for name, value in (settings if is_run else {"trial": trial}).items() if value]:
        raise click.UsageError(
            f"--{stray[0].replace('_', '-')} does not apply to a {'run folder' if is_run else 'score file'}"
        )
    view = (
        load_run(source).landscape(sentence_id, trial, top)
        if is_run
        else landscape_in_file(source, sentence_id, top, **settings)
    )
    if form != "table":
        click.echo(printable(getattr(view, f"to_{form}")()).encode(), nl=False)
        return
    show(
        "\n".join([view.sentence.annotated.text, *view.lines()] if view.sentence.annotated else view.lines())
    )
    for title, sheet in view.sheets().items():
        show(f"\n{title}")
        show(sheet)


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
    from localopt.report.sheets import sheet_of
    from localopt.report.terminal import show
    from localopt.runner.status import run_status

    lines, trials = run_status(folder)
    show("\n".join(f"{line}." for line in lines))
    show(sheet_of(dict(trials.items())))


@main.command()
@click.argument("folders", metavar="RUN...", type=_PATH, nargs=-1, required=True)
@click.option("--partial", is_flag=True, help="Report what a live or stopped run has so far.")
def report(folders: tuple[Path, ...], partial: bool) -> None:
    """Rebuild a run's report from its tables. Given several runs, list them side by side."""
    from localopt.report.findings import PARTIAL, findings
    from localopt.report.page import write_report
    from localopt.report.results import Results
    from localopt.report.side_by_side import side_by_side
    from localopt.report.terminal import show
    from localopt.runner.reopened import open_tables

    runs = [open_tables(folder.expanduser(), partial) for folder in folders]
    if len(runs) > 1:
        items = [*[PARTIAL] * any(run.partial for run in runs), *side_by_side(runs)]
    else:
        results = Results(runs[0])
        items = [*findings(results), f"Report: {write_report(results)[0]}"]
    for item in items:
        show(item)


@main.command()
@click.argument("a", type=_PATH)
@click.argument("b", type=_PATH, required=False)
@click.option("--out", type=_PATH, metavar="DIR", help="Also write a page with figures, and exports, here.")
@click.option("--trials", nargs=2, metavar="NAME NAME", help="Compare just these: one of A, and one of B.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="For the bootstrap.")
def compare(a: Path, b: Path | None, out: Path | None, trials: tuple[str, str] | None, seed: int) -> None:
    """Compare two runs, or the trials of one, on the sentences that they share."""
    from localopt.analysis.comparison import compare_in_full
    from localopt.report.comparison import shown_sheets, verdicts, write_comparison
    from localopt.report.terminal import show
    from localopt.runner.journal import Journal
    from localopt.store.tables import Tables

    first, second = Tables.open(a), Tables.open(b) if b else None
    with Journal().phase("Comparing"):
        comparison = compare_in_full(first, second, trials, seed)
    show("\n".join(verdicts(comparison)))
    for title, sheet in shown_sheets(comparison, _MOST_ROWS).items():
        show(f"\n{title}")
        show(sheet)
    if out:
        title = f"{second.record.name} (B) against {first.record.name} (A)" if second else first.record.name
        show(f"\nPage: {write_comparison(comparison, title, out.expanduser())}")


@main.command()
@click.argument("folder", metavar="RUN", type=_PATH)
@click.option("--dry-run", is_flag=True, help="Say how much would go, but remove nothing.")
def clean(folder: Path, dry_run: bool) -> None:
    """Remove the stored work that the run's current config does not use."""
    from dask.utils import format_bytes

    from localopt.store.reuse import clean as remove_unused

    before, after = remove_unused(folder.expanduser(), dry_run)
    verb = "Would remove" if dry_run else "Removed"
    click.echo(
        f"{verb} {format_bytes(max(before - after, 0))} of unused work. {format_bytes(after)} is in use."
    )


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
