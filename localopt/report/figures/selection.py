"""Choosing which figures a run's report gets.

The size of the figures is limited, however many sentences and trials the run has.
"""

from collections.abc import Iterator

from localopt.report.curves import axes_to_draw
from localopt.report.figures import counts, quality, restarts, sweeps
from localopt.report.figures.panels import GroupPanels
from localopt.report.figures.style import Canvas, Drawn
from localopt.report.results import Results

_MOST_AXES = 6
"""The most figures in a report that plot the results against a setting, with one figure per setting."""


def draw_all(results: Results, canvas: Canvas) -> Iterator[Drawn]:
    """Draw each figure for which the run has something to show."""
    axes = axes_to_draw(results)
    panels = GroupPanels(results, axes, canvas)
    with_a_tree = results.sentences[results.sentences.optima > 0]
    if len(with_a_tree):
        yield counts.by_length(results, with_a_tree, panels)
        yield counts.distribution(results, canvas)
    yield from sweeps.by_settings(results, axes[:_MOST_AXES], canvas)
    yield from restarts.curves(results, panels)
    yield from quality.by_count(results, panels)
    yield from quality.errors_by_agreement(results, panels)
