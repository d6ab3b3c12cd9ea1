"""Checking a run's input files before any work is done, by reading each file and refusing faulty ones."""

import contextlib
import functools
import shutil
import tempfile
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from localopt.analysis.lookup import whole_id
from localopt.config.rules import rules_of
from localopt.datasets.arcs import ScoreFormat
from localopt.datasets.checked import CheckedInput, Chunk, Model
from localopt.datasets.checks import refuse_root_penalty
from localopt.datasets.conll import read_treebank
from localopt.datasets.dataset import ReadFiles
from localopt.datasets.formats.records import OneSentence
from localopt.datasets.score_files import ScoreFiles
from localopt.datasets.sentence import Sentence
from localopt.errors import InputError, RunError, in_dataset
from localopt.executors.executor import Executor
from localopt.executors.tasks import Call
from localopt.files.inputs import InputFile, digest
from localopt.files.outputs import writing
from localopt.runner.trials import Trial
from localopt.signals import interruptible
from localopt.store.manifest import TrialRecord
from localopt.store.results import selection

MAX_SENTENCES_IN_A_RUN = 1_000_000_000
_SMALL_INPUT_BYTES = 2**23
"""Input files are checked without starting a cluster if they total at most this many bytes.

Small inputs are checked in this process, so that their faults are reported without waiting for workers.
"""


@dataclass(frozen=True, eq=False, kw_only=True)
class CheckedTrial(Trial):
    """A trial (one dataset under one choice of settings) whose input files have been read and accepted."""

    input: CheckedInput

    @functools.cached_property
    def record(self) -> TrialRecord:
        """This trial's entry in manifest.json: its name, settings, number of sentences and warnings."""
        training, n_selected = self.input.training, int(selection(self.settings, self.input.lengths).sum())
        warnings = [*self.input.warnings, *([] if n_selected else ["max_words leaves no sentence"])]
        model = digest(training.identity | {"seed": self.settings["seed"]}) if training else None
        return self.record_with(len(self.input), n_selected, warnings, model)

    def chunk(self, positions: np.ndarray | Sequence[int]) -> Chunk:
        """Return the sentences at these positions in the input, as a batch that a Dask worker can load."""
        return self.input.chunk(np.asarray(positions), self.settings["seed"])

    def position_of(self, wanted: OneSentence) -> int:
        """Return the index, among the trial's input sentences, of the sentence that `wanted` identifies.

        `wanted.position` is used if it is given and in range. Otherwise the sentence is looked up by its id.
        A part of an id is enough if only one sentence matches it.
        """
        if wanted.position is not None and wanted.position < len(self.input):
            return wanted.position
        ids = self.input.all_ids()
        return ids.index(whole_id(ids, wanted.part_of_id))

    @interruptible
    def sentence(self, position: int, model: Model | None = None) -> Sentence:
        """Read the sentence at one position of the trial's input, in this process and not on a worker."""
        return self.chunk([position]).sentences(model)[0]


class Checker:
    """A reader of a run's input files, which refuses faulty files before any results are computed.

    It makes temporary copies of the score files. Keep the Checker alive for as long as sentences are being
    read, since the copies may be deleted along with it.
    """

    def __init__(self, executor: Executor, scratch: Path | None = None, trusts: bool = False) -> None:
        """Set up the checking of input files, without reading any yet.

        Args:
            executor: Runs the tasks that read the files.
            scratch: The folder for temporary copies of score files. By default a temporary folder is made.
            trusts: Whether a finished run has already accepted the inputs. If so, checks for likely mistakes,
                such as scores that seem not to match their treebank, are skipped.
        """
        if scratch is None:
            scratch = Path(tempfile.mkdtemp(prefix="localopt-"))
            weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        self._executor, self._scratch, self._trusts = executor, scratch, trusts

    def check(
        self, trials: Sequence[Trial], only: OneSentence | None = None, may_start_cluster: bool = True
    ) -> list[CheckedTrial]:
        """Read each of the trials' input files once, and return the trials with their inputs attached.

        A faulty input raises InputError. If `only` names a sentence, the scores of the other sentences may be
        left unread.
        """
        files = self._read_files(trials, only, may_start_cluster)
        check_arcs = functools.cache(lambda arcs: arcs.check(files))
        check_dataset = functools.cache(lambda dataset: dataset.check(check_arcs(dataset.arcs), files))
        checked = []
        for trial in trials:
            with in_dataset(trial.dataset_name):
                own = check_dataset(trial.dataset)
                if not self._trusts:
                    refuse_root_penalty(own.checks, rules_of(trial.settings), trial.dataset.arcs.name)
            opened = {field.name: getattr(trial, field.name) for field in fields(Trial)}
            checked.append(CheckedTrial(**opened, input=own))
        total = sum(len(trial.input) for trial in checked)
        if total > MAX_SENTENCES_IN_A_RUN:
            raise InputError(
                f"sweep: its trials hold {total:,} sentences, and the limit is {MAX_SENTENCES_IN_A_RUN:,}"
            )
        return checked

    def check_for(self, trial: Trial, only: OneSentence | None) -> CheckedTrial:
        """Check one trial's input files, and return the trial with its input attached.

        If `only` names a sentence, the other sentences are skipped where possible, to save time.
        """
        # The other sentences are read after all if `only` alone does not show how to interpret the scores.
        # A treebank or further arrays have to be matched against all the scores, unless a finished run has
        # already accepted those files.
        if only and (self._trusts or not (trial.dataset.arrays or trial.dataset.arcs.treebanks)):
            # After an error the whole input is checked, which either resolves it or reports it properly.
            with contextlib.suppress(InputError):
                (checked,) = self.check([trial], only)
                position = checked.position_of(only)
                sentence, checks = checked.sentence(position), checked.input.checks[position : position + 1]
                # A sentence of one word does not show whether its score is a probability, and a sentence with
                # no tree does not show its matrix's layout. Other sentences can settle such a doubt, but they
                # never overrule what a sentence does show.
                if not sentence.error and checks["has_tree"].all() and (checks["n_words"] > 1).all():
                    return checked
        return self.check([trial])[0]

    def _read_files(
        self, trials: Sequence[Trial], only: OneSentence | None, may_start_cluster: bool
    ) -> ReadFiles:
        """Read each treebank and score file of some trials once, as tasks, and return what they hold."""
        formats: dict[ScoreFiles, set[ScoreFormat]] = defaultdict(set)
        first_user: dict[ScoreFiles | InputFile, str] = {}
        for trial in trials:
            arcs = trial.dataset.arcs
            for files, stated in arcs.score_files.items():
                formats[files].add(stated)
            of_arrays = [array.files for array in trial.dataset.arrays]
            reads: list[ScoreFiles | InputFile] = [*arcs.score_files, *arcs.treebanks, *of_arrays]
            for read in reads:
                first_user.setdefault(read, trial.dataset_name)
        work = {read: self._work_of(read, formats, only) for read in first_user}
        tasks = [
            Call(call, f"the check of {file.path}", first_user[read])
            for read, calls in work.items()
            for file, call in calls
        ]
        n_bytes = sum(file.size for file in {file for trial in trials for file in trial.dataset.files})
        results = self._executor.run_all(tasks, may_start_cluster and n_bytes > _SMALL_INPUT_BYTES)
        for result in (result for result in results if result.error):
            raise RunError(f"{result.task.about} failed: {result.error}")

        values, catalogs, treebanks = (result.value for result in results), {}, {}
        for read, calls in work.items():
            if isinstance(read, InputFile):
                treebanks[read] = next(values)
                continue
            with in_dataset(first_user[read]):
                catalogs[read] = read.catalog([file for _ in calls for file in next(values)])
            if only and catalogs[read].has_repeated_keys:
                raise InputError(f"{read.pattern}: some ids are repeated, so all the scores have to be read")
        return ReadFiles(catalogs, treebanks, self._trusts)

    def _work_of(
        self,
        read: ScoreFiles | InputFile,
        formats: dict[ScoreFiles, set[ScoreFormat]],
        only: OneSentence | None,
    ) -> list[tuple[InputFile, Callable[[], Any]]]:
        """Return functions that together read the input `read`: a treebank or a set of score files.

        Each function comes in a pair (file, function), where the file is the one to name in error messages.
        """
        if isinstance(read, InputFile):
            return [(read, functools.partial(read_treebank, read))]
        with writing(self._scratch):
            self._scratch.mkdir(parents=True, exist_ok=True)
        conversions = read.conversions(tuple(formats[read]), self._scratch, only)
        return [(conversion.files[0][0], conversion) for conversion in conversions]
