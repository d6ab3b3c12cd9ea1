"""What the commands share: exit statuses, and the options of a score file."""

from pathlib import Path
from typing import Any

import click

FAILED, REFUSED, INTERRUPTED = 1, 2, 130
RESUME = "Finished work is saved. Run the same command again to resume."

PATH = click.Path(path_type=Path, readable=False)
MOST_ROWS = 40
"""Of a table in the terminal."""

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


def file_options(command: Any) -> Any:
    """What a config would say about a score file."""
    for option in reversed(_FILE_OPTIONS):
        command = option(command)
    return command
