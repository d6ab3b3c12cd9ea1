"""The report's first sentences. They give intervals, and claim a difference only where those lie apart."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from localopt.analysis import headline
from localopt.analysis.intervals import LEVEL, Interval
from localopt.report.curves import Axis, axes_to_draw
from localopt.report.names import capitalised, group_title
from localopt.report.results import Results, spread_out
from localopt.wording import AT_LEAST_MARK, count_text, listing, mark_of, plural, share_text, shortened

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
    column: str
    """A sentence takes part if it has a value here."""
    statistic: headline.Statistic
    as_text: Callable[[float], str] = _as_share


_MEDIAN = _Quantity(
    "the median count of optima", "log2_optima_p50", "optima", headline.log2_median, _as_count
)
_SEVERAL = _Quantity(
    "the share of sentences with several optima", "multiple_optima", "optima", headline.multiple_optima
)
_UAS = _Quantity("UAS", "uas", "uas", headline.accuracy)
_SUCCESS = _Quantity(
    "the climbs' success", "climb_success_rate", "climb_success_rate", headline.climb_success
)
_QUANTITIES = (_MEDIAN, _SEVERAL, _UAS, _SUCCESS)


class _Line(NamedTuple):
    """The two ends of one line of a sweep."""

    name: str
    axis: Axis
    groups: Sequence[int]
    x: Sequence[float]


class _Headlines:
    def __init__(self, results: Results) -> None:
        self._results, sentences = results, results.measured
        self._rows_of_trial = sentences.groupby("place").indices
        names = {"n_words", "optima_low", "optima_high", *(own.column for own in _QUANTITIES)}
        self._columns = {name: sentences[name].to_numpy(float) for name in names if name in sentences}
        self.groups = [
            number
            for number, own in enumerate(results.groups)
            if self._rows_of_trial.keys() & set(own.indices)
        ]
        """Those that have sentences."""
        self._strict_level = headline.level_among(len(self.groups))
        self._interval = functools.cache(self._worked_out)

    def _worked_out(self, quantity: _Quantity, group: int, level: float) -> Interval:
        trials = []
        for place in self._results.groups[group].indices if quantity.column in self._columns else ():
            rows = self._rows_of_trial.get(place, np.empty(0, int))
            rows = rows[~np.isnan(self._columns[quantity.column][rows])]
            if len(rows):
                trials.append({name: column[rows] for name, column in self._columns.items()})
        if not trials:
            return Interval(math.nan)
        interval = headline.over_replicates(quantity.statistic, trials, level)
        return interval._replace(high=math.inf) if self._mark(quantity, group) == AT_LEAST_MARK else interval

    def _mark(self, quantity: _Quantity, group: int) -> str:
        stats = self._results.metric(quantity.metric)
        return "" if stats is None else mark_of(stats.estimated[group], stats.at_least[group])

    def _text(self, quantity: _Quantity, group: int) -> str:
        """A figure with its 95% interval, or nothing if the group does not have it."""
        mean, low, high, _ = self._interval(quantity, group, LEVEL)
        if math.isnan(mean):
            return ""
        text = self._mark(quantity, group) + quantity.as_text(mean)
        if math.isnan(low):
            return text
        top = "or more" if high == math.inf else f"to {quantity.as_text(high)}"
        return f"{text} ({quantity.as_text(low)} {top})"

    def direction(self, quantity: _Quantity, groups: Sequence[int]) -> int:
        return headline.direction(*(self._interval(quantity, group, self._strict_level) for group in groups))

    def _missing(self, groups: Sequence[int]) -> str:
        """The sentences of some groups that failed or have no tree."""
        summary = self._results.summary.iloc[
            [place for own in groups for place in self._results.groups[own].indices]
        ]
        kinds = {"failed": "failed", "no_tree": "had no tree"}
        tallies = [
            f"{int(summary[name].sum()):,} {verb}"
            for name, verb in kinds.items()
            if name in summary and summary[name].any()
        ]
        return (
            f" Of {plural(int(summary.sentences.sum()), 'sentence')}, {listing(tallies)}." if tallies else ""
        )

    def _title(self, group: int) -> str:
        return shortened(group_title(self._results.groups[group]), 70)

    def of_line(self, line: _Line) -> str:
        clauses = []
        for quantity in _QUANTITIES:
            first, last = (self._text(quantity, group) for group in line.groups)
            if not first or not last:
                continue
            direction = self.direction(quantity, line.groups)
            ends = {end for group in line.groups for end in self._interval(quantity, group, LEVEL)[:3]}
            if direction:
                clauses.append(
                    f"{quantity.words} {'rises' if direction > 0 else 'falls'} from {first} to {last}"
                )
            elif len(ends) == 1:
                clauses.append(f"{quantity.words} stays at {first}")
            else:
                clauses.append(
                    f"the data cannot tell whether {quantity.words} changes, at {first} and then {last}"
                )
        axis = line.axis
        start, end = (shortened(axis.shown(x), 40) for x in line.x)
        subject = f"the number of {axis.title}" if "sentences" in axis.title.split()[:2] else axis.title
        said = f"{shortened(line.name, 70)}: as {subject} goes from {start} to {end}, {'; '.join(clauses)}."
        return said + self._missing(line.groups) if clauses else ""

    def of_group(self, group: int) -> str:
        median, several = self._text(_MEDIAN, group), self._text(_SEVERAL, group)
        clauses = [
            f"{own.words} is {self._text(own, group)}" for own in (_UAS, _SUCCESS) if self._text(own, group)
        ]
        sentences = [f"{capitalised(listing(clauses))}."] if median and clauses else []
        if median:
            noun = "optimum" if median.split()[0] == "1" else "optima"
            clauses = [
                f"the median sentence has {median} local {noun}, {several} of the sentences have more than "
                f"one, and the hardest has {self._most_optima(group)}"
            ]
        said = " ".join([f"{self._title(group)}: {listing(clauses)}.", *sentences])
        return said + self._missing([group]) if clauses else ""

    def _most_optima(self, group: int) -> str:
        sentences = self._results.sentences
        own = sentences[sentences.place.isin(self._results.groups[group].indices)]
        is_estimate = own.status.iloc[own.optima.argmax()] == "estimated"
        return count_text(own.optima.max(), is_estimate, (own.status == "at_least").any())

    def of_extremes(self, quantity: _Quantity) -> str:
        """The two groups that differ most surely in a quantity, if any two clearly do."""
        _, lows, highs = np.array(
            [self._interval(quantity, own, self._strict_level)[:3] for own in self.groups]
        ).T
        if np.isnan(lows).all():
            return ""
        lower, higher = self.groups[np.nanargmin(highs)], self.groups[np.nanargmax(lows)]
        if not self.direction(quantity, (lower, higher)):
            return ""
        return (
            f"{capitalised(quantity.words)} is clearly higher in {self._title(higher)}, at "
            f"{self._text(quantity, higher)}, than in {self._title(lower)}, at {self._text(quantity, lower)}."
        )


def headlines(results: Results) -> list[str]:
    """A sentence on some lines of a sweep, or else on some groups, and one on each other clear difference."""
    writer = _Headlines(results)
    lines = list(_lines(results, set(writer.groups)))
    changes = [{own for own in _QUANTITIES if writer.direction(own, line.groups)} for line in lines]
    clear = [place for place, changed in enumerate(changes) if changed]
    others = [place for place, line in enumerate(lines) if line.axis is lines[0].axis and not changes[place]]
    chosen = _some_of(clear, _MOST_LINES)
    chosen = sorted([*chosen, *_some_of(others, _MOST_LINES - len(chosen))])
    if lines:
        texts, n_left = [writer.of_line(lines[place]) for place in chosen], len(clear + others) - len(chosen)
    else:
        texts = list(map(writer.of_group, _some_of(writer.groups, _MOST_LINES)))
        n_left = len(writer.groups) - _MOST_LINES
    told = set[_Quantity]().union(*(changes[place] for place in chosen))
    texts += [writer.of_extremes(quantity) for quantity in _QUANTITIES if quantity not in told]
    if not any(texts):
        return []
    if n_left > 0:
        texts.append(f"The figures and tables have {n_left:,} more.")
    return [*filter(None, texts), _note(results)]


def _some_of(numbers: list[int], most: int) -> list[int]:
    return [numbers[place] for place in spread_out(len(numbers), most)]


def _lines(results: Results, usable: set[int]) -> Iterator[_Line]:
    for axis in axes_to_draw(results):
        for name, x in axis.lines.items():
            points = [(group, at) for group, at in x.items() if group in usable]
            if len(points) > 1:
                yield _Line(name, axis, *zip(points[0], points[-1], strict=True))


def _note(results: Results) -> str:
    note = "Brackets hold 95% intervals, which need ten sentences."
    if results.has_replicates:
        sizes = listing([str(size) for size in sorted({len(group.indices) for group in results.groups})])
        note = (
            f"These are means over {sizes} replicates, and geometric ones for the counts. Brackets hold "
            "95% intervals, which allow for both the replicates and the sentences, and need ten sentences."
        )
    if len(results.groups) > 1:
        note += " `localopt compare` pairs the sentences, and so can show a smaller change."
    return note
