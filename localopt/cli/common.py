"""What the commands share: exit statuses, and the options of a score file."""

import os
import re
import shlex
from collections.abc import Callable, Collection, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

FAILED, REFUSED, INTERRUPTED = 1, 2, 130
RESUME = "Finished work is saved. Run the same command again to resume."

MOST_ROWS = 40
"""Of a table in the terminal."""

ARGUMENTS = "localopt.arguments"
"""The key under which click's context keeps the words of the command line."""

Decorator = Callable[[Any], Any]


class _UserPath(click.Path):
    """A path in which ~ stands for the home folder, also where no shell has expanded it."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        if value == "-":
            self.fail("this cannot be a stream. For a file or folder of that name, write ./-", param, ctx)
        return Path(os.path.expanduser(value))


PATH = _UserPath()


class WholeNumber(click.IntRange):
    """An integer with a least value. It may be written as 1e6."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        power = re.fullmatch(r"[0-9]{1,20}(\.[0-9]{0,20})?([eE]\+?[0-9]{1,2})?", str(value))
        is_whole = power and Fraction(power[0]).denominator == 1
        return super().convert(int(Fraction(str(value))) if is_whole else value, param, ctx)


_FILE_OPTIONS = [
    click.option("--layout", metavar="L", help="auto, head-dependent, dependent-head or root-diagonal."),
    click.option("--values", metavar="V", help="auto, log or probability."),
    click.option("--forbidden-below", type=float, help="Forbid the arcs that score less."),
    click.option("--nan", type=click.Choice(["error", "forbidden"]), help="What NaN on an arc means."),
    click.option("--gold", metavar="FILE", help="A treebank of the same sentences."),
    click.option("--max-states", type=WholeNumber(1), help="The budget for an exact count, per branch."),
    click.option("--precision", type=float, help="The relative half-width that an estimate aims at."),
    click.option("--single-root", is_flag=True, help="Allow the root only one child."),
    click.option("--projective", is_flag=True, help="Allow only projective trees."),
    click.option(
        "--root-moves/--no-root-moves",
        default=None,
        help="With a single root, whether a climb may move it, as it does by default.",
    ),
    click.option("--max-rounds", type=WholeNumber(1), help="The budget for proving a best tree."),
    click.option(
        "--match",
        type=click.Choice(["auto", "position"]),
        help="How sentences are matched to those of another file.",
    ),
]
_EXTRA_ARRAY_OPTIONS = [
    click.option(
        "--siblings", metavar="FILE", help="Second-order scores of siblings, for the same sentences."
    ),
    click.option("--grandparents", metavar="FILE", help="Second-order scores of grandparents."),
    click.option("--sibling-layout", metavar="L", help="head-left-right or dependent-head-inner."),
    click.option("--relations", metavar="FILE", help="Each arc's scores of relations, or its best relation."),
    click.option("--relation-names", metavar="FILE", help="The relations' names, one on each line."),
]
_COUNTING_OPTIONS = [
    click.option("--limit", type=WholeNumber(1), metavar="N", help="Count only the first N sentences."),
    click.option("--restarts", type=WholeNumber(0), metavar="N", help="Also climb N times in each sentence."),
]

seed_option = click.option("--seed", type=WholeNumber(0), default=0, help="Exact counts do not depend on it.")
inputs_option = click.option(
    "--inputs",
    type=PATH,
    multiple=True,
    metavar="DIR",
    help="Also look for a run's input files in this folder.",
)
workers_option = click.option(
    "--workers", type=WholeNumber(1), metavar="N", help="How many workers to start."
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Use a Dask scheduler that is already running."
)
width_option = click.option(
    "--width",
    type=click.Choice(["column", "page"]),
    help="Of what --out writes for a paper: 7.7 cm, or 16 cm.",
)


def _all_of(options: Sequence[Decorator]) -> Decorator:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


file_options = _all_of(_FILE_OPTIONS)
"""What a config would say about a score file."""
extra_array_options = _all_of(_EXTRA_ARRAY_OPTIONS)
counting_options = _all_of(_COUNTING_OPTIONS)


def cluster_settings(workers: int | None, scheduler: str | None) -> list[tuple[str, Any]]:
    """Return the config's keys that --workers and --scheduler set, with their values."""
    settings: list[tuple[str, Any]] = [("cluster.workers", workers)] if workers else []
    if scheduler is not None:
        settings += [("cluster.kind", "scheduler"), ("cluster.address", scheduler)]
    return settings


def command_line() -> str:
    """Return the command that is being carried out, as it could be typed again."""
    return shlex.join(["localopt", *click.get_current_context().meta[ARGUMENTS]])


def refuse_stray(names: Collection[str], source: str) -> None:
    """Refuse any of the named options that the user has given, since it would be ignored."""
    context = click.get_current_context()
    for option in context.command.params:
        if option.name in names and context.get_parameter_source(option.name) is not ParameterSource.DEFAULT:
            raise click.UsageError(f"{option.opts[0]} does not apply to a {source}")
