"""`tree_scorer`: a function of whole trees in a user's Python file.

The file's text travels with the tasks, so a worker need not see it. It is run only when a tree is first
scored, and never for a run that has merely been opened again.
"""

import functools
import sys
import types
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from localopt.datasets.inputs import Inputs
from localopt.datasets.sentence import Sentence
from localopt.errors import InputError
from localopt.files.inputs import locate
from localopt.trees.climbs import TreeFunction
from localopt.trees.problem import ARCS
from localopt.trees.rules import Rules
from localopt.trees.second_order.parts import KINDS
from localopt.trees.second_order.problem import SecondOrderProblem
from localopt.trees.tree_scorer import checked_answer

MAX_SOURCE_BYTES = 2**22


@dataclass(frozen=True)
class SentenceToScore:
    """What a user's function is told of a sentence."""

    id: str
    n_words: int
    arrays: Mapping[str, np.ndarray]
    """The arcs and the further arrays, by name. They are read-only."""
    words: list[str] | None


class _Source(NamedTuple):
    path: str
    sha256: str
    text: bytes | None
    """None where the code must not be run."""
    run: str
    """A new name in each run, so that a process that outlives one run loads the file afresh for the next."""


def split_reference(reference: str) -> tuple[str, str]:
    """The file and the function that a config names."""
    path, _, name = reference.rpartition(":")
    if not path or not name.isidentifier():
        raise ValueError(
            f'should name a file and a function in it, as in "model.py:score", not {reference!r}'
        )
    return path, name


@dataclass(frozen=True)
class UserFunction:
    source: _Source
    name: str

    @classmethod
    def named(cls, reference: str, inputs: Inputs) -> "UserFunction":
        """Read the file and check its syntax. None of it is run."""
        path, name = split_reference(reference)
        file = inputs.file(locate(inputs.folder, path))
        if file.size > MAX_SOURCE_BYTES:
            raise InputError(f"{file.path}: a tree_scorer's file is limited to {MAX_SOURCE_BYTES:,} bytes")
        text = file.read(0, file.size) if inputs.is_for_a_run else None
        source = _Source(str(file.path), file.sha256, text, inputs.once("run", lambda: uuid.uuid4().hex))
        if text is not None:
            _compiled(source)
        return cls(source, name)

    @property
    def identity(self) -> object:
        return self.source.sha256, self.name

    def of(self, sentence: Sentence, adds_parts: bool) -> TreeFunction:
        """The function for one sentence. With `adds_parts`, the dataset's second-order parts count too."""
        words = [word.form for word in sentence.annotated.words] if sentence.annotated else None
        arrays = {name: array.view() for name, array in sentence.arrays.items()}
        for array in arrays.values():
            array.flags.writeable = False
        told = SentenceToScore(sentence.sentence_id, len(sentence.arcs) - 1, arrays, words)
        parts = None
        if adds_parts:
            built_in = {name: array for name, array in sentence.arrays.items() if name in (ARCS, *KINDS)}
            parts = SecondOrderProblem(built_in, Rules()).extra_scores
        return functools.partial(_score, self.source, self.name, told, parts)


def _score(
    source: _Source, name: str, sentence: SentenceToScore, parts: TreeFunction | None, trees: np.ndarray
) -> np.ndarray:
    function = getattr(_loaded(source), name, None)
    if not callable(function):
        raise InputError(f"{source.path}: it has no function named {name!r}")
    of_parts = parts(trees) if parts else 0.0
    return checked_answer(f"{source.path}:{name}", function, trees, sentence) + of_parts


def _compiled(source: _Source) -> Any:
    if source.text is None:
        raise InputError(
            f"{source.path}: a run folder that is opened never runs its tree_scorer. Import the function "
            "yourself, and pass it to localopt.TreeScorer"
        )
    try:
        return compile(source.text, source.path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{source.path}: not valid Python: {error}") from None


_MODULES: dict[str, tuple[str, types.ModuleType]] = {}
"""By a file's digest: the last run that used it in this process, and what loading it gave."""


def _loaded(source: _Source) -> types.ModuleType:
    """A run loads the file once in each process, so that it can load a model at its top."""
    if source.sha256 not in _MODULES or _MODULES[source.sha256][0] != source.run:
        _MODULES[source.sha256] = source.run, _executed(source)
    return _MODULES[source.sha256][1]


def _executed(source: _Source) -> types.ModuleType:
    code, module = _compiled(source), types.ModuleType(f"localopt_tree_scorer_{source.sha256[:16]}")
    module.__file__ = source.path
    sys.modules[module.__name__] = module  # Dataclasses and pickle look their module up by its name.
    try:
        exec(code, module.__dict__)
    except (Exception, SystemExit) as error:
        raise InputError(f"{source.path}: loading it raised {type(error).__name__}: {error}") from None
    return module
