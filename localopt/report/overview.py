"""A run's main table of results, and its tables on the number of optima, on search and on decoders.

A row stands for a group of trials that repeat one experiment. A column with no values is left out.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

from localopt.analysis.decoders import UAS_GAP
from localopt.analysis.restarts import GAP_LEFT, GAP_OF_ONE_CLIMB
from localopt.executors.executor import THIS_PROCESS
from localopt.measures.count_summary import PERCENTILES
from localopt.measures.decoders import QUANTITIES
from localopt.report.descriptions import THE_THEOREM
from localopt.report.names import row_name
from localopt.report.quantities import figure_text, title_of
from localopt.report.results import Results
from localopt.report.text_tables import TextTable, text_table, with_notes_on_marks
from localopt.wording import NOTHING, listing, plural, share_text

PARTIAL = "Partial: the run has not finished, and the sentences done so far are not a fair sample."
"""The warning that stands above the results of an unfinished run."""

_DECODERS = {
    "best_heads": "Each word's best head",
    "arcs_only": "Best tree by arcs alone",
    "arcs_then_climb": "One climb from that tree",
    "one_climb": "One random climb",
    "all_restarts": "The best of all restarts",
    "best_tree": "The best tree",
    "oracle_of_10": "Oracle of 10 optima",
}

FIRST_TABLE = (
    *("sentences", "failed", "no_tree", "uas", "las", "climb_success_rate", "restarts_for_99"),
    *(GAP_OF_ONE_CLIMB, "best_is_certain", "multiple_optima", "optima_p50", "optima_max"),
    "median_fraction_of_bound",
)
"""The metrics in a run's main table of results, which comes first in the report and in the terminal."""

_ONLY_WHERE_UNPROVED = (GAP_OF_ONE_CLIMB, "best_is_certain")
"""The metrics that tables show by default only if some tree found is not proved to be the highest-scoring."""
_ONLY_IF_ANY = ("failed", "no_tree", "estimated", "at_least", "above_bound")
"""The columns that count sentences, such as those with an error, and are hidden by default if all 0."""


def overview_table(results: Results) -> TextTable:
    """Build the report's first table: the accuracy, the success of search, and the number of optima."""
    return groups_table(results, FIRST_TABLE)


def facts(results: Results) -> list[str]:
    """Return a few lines of text that sum up a run.

    They say how many sentences have an exact number of local optima, how many sentences got an error, and
    whether any sentence of n words has more than 2^(n-1) optima.
    """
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


def where_tasks_ran(results: Results) -> str:
    """Return a line on how many tasks a run took, and on how many workers.

    If the run was interrupted and resumed, its earlier tasks are included.
    """
    tasks = results.tables.frame("tasks", ["worker", "only_branches"])
    workers = set(tasks.worker)
    on_workers = plural(len(workers - {THIS_PROCESS}), "worker")
    if THIS_PROCESS not in workers:
        places = f"on {on_workers}"
    else:
        places = "in this process" if len(workers) == 1 else f"in this process and on {on_workers}"
    # The tasks that an earlier release stored do not say whether they counted only branches.
    at_least = "at least " if tasks.only_branches.isna().any() else ""
    return (
        f"For these results, {plural(len(tasks), 'task')} ran {places}, and {at_least}"
        f"{int(tasks.only_branches.sum()):,} of those tasks counted only top-level branches."
    )


def _about_the_bound(results: Results) -> Iterator[str]:
    """Yield a line on whether any sentence of n words has more than 2^(n-1) local optima.

    Nothing is yielded if none of the run's models is compared with that bound.
    """
    violations, above = results.total("bound_violations"), results.total("above_bound")
    if violations:
        yield f"{plural(violations, 'count')} broke the bound {THE_THEOREM}."
    elif above:
        yield f"{plural(above, 'count')} exceeded {THE_THEOREM}, in a model that the theorem does not cover."
    elif any(description.bound for description in results.descriptions):
        verb = "is known to exceed" if results.total("at_least") else "exceeds"
        yield f"No count {verb} the bound {THE_THEOREM}."


def search_table(results: Results) -> TextTable:
    """Build the table of what all the restarts together find: the best tree, and how many distinct optima."""
    return groups_table(results, ["found_global_up_to_15", "found_global_over_15", GAP_LEFT, "optima_found"])


def counts_table(results: Results) -> TextTable:
    """Build the table of the 70th, 90th and 99th percentiles of the sentences' numbers of local optima.

    It also says for how many sentences that number is an estimate, is only a lower bound, or exceeds 2^(n-1).
    """
    return groups_table(
        results, ["optima_p70", "optima_p90", "optima_p99", "estimated", "at_least", "above_bound"]
    )


def decoders_table(results: Results) -> TextTable:
    """Build the table that compares decoders, such as one random climb or the best of all restarts.

    There is one row per pair of a decoder and a group of trials that repeat one experiment. Only one column
    has intervals: the best tree's UAS minus the decoder's.
    """
    names = row_names(results)
    rows: dict[tuple[int, str], dict[str, str]] = {}
    for decoder, title in _DECODERS.items():
        for quantity in (*QUANTITIES[:3], UAS_GAP, *QUANTITIES[3:]):
            for figure in results.figures(f"{decoder}_{quantity}").dropna(subset="mean").itertuples():
                is_unproved = decoder == "best_tree" and not results.is_proved[figure.Index]
                first = {
                    "Trial": names[figure.Index],
                    "Decoder": "The best tree found" if is_unproved else title,
                }
                row = rows.setdefault((figure.Index, decoder), first)
                if quantity != UAS_GAP:
                    row[title_of(quantity)] = share_text(figure.mean)
                elif decoder != "best_tree":
                    row[title_of(quantity)] = figure_text(quantity, figure)
    table = pd.DataFrame([rows[key] for key in sorted(rows, key=lambda key: key[0])]).fillna(NOTHING)
    notes = _notes(results, table.get(title_of(UAS_GAP), []))
    if title_of("model_errors") in table:
        notes.append(
            "The UAS gap is the best tree's UAS minus the decoder's. A parse with a wrong head is a search "
            "error if the gold tree scores higher than it, and otherwise a model error."
        )
    return text_table(dict(table.items()), text_columns=2, note=" ".join(notes))


def row_names(results: Results) -> list[str]:
    return [row_name(group, results.manifest) for group in results.groups]


def groups_table(results: Results, names: Sequence[str], chosen: Sequence[str] = ()) -> TextTable:
    """Build a table of the metrics in `names`, with one row per group of trials that repeat one experiment.

    A metric with no values is left out. A few uninformative columns, such as a number of failures that is 0
    in every row, are also left out unless they are listed in `chosen`.
    """
    columns: dict[str, list[str]] = {}
    lacks_a_replicate = False
    for name in names:
        metric = f"log2_{name}" if name in PERCENTILES else name
        if name in _ONLY_IF_ANY and name not in chosen and not results.total(name):
            continue
        figures = results.figures(metric)
        lacks_a_replicate |= (figures["mean"].isna() & (figures.replicates > 0)).any()
        for figure in figures.dropna(subset="mean").itertuples():
            is_proved = results.is_proved[figure.Index]
            if is_proved and name in _ONLY_WHERE_UNPROVED and name not in chosen:
                continue
            if name.startswith("found_global") and "Restarts" not in columns:
                columns["Restarts"] = _restarts(results)
            title = title_of(metric, is_proved)
            if title not in columns:
                columns[title] = [NOTHING] * len(results.groups)
            columns[title][figure.Index] = figure_text(metric, figure)
    if not columns:
        return TextTable([], [])
    notes = _notes(results, itertools.chain(*columns.values()))
    if lacks_a_replicate:
        notes.append("A row shows no value where only some of its replicates have one.")
    return with_notes_on_marks(text_table({"Trial": row_names(results), **columns}, note=" ".join(notes)))


def _restarts(results: Results) -> list[str]:
    """Return the number of restarts, as text, for each group of trials that repeat one experiment.

    The text is "100", for example, or "10/100" if the trials of the group differ.
    """
    settings = [f"{trial.settings['search.restarts']:,}" for trial in results.manifest.trials]
    return ["/".join(dict.fromkeys(settings[index] for index in group.indices)) for group in results.groups]


def _notes(results: Results, cells: Iterable[str]) -> list[str]:
    """Return the footnotes that explain a table's means over repeated trials, and its bracketed intervals.

    Each note is included only if it applies. `cells` has the text of the table's cells.
    """
    sizes = {len(group.indices) for group in results.groups}
    notes = []
    if results.has_replicates:
        replicates = f"{min(sizes):,}" if len(sizes) == 1 else f"{min(sizes):,} to {max(sizes):,}"
        notes.append(
            f"Each value is the mean of {replicates} replicates. For a number of optima, that mean is "
            "geometric."
        )
    if any("[" in cell for cell in cells):
        over = "the sentences and the replicates" if results.has_replicates else "the sentences"
        notes.append(f"Brackets hold 95% intervals over {over}.")
    return notes
