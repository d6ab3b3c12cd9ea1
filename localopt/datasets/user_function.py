"""This module runs a config's `tree_scorer`: a function in a user's Python file that scores whole trees.

The function runs in a child process, which is started afresh for each run. So it has its own modules, it may
start processes, and a crash loses only one sentence's results. The file's source code is sent with the Dask
tasks, so workers need no access to the file. Merely opening a finished run's results never executes that
code.
"""

import contextlib
import multiprocessing
import os
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from localopt.datasets.checked import Model, Source
from localopt.datasets.inputs import Inputs
from localopt.datasets.opened_files import Digests
from localopt.datasets.scorer_process import LOADED_AGAIN, SentenceToScore
from localopt.datasets.sentence import Sentence
from localopt.errors import BadSentence, InputError
from localopt.files.inputs import InputFile, unchanged
from localopt.jit.activity import report_progress, working_clock
from localopt.trees.problem import ARCS
from localopt.trees.problems import choose_problem
from localopt.trees.rules import Rules
from localopt.trees.scoring_function import ScoringFunction, TreeFunction, in_batches

MAX_SOURCE_BYTES = 2**22

_LONG_SECONDS = 5.0
"""The number of seconds after which a progress message says that a user's scoring function is still busy.

It is also how long the function's process may take to exit before it is killed.
"""

_START = "import sys; sys.path[:] = sys.argv[2:]; from {} import serve; serve(int(sys.argv[1]))"
"""The Python command that starts the child process in which a user's scoring function runs."""

_GUARD = "read line; kill -s KILL 0"
"""A shell command that makes sure that a user's scoring function is killed if localopt dies.

The command waits on a pipe from localopt. When that pipe closes, it kills its own process group, in which the
function runs.
"""

_MOST_SHARED_FILES = 200
"""Roughly how many files, of those that a user's scoring function reads, are assumed to affect all sentences.

The function may read a file once, such as its weights, and use it for every later sentence. So if such a file
changes, the results of all those sentences are recomputed. Without a limit, a function that reads one file
per sentence would make each sentence depend on a huge list of files.
"""

_LOADS_ITSELF = (
    "started processes at the file's top that import the file again, and so would start more without end. "
    'Start them inside the function, or by multiprocessing.get_context("fork")'
)
"""The end of the error message for a user's scoring script that keeps spawning copies of itself.

That happens if importing the script starts a process, which then imports the script again.
"""


def split_reference(reference: str) -> tuple[str, str]:
    """Split a reference such as "model.py:score" into the file's path and the function's name."""
    path, _, name = reference.rpartition(":")
    if not path or not name.isidentifier():
        raise ValueError(
            f'should name a file and a function in it, as in "model.py:score", not {reference!r}'
        )
    return path, name


@dataclass(frozen=True)
class UserFunction:
    """A user's own Python function for scoring whole trees, held as its file's source code and its name.

    A config names the function in the setting `tree_scorer`. Its batch size and tolerance are held here too.
    """

    file: InputFile
    text: bytes | None
    """The source code of the file that defines the user's scoring function.

    It is None if the code must not be executed, as when a finished run's results are only being viewed.
    """
    name: str
    batch_size: int
    tolerance: float | None
    run: str
    """A unique id of the current run. A worker that sees a new id reloads the user's scoring function."""

    @classmethod
    def named(
        cls, reference: str, batch_size: int, tolerance: float | None, inputs: Inputs
    ) -> "UserFunction":
        """Return the function that a reference such as "model.py:score" names.

        The file is read and its syntax is checked, but none of it is run.
        """
        path, name = split_reference(reference)
        file = inputs.file(path)
        if file.size > MAX_SOURCE_BYTES:
            raise InputError(f"{file.path}: a tree_scorer's file is limited to {MAX_SOURCE_BYTES:,} bytes")
        with unchanged([file]):
            text = file.read(0, file.size) if inputs.may_run_functions else None
        try:
            compile(text or "", file.path, "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            raise InputError(f"{file.path}: not valid Python: {error}") from None
        return cls(file, text, name, batch_size, tolerance, inputs.run_name)

    @property
    def identity(self) -> object:
        """A cache key for the user's scoring function, which decides whether stored results can be reused.

        It includes the file's path, since identical scripts in two folders may each load different weights
        from their own folder.
        """
        return os.path.abspath(self.file.path), self.file.sha256, self.name, self.tolerance

    def of(self, sentence: Sentence, part_names: Sequence[str]) -> ScoringFunction:
        """Return the user's function bound to one sentence, ready to score that sentence's trees.

        `part_names` lists second-order arrays of the sentence, such as "siblings". A tree's score under those
        arrays is added to the score that the user's function returns.
        """
        words = [word.form for word in sentence.annotated.words] if sentence.annotated else None
        tags = [word.upos for word in sentence.annotated.words] if sentence.annotated else []
        upos = tags if set(tags) - {"_"} else None
        told = SentenceToScore(
            sentence.sentence_id, len(sentence.arcs) - 1, dict(sentence.arrays), words, upos
        )
        parts = None
        if part_names:
            arrays = {name: sentence.arrays[name] for name in (ARCS, *part_names)}
            parts = choose_problem(part_names, False, Rules())(arrays, Rules()).extra_scores
        return ScoringFunction(_SentenceScorer(self, told, parts), self.batch_size, self.tolerance)


@dataclass(frozen=True)
class FunctionSource(Source):
    """A step in reading sentences that gives each usable sentence the user's own tree-scoring function."""

    function: UserFunction
    part_names: Sequence[str]

    def fill(self, sentences: Sequence[Sentence], seed: int, model: Model | None) -> None:
        for sentence in sentences:
            try:
                if ARCS in sentence.arrays:
                    sentence.function = self.function.of(sentence, self.part_names)
            except BadSentence as error:
                sentence.fail(str(error))


@dataclass(frozen=True, eq=False)
class _SentenceScorer:
    """A callable that scores a sentence's trees with a user's function, and adds any second-order scores."""

    function: UserFunction
    sentence: SentenceToScore
    parts: TreeFunction | None
    files: Digests = field(default_factory=dict)
    """The paths and digests of the files that this sentence's scores may depend on so far.

    They include files that the user's function read while it loaded, or for earlier sentences.
    """

    def __call__(self, trees: np.ndarray, batch_size: int) -> np.ndarray:
        scores, files = _process_for(self.function).score(trees, batch_size, self.sentence)
        self.files.update(files)
        return scores + in_batches(self.parts, trees, batch_size) if self.parts else scores


def files_read_by(function: ScoringFunction | None) -> Digests:
    """Return the files that a user's own tree-scoring function has read so far, as a dict from path to hash.

    `function` is a wrapper that calls the user's code for one particular sentence. It keeps a record of the
    files, such as model weights, on which that sentence's scores may depend.
    """
    assert function
    assert isinstance(function.score, _SentenceScorer)
    return function.score.files


class _ScorerProcess:
    """A handle on the child process that runs a user's own function for scoring trees."""

    def __init__(self, function: UserFunction) -> None:
        self.function = function
        self._sentence: SentenceToScore | None = None
        self._busy_with, self._busy_since = f"Loading {function.file.path}", working_clock()
        self._shared_files: Digests = {}
        # Only another process can end a function that hangs, since it may never let a thread run.
        self._guard = subprocess.Popen(_GUARD, shell=True, stdin=subprocess.PIPE, process_group=0)
        self._pipe, their_end = multiprocessing.Pipe()
        self._answers = select.poll()  # The pipe's own `poll` would make a new selector for every call.
        self._answers.register(self._pipe, select.POLLIN)
        with their_end:
            program = _START.format(SentenceToScore.__module__)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", program, str(their_end.fileno()), *sys.path],
                stdin=subprocess.DEVNULL,
                process_group=self._guard.pid,
                pass_fds=[their_end.fileno()],
                env={name: value for name, value in os.environ.items() if name != "PYTHONSAFEPATH"},
            )
        try:
            fault, self._shared_files = self._ask((function.file, function.text, function.name))
        except ChildProcessError as error:
            fault = InputError(f"{function.file.path}: loading it {error}")
        if fault:
            self.stop()
            raise fault

    @property
    def is_running(self) -> bool:
        return self._process.returncode is None

    def score(
        self, trees: np.ndarray, batch_size: int, sentence: SentenceToScore
    ) -> tuple[np.ndarray, Digests]:
        """Score `trees` with the user's function. Return the scores, and the files that it has read.

        The files come as a dict from path to hash, so that stale results can be detected. Raises BadSentence
        if the function raises an error or crashes its process.
        """
        is_new, self._sentence = sentence is not self._sentence, sentence
        if is_new:
            self._busy_with = (
                f"Scoring the trees of sentence {sentence.id} with {self.function.file.path.name}"
            )
            self._busy_since = working_clock()
        try:
            answer, files = self._ask((trees, batch_size, sentence if is_new else None))
        except ChildProcessError as error:
            raise BadSentence(f"{self.function.file.path}:{self.function.name} {error}") from None
        if len(self._shared_files) < _MOST_SHARED_FILES:
            self._shared_files |= files
        if isinstance(answer, InputError):
            raise BadSentence(str(answer))
        return answer, self._shared_files | files

    def _ask(self, request: object) -> Any:
        """Send a request to the child process, and return its answer, reporting progress if that takes long.

        Raises ChildProcessError if the process ends without an answer.
        """
        try:
            self._pipe.send(request)
            while True:
                seconds = working_clock() - self._busy_since
                if seconds > _LONG_SECONDS:
                    report_progress(f"{self._busy_with} ({seconds:,.0f} s so far)")
                if self._answers.poll(1000):  # In milliseconds.
                    return self._pipe.recv()
                if self._process.poll() is not None:  # Its own children may keep the pipe open.
                    raise EOFError
        except (EOFError, ConnectionError):
            self.stop()
            status = self._process.returncode
            if status == -LOADED_AGAIN:
                raise ChildProcessError(_LOADS_ITSELF) from None
            how = f"exit status {status}" if status >= 0 else signal.strsignal(-status)
            raise ChildProcessError(f"crashed its process ({how})") from None
        except BaseException:  # After Ctrl-C, a late answer would be taken for the next request's.
            self._process.kill()
            self.stop()
            raise

    def stop(self) -> None:
        """Give the child process a few seconds to exit, and then kill it and any that it has started."""
        self._pipe.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_LONG_SECONDS)
        self._process.kill()
        self._process.wait()
        with self._guard:  # Leaving the block closes its input, and waits for it.
            pass


_PROCESSES: dict[int, _ScorerProcess] = {}
"""Maps each thread's id to the child process in which that thread last ran a user's scoring function.

A thread keeps only one such process, so that an experiment with many models never has them all in memory.
"""


def _process_for(function: UserFunction) -> _ScorerProcess:
    """Return this thread's child process for a user's function, starting a new one if need be."""
    if function.text is None:
        raise InputError(
            f"{function.file.path}: a run folder that is opened never runs its tree_scorer. Import the "
            "function yourself, and pass it to localopt.TreeScorer"
        )
    thread = threading.get_ident()
    process = _PROCESSES.get(thread)
    if process is None or process.function != function or not process.is_running:
        if process:
            process.stop()
        process = _PROCESSES[thread] = _ScorerProcess(function)
    return process


def stop_functions(run: str) -> None:
    """Stop the child processes that this process started to run users' scoring functions, to free memory.

    Only the processes of the run with the id `run` are stopped.
    """
    for thread, process in list(_PROCESSES.items()):
        if process.function.run == run:
            del _PROCESSES[thread]
            process.stop()
