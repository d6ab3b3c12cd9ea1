"""The public functions on a run folder: making one, and opening one."""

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
    """A run's tables, as pandas DataFrames. They stay as they were loaded, whatever happens to the folder.

    Attributes:
        sentences, branches, summary, groups, restarts, decoders, words, tasks: The tables. One that the run
            lacks is empty.
        folder, manifest: Where the run is, and what its manifest.json says.
        partial: Whether it was opened before it had finished, so that sentences are missing.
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
        """Give a new copy of any table, such as "sentences", or one that a measure of your own adds.

        Raises:
            InputError: If no run has a table of that name.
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
        """Give the scores that were counted, read again from the run's inputs.

        Args:
            sentence_id: As in the tables.
            trial: The trial's name, as any table prints it. It is needed if several hold the sentence.

        Returns:
            `[head, dependent]` log scores of shape (n + 1, n + 1), with -inf for forbidden arcs. For a
            second-order trial it is a `SecondOrder` of these and of its parts, which have their weight. With
            a `tree_scorer` it is a `TreeScorer` whose function refuses to run, since no run folder executes
            code. With any other arrays, it is a dict of them all.

        Raises:
            InputError: If an input is not found as the run read it. `load_run` says where it is looked for.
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
        """Give `localopt.landscape` of a sentence, with its words and gold tree, under its trial's settings.

        Args:
            sentence_id, trial: As for `scores`.
            top: How many of the best optima to list. With a `tree_scorer`, the run has kept 25.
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
        """Write a trial's best trees as CoNLL-U, as `localopt decode` does.

        It warns of trees that are not proved, and of whatever the official scorer will object to.

        Args:
            path: The file to write. It is compressed if its name ends in .gz, .xz or .bz2.
            trial: The trial's name, as any table prints it. It is needed if the run has several.

        Raises:
            InputError: If some sentence has no tree, if an input is not found, or if `path` is that
                of an input or of a file that a run keeps. Nothing is written then.
        """
        parses = parses_in_run(self, trial)
        write_parses(parses, os.fspath(path), self)
        if parses.needs_a_warning:
            warnings.warn(parses.summary(), stacklevel=2)

    def _find(self, sentence_id: str, trial: str | None) -> tuple[TrialRecord, int]:
        name = None if trial is None else stored_name(self._tables, trial)
        return find_sentence(self._tables, str(sentence_id), name)

    def __repr__(self) -> str:
        state = ", partial" if self.partial else ""
        return f"<localopt.Run {self._tables.record.name!r} in {self.folder}{state}>"


def parses_in_run(opened: Run, name: str | None) -> Parses:
    name = None if name is None else stored_name(opened._tables, name)
    record = trial_named(opened._tables, name)
    trial = opened._inputs.trial(record)
    return parses_of_run(opened._tables, trial, lambda: opened._inputs.model(record, trial))


def write_parses(parses: Parses, name: str, opened: Run | None) -> None:
    """Write the parses of a score file or of a run, but over no input of any of the run's trials."""
    of_the_run = opened._tables.input_files if opened else []
    write_outputs({name: parses.text}, [*parses.trial.dataset.files, *of_the_run])


def view_in_run(
    opened: Run, part_of_id: str | None, trials: Sequence[str], max_words: int | None, top: int
) -> View:
    """What `show` shows: a sentence under one trial or two. With no id, it is the hardest one."""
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
    """Run or resume an experiment. Only what is not stored yet is computed.

    With no client and no `cluster` table in the config, it starts in this process, and takes on local Dask
    workers if the run proves long.

    Args:
        config: The path of a TOML file, or a dict of the same shape.
        out: The run folder. By default, `results/NAME`.
        client: A Dask client, which takes the place of the config's cluster and stays open.
        reuse: Other run folders to take matching work from. They are not changed.
        report: False writes the tables alone. `localopt report` makes the rest later.

    Returns:
        The run's tables. A sentence that fails raises nothing, and has its reason in `sentences.error`.

    Raises:
        InputError: For a bad config or input.
        RunError: When the cluster or the disk gives out. Finished work is kept.
    """
    check_client(client)
    experiment = prepare(config, out, own_cluster=client is None, reuse=_as_list(reuse))
    execute(experiment, RunOptions(client, report=report))
    return Run(experiment.folder)


def check_client(client: object) -> None:
    """Raise InputError unless this is None or a Dask client that a run can use."""
    if client is not None:
        from distributed import Client

        if not isinstance(client, Client) or client.asynchronous:
            raise InputError(f"client must be a synchronous dask.distributed.Client, not {client!r}")


def _as_list(folders: Folder | Sequence[Folder]) -> list[Folder]:
    return [folders] if isinstance(folders, str | os.PathLike) else list(folders)


def folders_to_search(inputs: Folder | Sequence[Folder]) -> list[Path]:
    """Return the places in which the user wants a run's inputs looked for. Each of them has to exist."""
    places = [Path(os.path.expanduser(place)) for place in _as_list(inputs)]
    for place in places:
        if not os.path.exists(place):
            raise InputError(f"{place}: no such folder, so no inputs can be looked for in it")
    return places


def load_run(folder: Folder, partial: bool = False, *, inputs: Sequence[Folder] = ()) -> Run:
    """Open a run folder of any format up to this version's.

    Args:
        folder: The run folder, or one in its history/.
        partial: Also open a live or stopped run, with the sentences that are finished so far. They are no
            fair sample, since quick and costly sentences finish at different times. This takes no lock.
        inputs: Folders in which to look for the run's input files, under any names. They are also looked for
            at their recorded paths, and at the same places relative to the run folder. Only `Run.scores`,
            `Run.landscape` and `Run.write_conllu` need them.

    Returns:
        The run's tables.

    Raises:
        InputError: For any other folder, for an unfinished run without `partial`, and for a newer format.
    """
    return Run(folder, partial, inputs)
