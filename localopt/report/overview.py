"""The table that the report and the terminal open with, and the tables that answer each later question.

All have a row for each group of trials, and leave out the columns that have nothing to say.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import pandas as pd

from localopt.analysis.restarts import ALL
from localopt.config.rules import rules_of
from localopt.measures.search import RESTARTS_NEEDED, SHORT_SENTENCE
from localopt.report.descriptions import THE_THEOREM
from localopt.report.names import group_title, titled
from localopt.report.results import Results
from localopt.report.text_tables import TextTable, text_table, with_notes_on_marks
from localopt.wording import NOTHING, count_text, listing, mark_of, number_text, plural, share_text

PARTIAL = "Partial: the run has not finished, and the sentences so far are no fair sample."

_DECODERS = {
    "best_heads": "Each word's best head",
    "arcs_only": "The arcs' best tree",
    "arcs_then_climb": "One climb from that",
    "one_climb": "One random climb",
    "all_restarts": "The best of all restarts",
    "best_tree": "The best tree",
    "oracle_of_10": "Oracle of 10 optima",
}
_DECODER_HEADERS = {"is_tree": "Is a tree", "found_global": "Is the best", "uas": "UAS", "las": "LAS"}
_DECODER_HEADERS |= {"search_errors": "Search errors", "model_errors": "Model errors"}

Cells = Sequence[str]


def overview_table(results: Results) -> TextTable:
    """How accurate the best tree is, whether search finds it, and how many optima there are."""
    one_climb, is_proved = _shares(results, "climb_success_rate"), results.is_proved
    columns = {
        "Sentences": _counts(results, "sentences"),
        "Failed": _tallies(results, "failed"),
        "No tree": _tallies(results, "no_tree"),
        "UAS": _shares(results, "uas"),
        "LAS": _shares(results, "las"),
        "One climb finds the best": _only(is_proved, one_climb),
        "Restarts for 99% (95% interval)": _restarts_needed(results),
        "Climbs that agree": _only(~is_proved, one_climb),
        "Score gap of one climb": _only(~is_proved, _score_gaps(results, "first")),
        "Best tree proved": _only(~is_proved, _shares(results, "best_is_certain")),
        "More than one optimum": _shares(results, "multiple_optima"),
        "Median optima": _counts(results, "log2_optima_p50"),
        "Most optima": _counts(results, "log2_optima_max"),
        "Median share of the bound": _shares(results, "median_fraction_of_bound"),
    }
    return _by_group(results, columns)


def facts(results: Results) -> list[str]:
    """What is exact, what failed, and whether the bound held."""
    total = results.total
    kinds = {"exact": "exact", "estimated": "estimated (≈)", "at_least": "with only a lower bound (≥)"}
    tallies = [f"{total(column):,} {words}" for column, words in kinds.items() if total(column)]
    failures = f"{plural(total('failed'), 'sentence') if total('failed') else 'No sentence'} failed."
    if not tallies:
        return [failures]
    is_exact = not total("estimated") and not total("at_least")
    return [
        "Every count is exact." if is_exact else f"Counts: {listing(tallies)}.",
        failures,
        *_about_the_bound(results),
    ]


def _about_the_bound(results: Results) -> Iterator[str]:
    violations, above = results.total("bound_violations"), results.total("above_bound")
    if violations:
        yield f"{plural(violations, 'count')} broke the bound {THE_THEOREM}."
    elif above:
        yield f"{plural(above, 'count')} exceeded {THE_THEOREM}, in a model that the theorem does not cover."
    elif any(description.bound for description in results.descriptions):
        verb = "is known to exceed" if results.total("at_least") else "exceeds"
        yield f"No count {verb} the bound {THE_THEOREM}."


def search_table(results: Results) -> TextTable:
    """What all the restarts together find."""
    if results.curves.empty:
        return TextTable([], [])
    restarts = [
        "/".join(
            dict.fromkeys(
                f"{results.manifest.trials[index].settings['search.restarts']:,}" for index in group.indices
            )
        )
        for group in results.groups
    ]
    columns = {
        "Restarts": restarts,
        f"Best found, up to {SHORT_SENTENCE} words": _shares(results, "found_global_up_to_15"),
        "Best found, longer": _shares(results, "found_global_over_15"),
        "Score gap left": _score_gaps(results, "last"),
        "Optima reached, on average": _cells(results, "optima_found", lambda mean: number_text(mean, 1)),
    }
    return _by_group(results, columns)


def counts_table(results: Results) -> TextTable:
    """The counts that lie between the median and the most, and how many are not exact."""
    columns = {
        f"Optima at {percent}%": _counts(results, f"log2_optima_p{percent}") for percent in (70, 90, 99)
    }
    columns |= {"Estimates": _tallies(results, "estimated"), "Lower bounds": _tallies(results, "at_least")}
    columns[f"Above {THE_THEOREM}"] = _tallies(results, "above_bound")
    return with_notes_on_marks(_by_group(results, columns)) if results.has_counts else TextTable([], [])


def decoders_table(results: Results) -> TextTable:
    """A row for each group and decoder."""
    if "decoders" not in results.tables:
        return TextTable([], [])
    table = results.tables.frame("decoders")
    table["group"] = results.group_of[pd.Index(results.summary.trial).get_indexer(table.trial)]
    means = table.groupby(["group", "decoder"], sort=False)[list(_DECODER_HEADERS)].mean(skipna=False)
    means, names = (
        means.dropna(axis=1, how="all").sort_index(level="group", sort_remaining=False),
        row_names(results),
    )
    columns = {
        "Trial": [names[group] for group, _ in means.index],
        "Decoder": [
            "The best tree found"
            if decoder == "best_tree" and not results.is_proved[group]
            else _DECODERS[decoder]
            for group, decoder in means.index
        ],
    }
    columns |= {_DECODER_HEADERS[name]: list(map(share_text, shares)) for name, shares in means.items()}
    notes = (
        ["A wrong parse is a search error if the gold tree scores more, and else a model error."]
        if "model_errors" in means
        else []
    )
    notes += ["Replicates are averaged."] if results.has_replicates else []
    return text_table(columns, text_columns=2, note=" ".join(notes))


def row_names(results: Results) -> list[str]:
    """Search that may not move a single root does far worse, so the name always says so."""
    names = []
    for group in results.groups:
        settings = results.manifest.trials[group.indices[0]].settings
        rules = rules_of(settings)
        is_root_fixed = settings["search.restarts"] and rules.keeps_the_root
        names.append(
            titled(group.title, group.axes | {"root_moves": False}) if is_root_fixed else group_title(group)
        )
    return names


def _by_group(results: Results, columns: Mapping[str, Cells]) -> TextTable:
    telling = {header: cells for header, cells in columns.items() if set(cells) != {NOTHING}}
    note = "Replicates are averaged, and counts geometrically." if results.has_replicates else ""
    return text_table({"Trial": row_names(results), **telling}, note=note)


def _cells(results: Results, metric: str, as_text: Callable[[float], str]) -> Cells:
    """For each group, the mean over its replicates, with a mark if that is not certain."""
    stats = results.metric(metric)
    if stats is None:
        return [NOTHING] * len(results.groups)
    return [
        NOTHING if math.isnan(row.mean) else mark_of(row.estimated, row.at_least) + as_text(row.mean)
        for row in stats.itertuples()
    ]


def _shares(results: Results, metric: str) -> Cells:
    return _cells(results, metric, share_text)


def _counts(results: Results, metric: str) -> Cells:
    """A percentile of 0 has no logarithm, and makes the geometric mean 0."""
    if not metric.startswith("log2_"):
        return _cells(results, metric, count_text)
    cells = _cells(results, metric, lambda power: count_text(2**power))
    values = results.summary.get(metric.removeprefix("log2_"), pd.Series(1.0, results.summary.index))
    has_zero = (values == 0).groupby(results.group_of).any()
    return ["0" if is_zero else cell for is_zero, cell in zip(has_zero, cells, strict=True)]


def _tallies(results: Results, column: str) -> Cells:
    """Numbers of sentences, over all of a group's replicates."""
    if not results.total(column):
        return [NOTHING] * len(results.groups)
    return list(map(count_text, results.summary[column].groupby(results.group_of).sum()))


def _only(is_wanted: pd.Series, cells: Cells) -> Cells:
    return [cell if wanted else NOTHING for wanted, cell in zip(is_wanted, cells, strict=True)]


def _score_gaps(results: Results, end: str) -> Cells:
    """The mean gap to the best known tree, at the "first" or the "last" number of restarts."""
    if results.curves.empty:
        return [NOTHING] * len(results.groups)
    by_trial = results.curves[results.curves.length == ALL].groupby("trial_index").score_gap.agg(end)
    gaps = by_trial.groupby(results.group_of[by_trial.index]).mean().reindex(range(len(results.groups)))
    return [NOTHING if math.isnan(gap) else f"{round(gap, 9):.2g}" for gap in gaps]


def _restarts_needed(results: Results) -> Cells:
    """Of several replicates it gives the median, and an interval that holds all of theirs."""
    table = results.summary.reindex(columns=RESTARTS_NEEDED).astype(float)
    cells = []
    for group in results.groups:
        estimates, lows, highs = (table[name].iloc[group.indices] for name in RESTARTS_NEEDED)
        estimate = estimates.fillna(math.inf).quantile(0.5, interpolation="higher")
        cells.append(restarts_text(estimate, lows.min(skipna=False), highs.max(skipna=False)))
    return cells


def restarts_text(estimate: float, low: float, high: float) -> str:
    """Such as "≈141 (94 to 377)". A run of an earlier release has no interval."""
    text = f"≈{count_text(estimate)}" if math.isfinite(estimate) else ""
    if math.isnan(low):
        return text or NOTHING
    interval = (
        f"{count_text(low)} or more" if math.isnan(high) else f"{count_text(low)} to {count_text(high)}"
    )
    return f"{text} ({interval})" if text else interval
