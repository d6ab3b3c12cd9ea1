"""The errors that a user can mend. The command line prints them without a traceback."""

import contextlib
from collections.abc import Iterator


class InputError(ValueError):
    """A bad config, file, matrix, tree or run folder. The message names the place and the cause."""

    dataset: str | None = None
    """The name of the dataset whose input is at fault, once that is known."""
    cause: str | None = None
    """The message without the config's own places, for a command that has no config."""


class BadSentence(InputError):
    """One sentence cannot be measured. In a run it fails alone, and the others go on."""


class UnseenInput(InputError):
    """This process cannot read an input as it was digested. For a worker, the client then reads it."""


class RunError(RuntimeError):
    """A run could not go on: the cluster or the disk gave out. Finished work is kept."""


class NotEnoughMemory(RunError, MemoryError):
    """An exact count outgrew the memory. The message gives a budget that fits."""


class TaskFailed(Exception):
    """A task met an error of its own. Its sentences fail, and the run goes on."""


class FailedFast(Exception):
    """The first failure, when the user asked to stop at it."""


@contextlib.contextmanager
def naming(place: str, is_in_the_config: bool = False) -> Iterator[None]:
    """Put a place in front of the message of an InputError, which keeps its type."""
    try:
        yield
    except InputError as error:
        error.cause = (error.cause or str(error)) if is_in_the_config else None
        error.args = (f"{place}: {error}",)
        raise error from None


@contextlib.contextmanager
def in_dataset(name: str) -> Iterator[None]:
    """Say which of a config's datasets an InputError is about, unless that has been said."""
    try:
        yield
    except InputError as error:
        if error.dataset is not None:
            raise
        error.dataset = name
        with naming(f"datasets.{name}", is_in_the_config=True):
            raise
