"""Comparing several runs: their settings, their summaries, and whether their numbers of optima agree."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from localopt.analysis.pairing import paired_sentences
from localopt.errors import InputError
from localopt.report.overview import overview_table
from localopt.report.results import Results
from localopt.report.text_tables import TextTable, text_table
from localopt.store.tables import Tables
from localopt.wording import NOTHING, count_text, plural, setting_text

_EXAMPLES = 10


def side_by_side(runs: Sequence[Tables]) -> Iterator[TextTable | str]:
    """Yield the remarks and tables that compare several runs, in the order in which they are printed.

    They show the settings that differ and each run's summary. They also say whether each later run found the
    same exact numbers of local optima as the first run.
    """
    results = list(map(Results, runs))
    runs = [of_run.tables for of_run in results]
    labels = [f"{index}: {run.folder}" for index, run in enumerate(runs, 1)]
    settings = [_settings(run) for run in runs]
    keys = [
        key
        for key in dict.fromkeys(k for of_run in settings for k in of_run)
        if len({s.get(key) for s in settings}) > 1
    ]
    yield "Settings that differ" if keys else "No setting that affects results differs."
    if keys:
        values = {
            label: [of_run.get(key, NOTHING) for key in keys]
            for label, of_run in zip(labels, settings, strict=True)
        }
        yield text_table({"setting": keys, **values}, text_columns=len(runs) + 1)

    tables = list(map(overview_table, results))
    frames = [pd.DataFrame(table.rows, columns=table.headers) for table in tables]
    summaries = pd.concat(frames, keys=labels, names=["Run", None]).reset_index("Run").fillna(NOTHING)
    summaries = summaries.iloc[pd.factorize(summaries.Trial)[0].argsort(kind="stable")]
    yield "Summaries"
    yield text_table(dict(summaries.items()), 2, max((table.note for table in tables), key=len))

    for run, label in zip(runs[1:], labels[1:], strict=True):
        yield from _agreement(runs[0], run, f"Exact counts in {labels[0]} and {label}")


def _settings(run: Tables) -> dict[str, str]:
    """Map each config key to all the values that it takes in a run's trials, joined into one string.

    The version of localopt and the digests of the inputs are included as two more keys.
    """
    values: dict[str, list[Any]] = {"localopt": [run.record.build]}
    for trial in run.record.trials:
        for key, value in trial.settings.items():
            is_global = key == "seed" or "." in key
            values.setdefault(key if is_global else f"datasets.{trial.dataset}.{key}", []).append(value)
    values["input hashes"] = sorted(file.sha256[:8] for file in run.record.inputs)
    texts = {
        key: [*dict.fromkeys(setting_text(value) for value in given if value is not None)]
        for key, given in values.items()
    }
    return {key: ", ".join(distinct) for key, distinct in texts.items() if distinct}


def _agreement(first: Tables, second: Tables, title: str) -> Iterator[TextTable | str]:
    """Yield a verdict and tables on whether two runs found equal numbers of optima for the same sentences.

    Only the numbers that are exact in both runs are compared.
    """
    try:
        paired = paired_sentences(first, second, None)
    except InputError as error:
        yield f"{title}: {error}."
        return
    rows, examples, compared, differing = [], [], 0, 0
    for (one, other), both in paired.items():
        both = both[~both.failed]
        exact = both.dropna(subset=["optima_exact_a", "optima_exact_b"])
        differ = exact[exact.optima_exact_a != exact.optima_exact_b]
        name = one if one == other else f"{one} / {other}"
        rows.append([name, *map(count_text, (len(both), len(exact), len(exact) - len(differ), len(differ)))])
        shown = differ.head(_EXAMPLES).itertuples()
        examples += [[name, row.sentence_id, row.optima_exact_a, row.optima_exact_b] for row in shown]
        compared, differing = compared + len(exact), differing + len(differ)
    if not compared:
        yield f"{title}: no sentence has an exact count in both runs."
        return
    verdict = (
        f"{differing:,} of {compared:,} differ"
        if differing
        else f"all agree, over {plural(compared, 'sentence')}"
    )
    yield f"{title}: {verdict}."
    yield TextTable(["trial", "in both", "exact in both", "equal", "different"], rows)
    if examples:
        yield TextTable(["trial", "sentence", "first run", "other run"], examples[:_EXAMPLES], 2)
