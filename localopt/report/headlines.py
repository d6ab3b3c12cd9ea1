"""The report's first sentences. They give intervals, and claim a change only where those lie apart."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import pandas as pd

from localopt.analysis import headline
from localopt.analysis.intervals import Interval
from localopt.report.curves import Axis, axes_to_draw
from localopt.report.names import group_title
from localopt.report.results import Results, spread_out
from localopt.wording import count_text, listing, mark_of, share_text, shortened

_MOST_LINES = 4


def _as_count(power: float) -> str:
    """A mean over replicates need not be whole."""
    count = 2.0 ** min(max(power, 0), 1023) if power > -math.inf else 0
    return f"{count:.2g}" if 0 < count < 9.95 else count_text(count)


def _as_share(share: float) -> str:
    return share_text(min(max(share, 0.0), 1.0))


class _Quantity(NamedTuple):
    words: str
    metric: str
    """Its name among the groups' metrics, which say whether it rests on an estimate or a lower bound."""
    statistic: headline.Statistic
    as_text: Callable[[float], str]


_MEDIAN = _Quantity("the median count of optima", "log2_optima_p50", headline.log2_percentile(50), _as_count)
_SEVERAL = _Quantity(
    "the share of sentences with more than one", "multiple_optima", headline.multiple_optima, _as_share
)
_UAS = _Quantity("UAS", "uas", headline.accuracy, _as_share)


class _Headlines:
    def __init__(self, results: Results) -> None:
        self._results = results
        self._rows_of_trial = results.sentences.groupby("place").indices

    def has_sentences(self, group: int) -> bool:
        return bool(self._trials(group))

    def _trials(self, group: int) -> list[pd.DataFrame]:
        places = [place for place in self._results.groups[group].places if place in self._rows_of_trial]
        return [self._results.sentences.iloc[self._rows_of_trial[place]] for place in places]

    def _measure(self, quantity: _Quantity, group: int) -> tuple[Interval, str]:
        """The quantity in one group, and the same in words."""
        interval = headline.over_replicates(quantity.statistic, self._trials(group))
        if math.isnan(interval.mean):
            return interval, ""
        stats = self._results.metric(quantity.metric)
        mark = "" if stats is None else mark_of(stats.estimated[group], stats.at_least[group])
        text = mark + quantity.as_text(interval.mean)
        if math.isnan(interval.low):
            return interval, text
        low = quantity.as_text(interval.low)
        ends = (
            f"{low} or more" if interval.high == math.inf else f"{low} to {quantity.as_text(interval.high)}"
        )
        return interval, f"{text} ({ends})"

    def of_line(self, name: str, axis: Axis, x: pd.Series) -> str:
        """What happens between the two ends of one line of a sweep."""
        clauses = []
        for quantity in (_MEDIAN, _SEVERAL, _UAS):
            (first, first_text), (last, last_text) = (
                self._measure(quantity, group) for group in x.index[[0, -1]]
            )
            if not first_text or not last_text:
                continue
            verb = {1: "rises", -1: "falls", 0: ""}[headline.direction(first, last)]
            if verb:
                clauses.append(f"{quantity.words} {verb} from {first_text} to {last_text}")
            else:
                clauses.append(
                    f"{quantity.words} shows no clear change, at {first_text} and then {last_text}"
                )
        change = f"from {shortened(axis.shown(x.iloc[0]), 40)} to {shortened(axis.shown(x.iloc[-1]), 40)}"
        subject = f"the number of {axis.title}" if "sentences" in axis.title.split()[:2] else axis.title
        return f"{shortened(name, 70)}: as {subject} goes {change}, {'; '.join(clauses)}."

    def of_group(self, group: int) -> str:
        results = self._results
        median, several = (self._measure(quantity, group)[1] for quantity in (_MEDIAN, _SEVERAL))
        sentences = pd.concat(self._trials(group))
        hardest = count_text(sentences.optima.max(), *self._marks_of_maximum(sentences))
        noun = "optimum" if median.split()[0] == "1" else "optima"
        return (
            f"{shortened(group_title(results.groups[group]), 70)}: the median sentence has {median} local "
            f"{noun}, {several} of the sentences have more than one, and the hardest has {hardest}."
        )

    @staticmethod
    def _marks_of_maximum(sentences: pd.DataFrame) -> tuple[bool, bool]:
        status = sentences.status.iloc[sentences.optima.argmax()]
        return status == "estimated", bool((sentences.status == "at_least").any())


def headlines(results: Results) -> Iterator[str]:
    """For a sweep, a sentence on each line of its first axis. Otherwise one on each group."""
    writer, axis = _Headlines(results), next(iter(axes_to_draw(results)), None)
    lines = []
    for name, x in axis.lines.items() if axis else ():
        counted = x[list(map(writer.has_sentences, x.index))]
        if len(counted) > 1:
            lines.append((name, counted))
    groups = [group for group in range(len(results.groups)) if not lines and writer.has_sentences(group)]
    for place in spread_out(len(lines), _MOST_LINES):
        assert axis
        yield writer.of_line(lines[place][0], axis, lines[place][1])
    for place in spread_out(len(groups), _MOST_LINES):
        yield writer.of_group(groups[place])
    n_left = len(lines) + len(groups) - _MOST_LINES
    if n_left > 0:
        yield f"The figures and tables have {n_left:,} more."
    yield _note(results, is_sweep=bool(lines))


def _note(results: Results, is_sweep: bool) -> str:
    note = "Brackets hold 95% intervals, which need ten sentences."
    if results.has_replicates:
        sizes = listing([str(size) for size in sorted({len(group.places) for group in results.groups})])
        note = (
            f"These are means over {sizes} replicates, and geometric ones for the counts. Brackets hold "
            "95% intervals, which allow for both the replicates and the sentences, and need ten sentences."
        )
    return (
        f"{note} `localopt compare` pairs the sentences, and so can show a smaller change."
        if is_sweep
        else note
    )
