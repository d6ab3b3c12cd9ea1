"""The program of the process in which a user's `tree_scorer` runs. `user_function.py` starts it.

It loads the user's file as Python would load a script, and then answers requests until its pipe closes.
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
"""The signal that ends this process when one that the user's file starts would load that file again."""

_LOADING = "LOCALOPT_LOADING_MODULE"
"""The environment variable that names the user's module to the processes that it starts while it loads."""


@dataclass(frozen=True)
class SentenceToScore:
    """What a user's function is told of a sentence."""

    id: str
    n_words: int
    arrays: Mapping[str, np.ndarray]
    """The arcs and the extra arrays, by name. They are read-only."""
    words: list[str] | None
    upos: list[str] | None
    """The words' tags, or None if there is no treebank or it has no tags."""


def serve(descriptor: int) -> None:
    """Answer requests. An answer is None once the file is loaded, the scores of some trees, or an InputError.

    Each comes with the files that the function has read since the last one.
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
    """The module has the file's name, so that processes which it starts can import it."""
    sys.argv = [str(path)]
    sys.path.insert(0, str(path.resolve().parent))
    sys.dont_write_bytecode = True  # Python would take a helper edited within a second for the old one.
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
    """End the function's processes if one that the user's file started while loading imports that file.

    That import would start processes in turn, and a pool whose worker fails in this way waits for ever.
    """
    if event == "import" and arguments[0] == os.environ.get(_LOADING):
        os.killpg(0, LOADED_AGAIN)


if __name__ == "__mp_main__":
    sys.addaudithook(_refuse_to_load_again)
