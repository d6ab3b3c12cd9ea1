"""The exit statuses, options and argument types that several commands share."""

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
"""The command line's exit statuses, other than 0 for success.

FAILED means that a check failed, or that a sentence got an error in place of results. REFUSED means that an
error, such as an invalid config, stopped the command. INTERRUPTED means Ctrl-C.
"""
RESUME = "Finished work is saved. Run the same command again to resume."

MOST_ROWS = 40
"""The largest number of rows of a summary or a comparison table that are printed in the terminal."""

ARGUMENTS = "localopt.arguments"
"""The key in click's `Context.meta` dict whose value is the command line's arguments, as typed."""

Decorator = Callable[[Any], Any]


class _UserPath(click.Path):
    """A path argument in which ~ stands for the home folder, even if no shell has expanded it."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        if value == "-":
            self.fail(
                "- (a standard stream) cannot be used here. For a file or folder named -, write ./-",
                param,
                ctx,
            )
        return Path(os.path.expanduser(value))


PATH = _UserPath()


class WholeNumber(click.IntRange):
    """An integer argument with a minimum value, which may also be written in a form such as 1e6."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        power = re.fullmatch(r"[0-9]{1,20}(\.[0-9]{0,20})?([eE]\+?[0-9]{1,2})?", str(value))
        is_whole = power and Fraction(power[0]).denominator == 1
        return super().convert(int(Fraction(str(value))) if is_whole else value, param, ctx)


_FILE_OPTIONS = [
    click.option(
        "--layout",
        metavar="L",
        help="How the score matrices are arranged: auto, head-dependent, dependent-head or root-diagonal.",
    ),
    click.option("--values", metavar="V", help="What the scores are: auto, log or probability."),
    click.option("--forbidden-below", type=float, help="Forbid the arcs that score less than this."),
    click.option(
        "--nan",
        type=click.Choice(["error", "forbidden"]),
        help="Whether NaN as an arc's score is an error, or forbids the arc.",
    ),
    click.option("--gold", metavar="FILE", help="A treebank with the gold trees of the same sentences."),
    click.option(
        "--max-states",
        type=WholeNumber(1),
        help="The budget for an exact count, in states for each top-level branch. A count that needs more "
        "is an estimate or a lower bound.",
    ),
    click.option(
        "--precision",
        type=float,
        help="The precision that an estimate aims at: half the width of its 95% interval, as a share of "
        "the estimate.",
    ),
    click.option("--single-root", is_flag=True, help="Allow the root only one child."),
    click.option("--projective", is_flag=True, help="Allow only projective trees."),
    click.option(
        "--root-moves/--no-root-moves",
        default=None,
        help="With --single-root, whether a climb may make another word the root's child. By default it may.",
    ),
    click.option(
        "--max-rounds",
        type=WholeNumber(1),
        help="The budget, in rounds, for proving that a second-order tree is the best.",
    ),
    click.option(
        "--match",
        type=click.Choice(["auto", "position"]),
        help="How sentences are matched between files. Choose position if all files have the same order.",
    ),
]
_EXTRA_ARRAY_OPTIONS = [
    click.option(
        "--siblings", metavar="FILE", help="Second-order scores of siblings, for the same sentences."
    ),
    click.option(
        "--grandparents", metavar="FILE", help="Second-order scores of grandparents, for the same sentences."
    ),
    click.option(
        "--sibling-layout",
        metavar="L",
        help="How the sibling scores are arranged: head-left-right or dependent-head-inner.",
    ),
    click.option(
        "--relations",
        metavar="FILE",
        help="For each arc, the scores of all dependency relations, or the number of the best one.",
    ),
    click.option(
        "--relation-names", metavar="FILE", help="The names of the dependency relations, one on each line."
    ),
]
_COUNTING_OPTIONS = [
    click.option("--limit", type=WholeNumber(1), metavar="N", help="Count only the first N sentences."),
    click.option(
        "--restarts",
        type=WholeNumber(0),
        metavar="N",
        help="Also hill-climb from N random trees in each sentence.",
    ),
]

seed_option = click.option(
    "--seed",
    type=WholeNumber(0),
    default=0,
    help="The random seed for estimates and climbs. Exact counts do not depend on it.",
)
inputs_option = click.option(
    "--inputs",
    type=PATH,
    multiple=True,
    metavar="DIR",
    help="Also look for a run's input files in this folder.",
)
workers_option = click.option(
    "--workers", type=WholeNumber(1), metavar="N", help="How many Dask workers to start."
)
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Use a Dask scheduler that is already running."
)
width_option = click.option(
    "--width",
    type=click.Choice(["column", "page"]),
    help="The width of what --out writes for a paper: a column of 7.7 cm, or a page of 16 cm.",
)


def _all_of(options: Sequence[Decorator]) -> Decorator:
    """Combine several click options into one decorator, which adds them to a command in the given order."""

    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


file_options = _all_of(_FILE_OPTIONS)
"""A decorator that adds the options for counting a score file's optima, such as --layout and --gold."""
extra_array_options = _all_of(_EXTRA_ARRAY_OPTIONS)
"""A decorator that adds the options for the files of second-order scores and of dependency relations."""
counting_options = _all_of(_COUNTING_OPTIONS)
"""A decorator that adds the options --limit and --restarts to a command."""


def cluster_settings(workers: int | None, scheduler: str | None) -> list[tuple[str, Any]]:
    """Return the config settings that --workers and --scheduler stand for, as (dotted key, value) pairs."""
    settings: list[tuple[str, Any]] = [("cluster.workers", workers)] if workers else []
    if scheduler is not None:
        settings += [("cluster.kind", "scheduler"), ("cluster.address", scheduler)]
    return settings


def command_line() -> str:
    """Return the command that is being carried out, as it could be typed again."""
    return shlex.join(["localopt", *click.get_current_context().meta[ARGUMENTS]])


def refuse_stray(names: Collection[str], source: str) -> None:
    """Raise a usage error if the user has given an option that does not apply to this kind of input.

    `names` are the parameter names of the options to refuse. `source` names the kind of input for the
    message, such as "run folder".
    """
    context = click.get_current_context()
    for option in context.command.params:
        if option.name in names and context.get_parameter_source(option.name) is not ParameterSource.DEFAULT:
            raise click.UsageError(f"{option.opts[0]} does not apply to a {source}")
