"""The public functions that run an experiment into a run folder, and that open such a folder."""

import functools
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from localopt.analysis.lookup import find_sentence, hardest_in_run, ids_in, recorded_survey, whole_id
from localopt.analysis.pairing import trial_named
from localopt.analysis.schemas import empty_table
from localopt.api.models import SecondOrder, TreeScorer
from localopt.api.trial_names import stored_name
from localopt.config.loading import ConfigSource
from localopt.config.rules import rules_of
from localopt.config.schema import nearest
from localopt.errors import InputError, naming
from localopt.measures.survey import DEFAULT_TOP
from localopt.report.sentence.saving import View
from localopt.report.sentence.two_trials import TwoTrials
from localopt.report.sentence.view import Landscape
from localopt.runner.decoding import Parses, parses_of_run
from localopt.runner.experiment import Folder, prepare
from localopt.runner.folder_run import RunOptions, execute
from localopt.runner.reopening import RunInputs, open_tables, survey_under
from localopt.store.manifest import TrialRecord, table_names
from localopt.store.outputs import write_outputs
from localopt.store.tables import as_frame
from localopt.trees.matrix import whole_number
from localopt.trees.problem import ARCS
from localopt.trees.second_order.parts import GRANDPARENTS, KINDS, SIBLINGS

if TYPE_CHECKING:
    from distributed import Client


class Run:
    """A run's result tables, as pandas DataFrames. Later changes to the run folder do not affect them.

    Attributes:
        sentences, branches, summary, groups, restarts, decoders, words, tasks: The run's tables. For example,
            `summary` has one row per trial (one dataset under one choice of settings), and `sentences` has
            one row per sentence of each trial. A table that the run did not write is empty. The name
            `best_heads` has two meanings. As a column of `sentences`, it is the best tree found. In
            `decoders`, it is the decoder that gives each word its best head, which need not make a tree.
        folder, manifest: The path of the run folder, and the contents of its manifest.json.
        partial: Whether the run was opened before it had finished, in which case sentences are missing.
    """

    def __init__(self, folder: Folder, partial: bool = False, inputs: Sequence[Folder] = ()) -> None:
        self.folder = Path(os.path.expanduser(folder))
        self._tables = open_tables(self.folder, partial)
        self._inputs = RunInputs(self.folder, self._tables.record, folders_to_search(inputs))
        self.partial = self._tables.partial

    @functools.cached_property
    def manifest(self) -> dict[str, Any]:
        return self._tables.record.model_dump()

    sentences = functools.cached_property(lambda self: self.table("sentences"))
    branches = functools.cached_property(lambda self: self.table("branches"))
    summary = functools.cached_property(lambda self: self.table("summary"))
    groups = functools.cached_property(lambda self: self.table("groups"))
    restarts = functools.cached_property(lambda self: self.table("restarts"))
    decoders = functools.cached_property(lambda self: self.table("decoders"))
    words = functools.cached_property(lambda self: self.table("words"))
    tasks = functools.cached_property(lambda self: self.table("tasks"))

    def table(self, name: str) -> pd.DataFrame:
        """Return a new copy of the named result table, such as "sentences" or one that an extension adds.

        Raises:
            InputError: If `name` is not the name of a table that any run can have.
        """
        if name in self._tables:
            frame = self._tables.frame(name)
        elif name in table_names():
            frame = as_frame(empty_table(self._tables.record.trials, name))
        else:
            known = table_names()
            raise InputError(
                f"there is no table {name!r}{nearest(str(name), known)}. The tables are {', '.join(known)}"
            )
        if self.partial:
            frame.attrs["partial"] = True
        return frame

    def scores(
        self, sentence_id: str, trial: str | None = None
    ) -> np.ndarray | SecondOrder | TreeScorer | dict[str, np.ndarray]:
        """Return the scores that the run used for one sentence, by reading them again from its input files.

        Args:
            sentence_id: The sentence's id, as it appears in the tables.
            trial: The name of a trial (one dataset under one choice of settings), as any table prints it. It
                is needed if several trials have the sentence.

        Returns:
            For first-order scores, the log scores as a `[head, dependent]` array of shape (n + 1, n + 1),
            with -inf for forbidden arcs. For second-order scores, a `SecondOrder` whose sibling and
            grandparent scores are already multiplied by the weight that the config gave them. If the config
            named a function that scores whole trees (`tree_scorer`), a `TreeScorer`. Its function refuses to
            run, since opening a run folder never executes code. If the sentence has any other kind of array,
            a dict of all its arrays.

        Raises:
            InputError: If an input file cannot be found with the contents that the run read. `load_run` says
                where input files are looked for.
        """
        _, sentence = self._inputs.sentence(*self._find(sentence_id, trial), str(sentence_id))
        others = {name: array for name, array in sentence.arrays.items() if name != ARCS}
        if function := sentence.function:
            return TreeScorer(
                sentence.arcs, function.in_own_precision, function.batch_size, function.tolerance
            )
        if others.keys() - set(KINDS):
            return sentence.arrays
        return (
            SecondOrder(sentence.arcs, others.get(SIBLINGS), others.get(GRANDPARENTS), "head-left-right")
            if others
            else sentence.arcs
        )

    def landscape(self, sentence_id: str, trial: str | None = None, top: int = DEFAULT_TOP) -> Landscape:
        """Show which trees are one sentence's local optima, and on which words' heads they disagree.

        This is `localopt.landscape` with the scores and settings that the run used. The result includes the
        sentence's words and gold tree, if the run has them.

        Args:
            sentence_id: The sentence's id, as it appears in the tables.
            trial: The name of a trial (one dataset under one choice of settings), as any table prints it. It
                is needed if several trials have the sentence.
            top: How many of the highest-scoring optima to list. If the trial scored whole trees with a user's
                function (`tree_scorer`), at most 25 are listed, since the run has kept only those.
        """
        record, position = self._find(sentence_id, trial)
        trial_again, sentence = self._inputs.sentence(record, position, str(sentence_id))
        survey = recorded_survey(self._tables, record.name, position) or survey_under(
            trial_again, sentence, top
        )
        del survey.optimum_rows[whole_number("top", top, least=1) :]
        view = Landscape(sentence, survey, trial_again.problem, rules_of(trial_again.setup))
        view.width = self._tables.record.report_settings.width
        view.inputs = [*self._tables.input_files, *trial_again.dataset.files]
        if len(self._tables.record.trials) > 1:
            view.trial = record.name
        return view

    def write_conllu(self, path: Folder, trial: str | None = None) -> None:
        """Write the best tree of each of a trial's sentences as CoNLL-U, as `localopt decode` does.

        It warns if some trees are not proved to be the best, and of anything in the file that the official
        scorer of Universal Dependencies will object to.

        Args:
            path: The file to write. It is compressed if its name ends in .gz, .xz or .bz2.
            trial: The name of a trial (one dataset under one choice of settings), as any table prints it. It
                is needed if the run has several trials.

        Raises:
            InputError: If some sentence has no tree, if an input file is not found, or if `path` is an input
                file or one of a run folder's own files. Nothing is written in these cases.
        """
        parses = parses_in_run(self, trial)
        write_parses(parses, os.fspath(path), self)
        if parses.needs_a_warning:
            warnings.warn(parses.summary(), stacklevel=2)

    def _find(self, sentence_id: str, trial: str | None) -> tuple[TrialRecord, int]:
        """Return the description of the trial that holds a sentence, and the sentence's index in its input.

        A trial is one dataset under one choice of settings. If several trials hold the sentence, `trial` must
        name one of them.
        """
        name = None if trial is None else stored_name(self._tables, trial)
        return find_sentence(self._tables, str(sentence_id), name)

    def __repr__(self) -> str:
        state = ", partial" if self.partial else ""
        return f"<localopt.Run {self._tables.record.name!r} in {self.folder}{state}>"


def parses_in_run(opened: Run, name: str | None) -> Parses:
    """Return the best tree of every sentence in the trial called `name` of the run `opened`.

    A trial is one dataset under one choice of settings. `name` may be None if the run has only one.
    """
    name = None if name is None else stored_name(opened._tables, name)
    record = trial_named(opened._tables, name)
    trial = opened._inputs.trial(record)
    return parses_of_run(opened._tables, trial, lambda: opened._inputs.model(record, trial))


def write_parses(parses: Parses, name: str, opened: Run | None) -> None:
    """Write parses as CoNLL-U to the file `name`, refusing to overwrite an input file.

    `opened` is the run that the parses come from, or None if they come from a score file. Every input file of
    that run is protected, even one that these parses did not use.
    """
    of_the_run = opened._tables.input_files if opened else []
    write_outputs({name: parses.text}, [*parses.trial.dataset.files, *of_the_run])


def view_in_run(
    opened: Run, part_of_id: str | None, trials: Sequence[str], max_words: int | None, top: int
) -> View:
    """Return a printable description of the local optima of one sentence in the run `opened`.

    It lists the `top` best optima. `trials` names up to two trials (each a dataset under one choice of
    settings). Two are shown side by side.

    The sentence is the one whose id contains `part_of_id`. If `part_of_id` is None, the hardest sentence of
    at most `max_words` words is chosen. That is the one where hill climbing most often misses the best tree
    or, if no climbs were made, the one with the most optima.
    """
    tables = opened._tables
    trials = [stored_name(tables, name) for name in trials]
    if part_of_id is None:
        sentence_id, hardest_trial = hardest_in_run(tables, trials, max_words)
        trials = trials or [hardest_trial]
    else:
        all_ids = ids_in(tables)
        candidates = ids_in(tables, trials) if trials and part_of_id not in all_ids else all_ids
        with naming(str(opened.folder)):
            sentence_id = whole_id(candidates, part_of_id)
    if len(trials) == 2:
        return TwoTrials(
            (trials[0], trials[1]), *(opened.landscape(sentence_id, trial, top) for trial in trials)
        )
    return opened.landscape(sentence_id, trials[0] if trials else None, top)


def run(
    config: ConfigSource,
    out: Folder | None = None,
    client: "Client | None" = None,
    *,
    reuse: Sequence[Folder] = (),
    report: bool = True,
) -> Run:
    """Run or resume an experiment. Results that the run folder already holds are not computed again.

    If no client is given and the config has no `cluster` table, the work starts in this process, and moves to
    local Dask workers if the run turns out to be long.

    Args:
        config: The path of a TOML config file, or a dict with the same structure.
        out: The run folder, to which the results are written. By default it is `results/NAME`, where NAME is
            the experiment's name.
        client: A Dask client to use in place of the config's cluster. It is left open.
        reuse: Other run folders from which to copy matching results, so that those are not computed again.
            These folders are not changed.
        report: Whether to write the HTML report and the exported figures as well as the result tables. If it
            is False, `localopt report` can write them later.

    Returns:
        A `Run` with the result tables. A sentence that cannot be processed raises no exception. The reason is
        put in the column `error` of the table `sentences`.

    Raises:
        InputError: If the config or an input is invalid.
        RunError: If the cluster or the disk fails. Finished work is kept.
    """
    check_client(client)
    experiment = prepare(config, out, own_cluster=client is None, reuse=_as_list(reuse))
    execute(experiment, RunOptions(client, report=report))
    return Run(experiment.folder)


def check_client(client: object) -> None:
    """Raise InputError unless `client` is None or a synchronous Dask client."""
    if client is not None:
        from distributed import Client

        if not isinstance(client, Client) or client.asynchronous:
            raise InputError(f"client must be a synchronous dask.distributed.Client, not {client!r}")


def _as_list(folders: Folder | Sequence[Folder]) -> list[Folder]:
    return [folders] if isinstance(folders, str | os.PathLike) else list(folders)


def folders_to_search(inputs: Folder | Sequence[Folder]) -> list[Path]:
    """Return the folders in which the user wants a run's input files to be looked for, as paths.

    InputError is raised if one of them does not exist.
    """
    places = [Path(os.path.expanduser(place)) for place in _as_list(inputs)]
    for place in places:
        if not os.path.exists(place):
            raise InputError(f"{place}: no such folder, so no inputs can be looked for in it")
    return places


def load_run(folder: Folder, partial: bool = False, *, inputs: Sequence[Folder] = ()) -> Run:
    """Open a run folder that this version of localopt, or an earlier one, has written.

    Args:
        folder: The run folder, or a subfolder such as history/001, which keeps an earlier config's results.
        partial: Whether to open a run that is still going or was stopped, with the sentences that are
            finished so far. Those are not a fair sample, since when a sentence finishes depends on how much
            work it takes. Opening a run does not lock its folder.
        inputs: Folders in which to look for the run's input files, which may have been renamed. The files are
            also looked for at their recorded paths, and at the places that they had relative to the run
            folder. Only `Run.scores`, `Run.landscape` and `Run.write_conllu` need them.

    Returns:
        A `Run` with the result tables.

    Raises:
        InputError: If the folder is not a run folder, if the run is unfinished and `partial` is False, or if
            the folder has a newer format than this version can read.
    """
    return Run(folder, partial, inputs)
