"""Which figures a run gets. Their size depends on neither the number of sentences nor that of trials."""

import re
from collections.abc import Iterator

import pandas as pd

from localopt.report.curves import axes_to_draw
from localopt.report.figures import counts, quality, restarts, sweeps
from localopt.report.figures.style import MOST_NAMED, Canvas, Drawn
from localopt.report.results import Results

_MOST_AXES = 6


def draw_all(results: Results) -> Iterator[Drawn]:
    canvas, sentences = Canvas(results.manifest.report_settings.width), _with_a_tree(results.sentences)
    if results.measured.empty:
        return
    yield from _sweeps(results, canvas)
    if len(sentences):
        yield from _counts(results, sentences, canvas)
    if len(results.curves) and results.curves.score_gap.notna().any():
        yield _restarts(results, canvas)
    yield from _quality(results, _with_a_tree(results.counted), canvas)


def _with_a_tree(sentences: pd.DataFrame) -> pd.DataFrame:
    return sentences if sentences.optima.all() else sentences[sentences.optima > 0]


def _sweeps(results: Results, canvas: Canvas) -> Iterator[Drawn]:
    names: set[str] = set()
    for axis in axes_to_draw(results)[:_MOST_AXES]:
        figure = sweeps.by_setting(results, axis, canvas)
        if figure is None:
            continue
        caption = []
        if len(axis.lines) > 1:
            caption.append("Each line holds the other settings fixed.")
        if len(axis.lines) > MOST_NAMED:
            caption.append(f"The legend names {MOST_NAMED} lines, and the others lie between them in colour.")
        if results.has_replicates:
            caption.append(
                "A marker is the mean over replicates, geometric for counts, and the shading is its 95% "
                "interval. Small dots are single runs."
            )
        caption.append("A hollow marker rests on an estimate.")
        if results.total("at_least"):
            caption.append("One under an arrowhead is only a lower bound, and no line leads to it.")
        caption += _left_out(len(axis.lines), sweeps.MOST_LINES, "lines")
        # A label's name must not lead out of the folder.
        name = "sweep_" + re.sub(r"[^\w-]", "_", axis.name)[:60]
        if name in names:
            name += f"_{len(names)}"
        names.add(name)
        yield Drawn(
            name,
            f"{'Optima' if results.has_counts else 'Search'} against {axis.title}",
            " ".join(caption),
            figure,
        )


def _counts(results: Results, sentences: pd.DataFrame, canvas: Canvas) -> Iterator[Drawn]:
    caption = [
        "Each point is a sentence, or several that would cover each other.",
        "The scale is logarithmic, so an interval may be smaller than its marker.",
    ]
    if results.has_replicates:
        caption.append("Replicates share a panel.")
    caption += _left_out(len(results.groups), counts.most_panels(canvas), "panels")
    figure = counts.by_length(results, sentences, canvas)
    yield Drawn("optima_by_length", "Optima against sentence length", " ".join(caption), figure)

    caption = [
        "The bar spans the middle half of a trial's sentences, and the line all that have a tree.",
        "Growth comes from a straight line fitted to the logarithms of the counts, at the lengths that the "
        "trials share. It needs three lengths.",
    ]
    if results.total("at_least"):
        caption.append(
            "Where a trial has lower bounds, its bar and line may lie further right, and its growth is "
            "that of the lengths below its first one."
        )
    caption += _left_out(len(results.summary), counts.most_rows(canvas), "trials")
    figure = counts.distribution(results, sentences, canvas)
    yield Drawn("distribution", "Distribution and growth", " ".join(caption), figure)


def _restarts(results: Results, canvas: Canvas) -> Drawn:
    caption = [
        "What a decoder gets that keeps the best of so many climbs, over all subsets of the climbs made."
    ]
    if results.unproved.any():
        caption.append(
            "A sentence whose best tree is not proved counts as a miss, so a line with arrowheads is a lower "
            "bound. Its score gap is to the best tree that was found."
        )
    if results.has_replicates:
        caption.append("Replicates are averaged.")
    caption += _left_out(len(results.groups), restarts.MOST_LINES, "lines")
    return Drawn(
        "restarts",
        "Search against the number of restarts",
        " ".join(caption),
        restarts.curves(results, canvas),
    )


def _quality(results: Results, counted: pd.DataFrame, canvas: Canvas) -> Iterator[Drawn]:
    few = f"A hollow marker stands for fewer than {quality.LEAST_PER_BIN}"
    note = " Sentences with only a lower bound are left out." if results.total("at_least") else ""
    judged = _having(counted, "uas")
    if len(judged):
        caption = "Each band of length is cut into fifths by the count, equal counts staying together."
        figure = quality.accuracy_by_count(results, judged, canvas)
        yield Drawn(
            "accuracy", "Accuracy against the number of optima", f"{caption} {few} sentences.{note}", figure
        )
    searched = _having(counted, "climb_success_rate")
    if len(searched):
        caption = f"Sentences are grouped by their number of optima. {few} sentences.{note}"
        figure = quality.search_success(results, searched, canvas)
        yield Drawn("search", "Search success against the number of optima", caption, figure)
    agreement = quality.errors_by_agreement(results, canvas)
    if agreement:
        caption = (
            "Words are grouped by how many climbs, or optima, give them the head that the best tree does."
        )
        yield Drawn(
            "agreement",
            "The parser's errors against agreement on a head",
            f"{caption} {few} words.",
            agreement,
        )


def _having(sentences: pd.DataFrame, column: str) -> pd.DataFrame:
    return (
        sentences[["place", "n_words", "optima", column]].dropna()
        if column in sentences
        else sentences.head(0)
    )


def _left_out(total: int, most: int, what: str) -> list[str]:
    return [f"Only {most} of {total:,} {what} are drawn, evenly spread."] if total > most else []
