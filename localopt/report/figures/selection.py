"""Which figures a run gets. Their size depends on neither the number of sentences nor that of trials."""

import re
from collections.abc import Iterator

import pandas as pd

from localopt.report.curves import axes_to_draw
from localopt.report.figures import counts, quality, restarts, sweeps
from localopt.report.figures.style import MOST_NAMED, Canvas, Drawn
from localopt.report.results import Results

_MOST_AXES = 6


def draw_all(results: Results, canvas: Canvas) -> Iterator[Drawn]:
    sentences = _with_a_tree(results.sentences)
    if results.measured.empty:
        return
    yield from _sweeps(results, canvas)
    if len(sentences):
        yield from _counts(results, sentences, canvas)
    if len(results.curves) and results.curves["mean"].notna().any():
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
        else:
            caption.append("The shading is the 95% interval over the sentences.")
        if results.total("estimated"):
            caption.append("A hollow marker rests on an estimate.")
        if results.total("at_least"):
            caption.append("A marker under an arrowhead is only a lower bound, and no line leads to it.")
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
    caption = _caption(results, canvas, "Each point is a sentence.")
    yield Drawn(
        "optima_by_length",
        "Optima against sentence length",
        caption,
        counts.by_length(results, sentences, canvas),
    )
    notes = ["The bar spans the middle half of a trial's sentences, and the line all that have a tree."]
    notes += _left_out(len(results.summary), counts.most_rows(canvas), "trials")
    yield Drawn(
        "distribution",
        "The distribution of the counts",
        " ".join(notes),
        counts.distribution(results, sentences, canvas),
    )


def _restarts(results: Results, canvas: Canvas) -> Drawn:
    caption = "The shading is the 95% interval." if results.is_proved.any() else ""
    if not results.is_proved.all():
        caption += (
            " Where best trees are not proved, the line is the mean gap to the best tree that was found."
        )
    title = "What the best of so many climbs gives"
    return Drawn(
        "restarts", title, _caption(results, canvas, caption.strip()), restarts.curves(results, canvas)
    )


def _quality(results: Results, counted: pd.DataFrame, canvas: Canvas) -> Iterator[Drawn]:
    note = " Sentences with only a lower bound are left out." if results.total("at_least") else ""
    caption = _caption(
        results, canvas, f"A mark is the mean of sentences with similar counts, with its 95% interval.{note}"
    )
    judged, searched = _having(counted, "uas"), _having(counted, "climb_success_rate")
    if len(judged):
        yield Drawn(
            "accuracy",
            "Accuracy against the number of optima",
            caption,
            quality.accuracy_by_count(results, judged, canvas),
        )
    if len(searched):
        yield Drawn(
            "search",
            "Search success against the number of optima",
            caption,
            quality.search_success(results, searched, canvas),
        )
    agreement = quality.errors_by_agreement(results, canvas)
    if agreement:
        caption = _caption(results, canvas, "The 95% intervals take the words to be independent.")
        yield Drawn("agreement", "Errors against agreement with the best tree's head", caption, agreement)


def _caption(results: Results, canvas: Canvas, text: str) -> str:
    """For a figure that has a panel for each group."""
    notes = ["Replicates share a panel."] if results.has_replicates else []
    return " ".join([text, *notes, *_left_out(len(results.groups), canvas.most_panels, "panels")])


def _having(sentences: pd.DataFrame, column: str) -> pd.DataFrame:
    return (
        sentences[["trial_index", "n_words", "optima", column]].dropna()
        if column in sentences
        else sentences.head(0)
    )


def _left_out(total: int, most: int, what: str) -> list[str]:
    return [f"Only {most} of {total:,} {what} are drawn, evenly spread."] if total > most else []
