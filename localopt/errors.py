"""The errors that a user can mend. The command line prints them without a traceback."""


class InputError(ValueError):
    """A bad config, file, matrix, tree or run folder. The message names the place and the cause."""


class RunError(RuntimeError):
    """A run could not go on: the cluster or the disk gave out. Finished work is kept."""
