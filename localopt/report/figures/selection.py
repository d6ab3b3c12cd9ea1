"""Which figures a run gets. Their size depends on neither the number of sentences nor that of trials."""

import re
from collections.abc import Iterator

from localopt.report.curves import axes_to_draw
from localopt.report.figures import counts, quality, sweeps
from localopt.report.figures.style import MOST_NAMED, Drawn
from localopt.report.results import Results

_MOST_AXES = 6


def draw_all(results: Results) -> Iterator[Drawn]:
    counted = (
        results.sentences
        if results.sentences.optima.all()
        else results.sentences[results.sentences.optima > 0]
    )
    if counted.empty:
        return
    yield from _sweeps(results)
    yield Drawn(
        "optima_by_length",
        "Optima against sentence length",
        "Each point is a sentence, or several that would cover each other. The scale is logarithmic, "
        "so an interval "
        f"may be smaller than its marker.{' Replicates share a panel.' * results.has_replicates}"
        + _cut(len(results.groups), counts.MOST_PANELS, "panels"),
        counts.by_length(results, counted),
    )
    yield Drawn(
        "distribution",
        "Distribution and growth",
        "The bar spans the middle half of a trial's sentences, and the line all that have a tree. "
        "Growth comes from a "
        "straight line fitted to the logarithms of the counts, so it needs two lengths."
        + _cut(len(results.summary), counts.MOST_ROWS, "trials"),
        counts.distribution(results, counted),
    )
    few = f"A hollow marker stands for fewer than {quality.LEAST_PER_BIN}"
    if "uas" in counted and len(judged := counted[["place", "n_words", "optima", "uas"]].dropna()):
        caption = (
            "Each band of length is cut into fifths by the count, equal counts staying together. "
            f"{few} sentences."
        )
        yield Drawn(
            "accuracy",
            "Accuracy against the number of optima",
            caption,
            quality.accuracy_by_count(results, judged),
        )
    if "climb_success_rate" in counted and len(
        searched := counted[["place", "optima", "climb_success_rate"]].dropna()
    ):
        caption = f"Sentences are grouped by their number of optima. {few} sentences."
        yield Drawn(
            "search",
            "Search success against the number of optima",
            caption,
            quality.search_success(results, searched),
        )
    if figure := quality.errors_by_agreement(results):
        caption = (
            "Words are grouped by how many climbs, or optima, give them the head that the best tree does. "
            f"{few} words."
        )
        yield Drawn("agreement", "The parser's errors against agreement on a head", caption, figure)


def _sweeps(results: Results) -> Iterator[Drawn]:
    names: set[str] = set()
    for axis in axes_to_draw(results)[:_MOST_AXES]:
        caption = "Each line holds the other settings fixed. " * (len(axis.lines) > 1)
        caption += f"The legend names {MOST_NAMED} lines, and the others lie between them in colour. " * (
            len(axis.lines) > MOST_NAMED
        )
        if results.has_replicates:
            caption += (
                "A marker is the mean over replicates, geometric for counts, "
                "and the shading is its 95% interval. Small dots are single runs. "
            )
        caption += "A hollow marker rests on an estimate." + _cut(len(axis.lines), sweeps.MOST_LINES, "lines")
        # A label's name must not lead out of the folder.
        name = "sweep_" + re.sub(r"[^\w-]", "_", axis.name)[:60]
        name += f"_{len(names)}" * (name in names)
        if figure := sweeps.by_setting(results, axis):
            names.add(name)
            yield Drawn(name, f"Optima against {axis.name}", caption, figure)


def _cut(total: int, most: int, what: str) -> str:
    return f" Only {most} of {total:,} {what} are drawn, evenly spread." if total > most else ""
