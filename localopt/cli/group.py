"""The top-level `localopt` command, which gathers the subcommands and turns errors into exit statuses."""

import atexit
import contextlib
import gc
import io
import sys
import warnings
from typing import Any

import click

from localopt.cli import comparing, folders, reproducing, running, sentences
from localopt.cli.common import ARGUMENTS, INTERRUPTED, REFUSED, RESUME
from localopt.errors import InputError, RunError
from localopt.signals import termination_as_interrupt
from localopt.version import __version__
from localopt.wording import printable

_OBJECTS_BETWEEN_COLLECTIONS = 20_000
"""How many new objects trigger Python's garbage collector, once its first collection has begun.

With Python's much lower default, a command spends a tenth of its time collecting garbage.
"""
_OBJECTS_BEFORE_THE_FIRST_COLLECTION = 400_000
"""How many new objects trigger the first collection by Python's garbage collector.

The number is high so that no collection runs while libraries are imported, when there is hardly any garbage
to find.
"""


class _Commands(click.Group):
    """A click group that turns every error that a user can fix into one message and an exit status."""

    def main(self, *arguments: Any, **options: Any) -> Any:
        """Run the command line, and report an OSError, such as a full disk, without a traceback."""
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
            sys.exit(REFUSED)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parse the arguments, and keep a copy of them as typed, so that a run can record its command."""
        ctx.meta[ARGUMENTS] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with termination_as_interrupt():
                return super().invoke(ctx)
        except (InputError, RunError) as error:
            click.echo(f"Error: {printable(str(error))}", err=True)
            sys.exit(REFUSED)
        except KeyboardInterrupt:
            click.echo(f"Interrupted. {RESUME if ctx.invoked_subcommand == 'run' else ''}", err=True)
            sys.exit(INTERRUPTED)


def _collect_more_often(phase: str, details: dict[str, int]) -> None:
    """Lower the garbage collector's threshold, which was set high to speed up imports.

    This is a callback for `gc.callbacks`. It runs when the first collection begins, and then removes itself.
    """
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.callbacks.remove(_collect_more_often)


def _as_one_line(message: object, *place: object, **more: object) -> str:
    """Format a Python warning as "Warning: message", without the file and the line of source code."""
    return f"Warning: {printable(str(message))}\n"


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="localopt")
def main() -> None:
    """Count the local optima of dependency parsers, and compare the counts with the bound 2^(n-1).

    Under first-order scores, no sentence of n words has more local optima than that.

    The exit status is 0 on success, and 1 if a check failed or a sentence could not be processed. It is 2 if
    the config, an input or the command line is invalid, or if the cluster or the disk failed. It is 130 if
    the command was interrupted.
    """
    atexit.register(gc.freeze)  # Collecting garbage at exit would add a third of a second to every command.
    gc.set_threshold(_OBJECTS_BEFORE_THE_FIRST_COLLECTION)
    gc.callbacks.append(_collect_more_often)
    warnings.formatwarning = _as_one_line
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


for command in (
    running.run,
    reproducing.reproduce,
    running.init,
    running.verify,
    sentences.count,
    sentences.decode,
    sentences.show_sentence,
    comparing.compare,
    folders.status,
    folders.report,
    folders.clean,
):
    main.add_command(command)
