"""Functions that count optima, decode and show sentences straight from a score file, with no config."""

import os
from pathlib import Path
from typing import Any

from localopt.analysis.lookup import HARDNESS, hardest_row
from localopt.config.rules import rules_of
from localopt.datasets.formats.records import OneSentence
from localopt.errors import InputError, naming
from localopt.files.inputs import reading
from localopt.report.sentence.view import Landscape
from localopt.runner.decoding import Parses, parses_of_file
from localopt.runner.memory_run import ScoreFileRun
from localopt.runner.reopening import survey_under
from localopt.runner.run_log import RunLog
from localopt.store.folder import CONFIG
from localopt.store.manifest import MANIFEST
from localopt.store.tables import Tables


def is_run_folder(source: str | os.PathLike[str]) -> bool:
    """Return whether a path is an experiment's output folder: one with a manifest.json or a config.toml.

    The command line treats any other folder as a folder of score files.
    """
    folder = Path(os.path.expanduser(source))
    with reading(folder):
        return (folder / MANIFEST).exists() or (folder / CONFIG).exists()


def count_file(path: str, **options: Any) -> Tables:
    """Count the local optima of the sentences in a score file, and return the result tables.

    `options` are the command line's options. Warnings and failed sentences are reported on standard error.
    """
    log = RunLog()
    with log.telling_activity():
        tables = ScoreFileRun(path, options, log).tables()
    for row in tables.frame("sentences", ["sentence_id", "error"], ("error", None)).itertuples():
        log.fail(f"{path}, sentence {row.sentence_id}: {row.error}")
    return tables


def parses_in_file(path: str, **options: Any) -> Parses:
    """Return the best tree of every sentence in a score file, ready to be written as CoNLL-U."""
    log = RunLog()
    with log.telling_activity():
        run = ScoreFileRun(path, options, log)
        with naming(path):
            return parses_of_file(run.trial)


def landscape_in_file(
    path: str, part_of_id: str | None, max_words: int | None, top: int, **options: Any
) -> Landscape:
    """Return a printable description of the local optima of one sentence in a score file.

    It lists the `top` best optima. The sentence is the one whose id contains `part_of_id`. If `part_of_id` is
    None, the hardest sentence of at most `max_words` words is chosen. That is the one where hill climbing
    most often misses the best tree or, if no climbs were made, the one with the most optima.
    """
    log = RunLog()
    with log.telling_activity():
        run = ScoreFileRun(path, options | {"max_words": max_words}, log, part_of_id)
        if part_of_id is None:
            counted = run.tables().frame("sentences", ["position", "n_words", *HARDNESS])
            with naming(path):
                position = int(hardest_row(counted, max_words).position)
        else:
            with naming(path):
                position = run.trial.position_of(OneSentence(part_of_id))
        sentence = run.trial.sentence(position)
        if sentence.error:
            raise InputError(f"{path}, sentence {sentence.sentence_id}: {sentence.error}")
        survey = survey_under(run.trial, sentence, top)
    view = Landscape(sentence, survey, run.trial.problem, rules_of(run.trial.setup))
    view.inputs = run.trial.dataset.files
    return view
