"""What the command line does with one score file and no config."""

from typing import Any

import pandas as pd

from localopt.errors import InputError
from localopt.executors.executor import usable_cores
from localopt.report.findings import doubt_text
from localopt.report.sentence.view import Landscape
from localopt.runner import warm_up
from localopt.runner.memory_run import ScoreFileRun
from localopt.runner.reopening import decode_sentence, look_inside_under
from localopt.runner.run_log import RunLog
from localopt.trees.counts import is_doubtful


def count_file(path: str, **options: Any) -> pd.DataFrame:
    """The sentence table of a score file. Warnings and failures are told on standard error."""
    log = RunLog()
    steps = [warm_up.COUNT, warm_up.BEST_TREE] if options.get("gold") else [warm_up.COUNT]
    with warm_up.compiling_ahead(steps, usable_cores() - 1), log.announcing_compilation():
        sentences = ScoreFileRun(path, options, log).sentences()
    for row in sentences[sentences.status == "failed"].itertuples():
        log.fail(f"{path}, sentence {row.sentence_id}: {row.error}")
    doubtful = int(is_doubtful(sentences.optima_high, sentences.optima_ceiling).sum())
    if doubtful:
        log.warn(doubt_text(doubtful, "--max-states"))
    return sentences


def landscape_in_file(path: str, sentence_id: str, top: int, **options: Any) -> Landscape:
    log = RunLog()
    with log.announcing_compilation():
        trial = ScoreFileRun(path, options, log).trial
        ids = list(trial.dataset.ids())
        if sentence_id not in ids:
            raise InputError(
                f"{path}: no sentence has the id {sentence_id!r}. Its ids start with {', '.join(ids[:5])}"
            )
        sentence = decode_sentence(trial, ids.index(sentence_id))
        if sentence.error:
            raise InputError(f"{path}, sentence {sentence_id}: {sentence.error}")
        return Landscape.of(look_inside_under(trial.record, sentence, top))
