"""The report's hardest sentences."""

import contextlib
import json
from typing import Any

from localopt.analysis.hardest import hardest_sentences
from localopt.report.results import bounds_of
from localopt.report.sentence.svg import draw_arcs
from localopt.report.text_tables import interval_text
from localopt.store.folder import HARDEST
from localopt.store.tables import Tables
from localopt.trees.counts import is_doubtful
from localopt.wording import count_text, share_text, shortened

_BRANCHES_NAMED = 5
_BRANCHES_DRAWN = 50


def hardest_entries(tables: Tables) -> list[dict[str, Any]]:
    sentences, drawings = hardest_sentences(tables), _drawings(tables)
    sentences["bound"] = bounds_of(tables, sentences)
    branches = tables.frame("branches", where=("position", sentences.position.tolist()))
    entries = []
    for row in sentences.itertuples():
        own = branches[
            (branches.trial == row.trial) & (branches.position == row.position) & (branches.optima > 0)
        ]
        shares = (own.set_index("entry_word").optima / row.optima).sort_values(ascending=False, kind="stable")
        drawing, text = drawings.get((row.trial, row.position)), getattr(row, "text", None)
        is_estimate, ceiling = row.status == "estimated", getattr(row, "optima_ceiling", 0)
        entries.append(
            {
                "trial": shortened(row.trial, 120),
                "id": shortened(row.sentence_id, 120),
                "words": row.n_words,
                "optima": count_text(row.optima, is_estimate),
                "interval": interval_text(row.optima_low, row.optima_high) if is_estimate else "",
                "ceiling": count_text(ceiling) if is_doubtful(row.optima_high, ceiling) else "",
                "bound": count_text(row.bound),
                "text": shortened(text, 1500) if isinstance(text, str) else "",
                "shares": shares.head(_BRANCHES_DRAWN).tolist(),
                "branches": branches_text(shares.to_dict(), drawing["forms"] if drawing else []),
                "drawing": drawing
                and draw_arcs(drawing["forms"], drawing["best"], list(map(dict, drawing["shares"]))),
                "is_approximate": bool(drawing and drawing["sampling"] == "approximate"),
            }
        )
    return entries


def word_name(word: int, forms: list[str | None]) -> str:
    """Isolated, so that a word of a right-to-left script leaves the numbers around it in place."""
    form = forms[word - 1] if 0 < word <= len(forms) else None
    shown = shortened(form or "", 30)
    return (
        "root"
        if not word
        else f"{word} {shown if shown.isascii() else f'{chr(0x2068)}{shown}{chr(0x2069)}'}".strip()
    )


def branches_text(shares: dict[int, float], forms: list[str | None]) -> str:
    """`shares` has the branches that hold an optimum, the largest first."""
    if not shares:
        return "none, since the allowed arcs hold no tree"
    if 0 in shares:
        return "none, since the best heads have no cycle"
    named = [f"word {word_name(word, forms)}: {share_text(share)}" for word, share in shares.items()]
    return ", ".join(
        named[:_BRANCHES_NAMED] + [f"{len(named) - _BRANCHES_NAMED:,} more"] * (len(named) > _BRANCHES_NAMED)
    )


def _drawings(tables: Tables) -> dict[tuple[str, int], dict[str, Any]]:
    """A run of format 1 has none, and nor has one that is not finished."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        stored = [] if tables.partial else json.loads((tables.folder / HARDEST).read_bytes())
        return {(drawing["trial"], drawing["position"]): drawing for drawing in stored}
    return {}
