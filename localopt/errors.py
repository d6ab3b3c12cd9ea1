"""The errors that a user can put right. The command line prints them without a traceback."""

import contextlib
from collections.abc import Iterator


class InputError(ValueError):
    """An error in a config, file, matrix, tree or run folder. The message names the place and the cause."""

    dataset: str | None = None
    """The name of the dataset that caused the error, or None if no dataset has been identified."""
    cause: str | None = None
    """The error's message without its prefix that points into the config, or None if none was recorded.

    For example, it is "no such file" for the error "run.toml: datasets.dev: no such file". Commands such as
    `localopt count` build a config internally. Their users never see that config, so they are shown this
    shorter message.
    """


class BadSentence(InputError):
    """An error in one sentence's scores. A run records it for that sentence, and goes on with the others."""


class UnseenInput(InputError):
    """An error raised when this process cannot read an input file, or finds that its content has changed.

    If this happens on a Dask worker, the client reads the input and sends the data to the worker.
    """


class RunError(RuntimeError):
    """An error that stops a run, such as a failure of the cluster or the disk. Finished work is kept."""


class NotEnoughMemory(RunError, MemoryError):
    """An error raised when counting a sentence's local optima exactly runs out of memory.

    The message suggests a lower value for `max_states`, the setting that limits the work of counting.
    """


class TaskFailed(Exception):
    """An error in one task of a run. The task's sentences get no results, but the run goes on."""


class FailedFast(Exception):
    """An exception that stops a run at its first failure, when the user has asked for that."""


@contextlib.contextmanager
def naming(place: str, is_in_the_config: bool = False) -> Iterator[None]:
    """Prefix the message of any InputError that the `with` block raises, as in "PLACE: MESSAGE".

    The error keeps its type. Set `is_in_the_config` if `place` names a config file or a key in it. The
    unprefixed message is then saved as `error.cause`, to be shown to users who gave no config.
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
