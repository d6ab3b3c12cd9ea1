"""Numbers and findings in words, the same for the terminal, the report and the exports."""

import json
import math
import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from localopt.analysis.run import Run

ESTIMATE_MARK = "≈"
NOTHING = "-"

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def shortened(text: str, limit: int) -> str:
    """On one line, keeping both ends, where trials' names differ."""
    text = one_line(text)
    return text if len(text) <= limit else f"{text[: limit // 3]}…{text[-(limit - limit // 3 - 1) :]}"


def count_text(value: Any, estimated: Any = False) -> str:
    if pd.isna(value):
        return NOTHING
    text = f"{value:,.0f}" if value < 1e6 else f"{value:.2e}".replace("e+0", "e").replace("e+", "e")
    return ESTIMATE_MARK + text if estimated else text


def number_text(value: Any, digits: int) -> str:
    return NOTHING if pd.isna(value) else f"{value:.{digits}f}"


def share_text(share: Any) -> str:
    """Never rounded to all or to nothing."""
    if pd.isna(share):
        return NOTHING
    if 0 < share < 0.001:
        return f"1/{count_text(1 / share)}"
    return f"{math.floor(share * 1000) / 10 if 0.999 < share < 1 else share * 100:.1f}%"


def setting_text(value: object) -> str:
    """As a config would spell it, but with no quotes."""
    return value if isinstance(value, str) else json.dumps(value)


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def bound_formula(single_root: bool) -> str:
    return "n·2^(n-2)" if single_root else "2^(n-1)"


def findings(run: Run) -> list[str]:
    """What a reader wants to know first."""
    summary = run.summary
    totals = summary[["sentences", "exact", "estimated", "failed", "bound_violations", "no_tree"]].sum()
    if totals.failed == totals.sentences:
        return [f"No sentence could be counted: {totals.failed:,} failed."]
    modes = sorted({trial["settings"]["count.single_root"] for trial in run.manifest["trials"]})
    bound = "the bound " + " or, with a single root, ".join(map(bound_formula, modes))
    broke = plural(totals.bound_violations, "sentence") if totals.bound_violations else "No sentence"
    shares, growth = summary.median_fraction_of_bound.dropna(), summary.growth_per_word.dropna()
    reach = _span(map(share_text, (shares.min(), shares.max())))
    lines = [f"{broke} broke {bound}. The median sentence reaches {reach} of it."]
    if shares.nunique() > 1:
        lowest, highest = (shortened(summary.trial[row], 70) for row in (shares.idxmin(), shares.idxmax()))
        lines.append(f"That share is lowest in {lowest}, and highest in {highest}.")
    if len(growth):
        factor = _span(number_text(value, 2) for value in (growth.min(), growth.max()))
        lines.append(f"Each added word multiplies the count by {factor}, against a factor of 2 for 2^(n-1).")
    lines.append(f"Exact counts: {totals.exact:,}. Estimates: {totals.estimated:,}.")
    if totals.no_tree:
        lines.append(
            f"In {plural(totals.no_tree, 'sentence')} the allowed arcs hold no tree, so the count is 0."
        )
    if totals.failed:
        lines.append(f"{plural(totals.failed, 'sentence')} failed. The figures leave failures out.")
    return lines


def _span(ends: Iterable[str]) -> str:
    return " to ".join(dict.fromkeys(ends))
