"""The errors that a user can mend. The command line prints them without a traceback."""

import contextlib
from collections.abc import Iterator


class InputError(ValueError):
    """A bad config, file, matrix, tree or run folder. The message names the place and the cause."""


class UnseenInput(InputError):
    """This process cannot read an input as it was digested. On a worker, that only calls for its bytes."""


class RunError(RuntimeError):
    """A run could not go on: the cluster or the disk gave out. Finished work is kept."""


class NotEnoughMemory(RunError, MemoryError):
    """An exact count outgrew the memory. The message gives a budget that fits."""


class FailedFast(Exception):
    """The first failure, when the user asked to stop at it."""


@contextlib.contextmanager
def naming(place: str) -> Iterator[None]:
    """Put a place in front of the message of an InputError."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
