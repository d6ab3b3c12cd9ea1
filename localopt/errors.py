"""The errors that a user can put right. The command line prints them without a traceback."""

import contextlib
from collections.abc import Iterator


class InputError(ValueError):
    """An error in a config, file, matrix, tree or run folder. The message names the place and the cause."""

    dataset: str | None = None
    """The name of the dataset whose input is at fault, once that is known."""
    cause: str | None = None
    """The error's message without the config's file name and keys in front, or None if it has no such form.

    Commands that the user calls without a config print this shorter message.
    """


class BadSentence(InputError):
    """An error in one sentence's scores. In a run only that sentence fails, and the others go on."""


class UnseenInput(InputError):
    """An error raised when this process cannot read an input file, or finds that its content has changed.

    If this happens on a Dask worker, the client reads the input and sends the data to the worker.
    """


class RunError(RuntimeError):
    """An error that stops a run, such as a failure of the cluster or the disk. Finished work is kept."""


class NotEnoughMemory(RunError, MemoryError):
    """An error raised when an exact count runs out of memory. The message names a `max_states` that fits."""


class TaskFailed(Exception):
    """An error that affects only one task of a run. The task's sentences fail, and the run goes on."""


class FailedFast(Exception):
    """An exception that stops a run at its first failure, when the user has asked for that."""


@contextlib.contextmanager
def naming(place: str, is_in_the_config: bool = False) -> Iterator[None]:
    """Put `place` in front of the message of any InputError that the block raises, keeping the error's type.

    Set `is_in_the_config` if the place is a config file or one of its keys. The error's `cause` then keeps
    the message without that place.
    """
    try:
        yield
    except InputError as error:
        error.cause = (error.cause or str(error)) if is_in_the_config else None
        error.args = (f"{place}: {error}",)
        raise error from None


@contextlib.contextmanager
def in_dataset(name: str) -> Iterator[None]:
    """Add the dataset's name to any InputError that the block raises, unless it already names a dataset."""
    try:
        yield
    except InputError as error:
        if error.dataset is not None:
            raise
        error.dataset = name
        with naming(f"datasets.{name}", is_in_the_config=True):
            raise
