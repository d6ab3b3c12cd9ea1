"""Opening an earlier run: loading its result tables, and reading its sentences again from its input files."""

import functools
from collections.abc import Sequence
from pathlib import Path

from localopt.analysis.aggregation import tables_in_memory
from localopt.analysis.lookup import stored_drawings
from localopt.config.rules import rules_of
from localopt.datasets.checked import Model
from localopt.datasets.formats.records import OneSentence
from localopt.datasets.sentence import Sentence
from localopt.errors import InputError, RunError, naming
from localopt.executors.executor import Executor
from localopt.measures.survey import Effort, Survey, survey
from localopt.runner.checking import CheckedTrial, Checker
from localopt.runner.drawings import sentences_to_draw, write_drawings
from localopt.runner.recorded_trials import RecordedInputs, recorded_trials
from localopt.runner.run_log import RunLog, SilentLog
from localopt.runner.trials import Trial
from localopt.signals import interruptible
from localopt.store import migrations
from localopt.store.folder import HISTORY
from localopt.store.manifest import Manifest, TrialRecord, read_manifest
from localopt.store.models import model_path, unpacked
from localopt.store.results import ResultStore
from localopt.store.tables import Tables


def open_tables(folder: Path, partial: bool = False) -> Tables:
    """Return the tables of the run in a folder.

    An unfinished run raises InputError unless `partial` is set. Its tables are then made in memory, from the
    results that it has stored so far.
    """
    manifest = read_manifest(folder)
    if not partial or manifest.state == "complete":
        return Tables(folder, manifest)
    return tables_in_memory(ResultStore(folder), migrations.unfinished_manifest(folder, manifest), folder)


class RunInputs:
    """Access to the inputs of an earlier run. Each trial's files are found and checked when first needed."""

    def __init__(self, folder: Path, manifest: Manifest, search: Sequence[Path] = ()) -> None:
        """Prepare to read the inputs of the run in `folder`, without looking for any yet.

        `search` has further folders that the user has named as places where the inputs may be.
        """
        self._folder, self._manifest, self._search = folder, manifest, search
        self._inputs: RecordedInputs | None = None
        self._opened: dict[str, Trial] = {}
        self._checked: dict[str, CheckedTrial] = {}

    @functools.cached_property
    def _checker(self) -> Checker:
        return Checker(Executor(SilentLog()), trusts=True)

    def trial(self, record: TrialRecord, only: OneSentence | None = None) -> CheckedTrial:
        """Rebuild the trial that `record` describes, and read and check its input files.

        A missing file raises InputError. If `only` names a sentence, the scores of the other sentences may be
        left unread.
        """
        trial = self._checked.get(record.name) or self._checker.check_for(self._open(record), only)
        if len(trial.input) != (record.listed or record.sentences):
            raise InputError(
                f"{self._folder}: this version of localopt finds a different number of sentences in the "
                "input than the run did. Run its config again"
            )
        if not only:
            self._checked[record.name] = trial
        return trial

    def model(self, record: TrialRecord, trial: CheckedTrial) -> Model | None:
        """Load the parser that the run trained for a trial, or return None if the trial needs none."""
        key = record.model or trial.record.model  # A manifest of format 1 does not record the model's key.
        return _stored_model(self._folder, key) if key else None

    def sentence(self, record: TrialRecord, position: int, sentence_id: str) -> tuple[Trial, Sentence]:
        """Read one sentence of the trial that `record` describes, and return the trial and the sentence.

        The first call for a trial reads only that sentence, if it can. The second call loads and caches the
        trial's whole input, so that further calls are fast.
        """
        trial = self.trial(
            record, None if record.name in self._opened else OneSentence(sentence_id, position)
        )
        sentence = trial.sentence(position, self.model(record, trial))
        if sentence.error:
            raise InputError(f"{self._folder}: sentence {sentence_id!r} has no matrix: {sentence.error}")
        return trial, sentence

    def _open(self, record: TrialRecord) -> Trial:
        if record.name not in self._opened:
            # After a failure the search starts anew, since the user may have put the file back.
            inputs, self._inputs = self._inputs, None
            with naming(str(self._folder)):
                inputs = inputs or RecordedInputs(self._folder, self._manifest, self._search)
                (self._opened[record.name],) = recorded_trials([record], inputs)
            self._inputs = inputs
        return self._opened[record.name]


def add_missing_drawings(tables: Tables, log: RunLog, search: Sequence[Path]) -> None:
    """Compute the data for the arc diagrams in a run's report, if the run's folder lacks any of it.

    This samples the local optima of a few sentences, and so needs the run's input files. `search` has
    further folders in which to look for those. If they cannot be read, only a warning is logged.
    """
    # The data is kept in hardest.json. Some is missing if the run made no report, or if an earlier release
    # chose other sentences for the diagrams.
    if tables.partial or migrations.is_format_1(tables.record):
        return
    wanted = sentences_to_draw(tables)
    if stored_drawings(tables).keys() >= set(wanted):
        return
    inputs, names = RunInputs(tables.folder, tables.record, search), {name for name, _ in wanted}
    try:
        trials = [inputs.trial(record) for record in tables.record.trials if record.name in names]
        with log.telling_activity():
            write_drawings(tables, trials, Executor(log))
    except (InputError, RunError) as error:
        log.warn(f"the hardest sentences are listed, but not drawn: {error}")


def _stored_model(folder: Path, key: str) -> Model:
    """Load the trained parser with the id `key` from a run folder, or raise InputError.

    An archived run, in RUN/history/, has no parsers of its own. Its parser is loaded from RUN instead.
    """
    content = migrations.stored_model(folder, key)
    if content is None and folder.resolve().parent.name == HISTORY:
        content = migrations.stored_model(folder.resolve().parents[1], key)
    if content is None:
        raise InputError(
            f"{model_path(folder, key)}: the trained scorer is missing, damaged or another run's. "
            "Run the config again"
        )
    return unpacked(content)


@interruptible
def survey_under(trial: Trial, sentence: Sentence, top: int) -> Survey:
    """Count and sample a sentence's local optima under a trial's settings, and return a summary of them.

    The summary lists the `top` highest-scoring optima.
    """
    problem = sentence.problem(trial.problem, rules_of(trial.settings))
    return survey(sentence, problem, Effort.of(trial.settings, top))
