"""Several runs, side by side."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from localopt.analysis.run import Run
from localopt.analysis.sheets import Sheet, paper_sheet, sheet_of
from localopt.analysis.wording import NOTHING, count_text, plural, setting_text

_EXAMPLES = 10


def compare(runs: Sequence[Run]) -> Iterator[Sheet | str]:
    """Remarks and tables, in reading order. Each later run's counts are held against the first's."""
    labels = [f"{place}: {run.folder}" for place, run in enumerate(runs, 1)]
    settings = [_settings(run) for run in runs]
    keys = [
        key
        for key in dict.fromkeys(k for own in settings for k in own)
        if len({s.get(key) for s in settings}) > 1
    ]
    yield "Settings that differ" if keys else "No setting that affects results differs."
    if keys:
        values = {
            label: [own.get(key, NOTHING) for key in keys]
            for label, own in zip(labels, settings, strict=True)
        }
        yield sheet_of({"setting": keys, **values}, text_columns=len(runs) + 1)

    summaries = pd.concat([run.summary.assign(run=label) for run, label in zip(runs, labels, strict=True)])
    summaries = summaries.iloc[pd.factorize(summaries.trial)[0].argsort(kind="stable")]
    paper = paper_sheet(summaries)
    yield "Summaries"
    rows = [[label, *row] for label, row in zip(summaries.run, paper.rows, strict=True)]
    yield Sheet(["Run", *paper.headers], rows, 2, paper.note)

    for run, label in zip(runs[1:], labels[1:], strict=True):
        yield from _agreement(runs[0], run, f"Exact counts in {labels[0]} and {label}")


def _settings(run: Run) -> dict[str, str]:
    """Each key with all the values that it takes in the run's trials."""
    values: dict[str, list[Any]] = {"localopt": [run.manifest["build"]]}
    for trial in run.manifest["trials"]:
        for key, value in trial["settings"].items():
            is_global = key == "seed" or "." in key
            values.setdefault(key if is_global else f"datasets.{trial['dataset']}.{key}", []).append(value)
    values["input hashes"] = sorted(file["sha256"][:8] for file in run.manifest["inputs"])
    texts = {
        key: [*dict.fromkeys(setting_text(v) for v in own if v is not None)] for key, own in values.items()
    }
    return {key: ", ".join(own) for key, own in texts.items() if own}


def _pairs(first: Run, second: Run) -> list[tuple[str, str]]:
    """Trials of one dataset whose swept values do not conflict. Two lone trials pair whatever their names."""
    ours, theirs = first.manifest["trials"], second.manifest["trials"]
    if len(ours) == len(theirs) == 1:
        return [(ours[0]["name"], theirs[0]["name"])]
    return [
        (one["name"], other["name"])
        for one in ours
        for other in theirs
        if one["dataset"] == other["dataset"]
        and all(other["swept"].get(name, value) == value for name, value in one["swept"].items())
    ]


def _agreement(first: Run, second: Run, title: str) -> Iterator[Sheet | str]:
    columns = ["trial", "sentence_id", "n_words", "optima_exact"]
    ours, theirs = (dict(list(run.sentences[columns].groupby("trial"))) for run in (first, second))
    rows, examples, compared, differing = [], [], 0, 0
    for one, other in _pairs(first, second):
        both = ours[one].merge(theirs[other], on=["sentence_id", "n_words"])
        exact = both.dropna(subset=["optima_exact_x", "optima_exact_y"])
        differ = exact[exact.optima_exact_x != exact.optima_exact_y]
        name = one if one == other else f"{one} / {other}"
        rows.append([name, *map(count_text, (len(both), len(exact), len(exact) - len(differ), len(differ)))])
        shown = differ.head(_EXAMPLES).itertuples()
        examples += [[name, row.sentence_id, row.optima_exact_x, row.optima_exact_y] for row in shown]
        compared, differing = compared + len(exact), differing + len(differ)
    if not compared:
        yield f"{title}: no sentence has one in both."
        return
    verdict = (
        f"{differing:,} of {compared:,} differ"
        if differing
        else f"all agree, over {plural(compared, 'sentence')}"
    )
    yield f"{title}: {verdict}."
    yield Sheet(
        ["trial", "in both", "exact in both", "equal", *(["different"] if differing else [])],
        [row[: 5 if differing else 4] for row in rows],
    )
    if examples:
        yield Sheet(["trial", "sentence", "first run", "other run"], examples[:_EXAMPLES], 2)
