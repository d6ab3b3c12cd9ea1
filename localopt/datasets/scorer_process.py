"""This module is the main program of the child process that runs a user's function for scoring trees.

The process loads the user's file as Python would load a script. It then scores the trees that its parent
sends through a pipe, until the pipe closes. `user_function.py` starts the process.
"""

import contextlib
import os
import signal
import sys
import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from localopt.datasets.opened_files import OpenedFiles
from localopt.errors import InputError
from localopt.trees.scoring_function import checked_scores

LOADED_AGAIN = signal.SIGVTALRM
"""The signal with which localopt kills a user's scoring script that keeps spawning copies of itself.

That happens if importing the script starts a process, which then imports the script again.
"""

_LOADING = "LOCALOPT_LOADING_MODULE"
"""The name of an environment variable that is set while a user's scoring script is being imported.

Its value is the script's module name. Any process that the script starts inherits it, and so can detect a
recursive import of the script.
"""


@dataclass(frozen=True)
class SentenceToScore:
    """The data about one sentence that a user's own scoring function receives, with the trees to score."""

    id: str
    n_words: int
    arrays: Mapping[str, np.ndarray]
    """The sentence's arc scores and any extra arrays, by name. They are read-only."""
    words: list[str] | None
    upos: list[str] | None
    """Each word's part-of-speech tag, or None if there is no treebank or it has no tags."""


def serve(descriptor: int) -> None:
    """Load a user's scoring function, and score trees for the parent process until their pipe closes.

    `descriptor` is the pipe's file descriptor. Every reply is a pair of a result and the files that the
    user's code has read since the last reply. The result is None after loading, an array of scores after a
    request, or an InputError if either went wrong.
    """
    os.set_inheritable(descriptor, False)
    files = OpenedFiles()
    sys.addaudithook(files.notice)
    with Connection(descriptor) as pipe, contextlib.suppress(EOFError, ConnectionError):

        def send(answer: object) -> None:
            pipe.send((answer, files.take()))

        file, text, name = pipe.recv()
        try:
            function = _load(file.place, text, name)
        except InputError as error:
            send(error)
            return
        send(None)
        sentence = None
        while True:
            trees, batch_size, new_sentence = pipe.recv()
            if new_sentence:
                sentence = new_sentence
                for array in sentence.arrays.values():
                    array.flags.writeable = False
            try:
                send(checked_scores(f"{file.path}:{name}", function, (sentence,), trees, batch_size))
            except InputError as error:
                send(error)
            except SystemExit:
                send(InputError(f"{file.path}:{name} called sys.exit"))


def _load(path: Path, text: bytes, name: str) -> Callable[..., Any]:
    """Run the source `text` of a user's file as a module, and return its function called `name`.

    The module is named after the file, so that processes which it starts can import it.
    """
    sys.argv = [str(path)]
    sys.path.insert(0, str(path.resolve().parent))
    sys.dont_write_bytecode = True  # Cached bytecode would hide an edit made within the same second.
    module = types.ModuleType(path.stem)
    module.__file__ = str(path)
    sys.modules.setdefault(path.stem, module)
    # A process that `multiprocessing` starts afresh first runs the main module: see the end of this file.
    sys.modules["__main__"].__spec__ = sys.modules[__name__].__spec__
    os.environ[_LOADING] = path.stem
    try:
        exec(compile(text, path, "exec", dont_inherit=True), module.__dict__)
    except (Exception, SystemExit) as error:
        raise InputError(f"{path}: loading it raised {type(error).__name__}: {error}") from None
    del os.environ[_LOADING]
    function = getattr(module, name, None)
    if not callable(function):
        raise InputError(f"{path}: it has no function named {name!r}")
    return function


def _refuse_to_load_again(event: str, arguments: tuple[Any, ...]) -> None:
    """Kill this process group if a child process of a user's scoring script imports that script again.

    This is a hook for `sys.addaudithook`. It stops a script that starts processes on import from doing so
    without end.
    """
    # Raising an exception would not do, since a `multiprocessing` pool waits for ever if its workers die at
    # startup.
    if event == "import" and arguments[0] == os.environ.get(_LOADING):
        os.killpg(0, LOADED_AGAIN)


if __name__ == "__mp_main__":
    sys.addaudithook(_refuse_to_load_again)
