"""One sentence's landscape, as words, tables, a page, CoNLL-U and JSON."""

import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from localopt.analysis.sentence import Inside
from localopt.datasets.conll import annotate, with_heads
from localopt.files.outputs import write_file
from localopt.report.findings import doubt_text
from localopt.report.hardest import branches_text, word_name
from localopt.report.pages import render
from localopt.report.sentence.svg import CAPTION, draw_arcs
from localopt.report.text_tables import TextTable, interval_text, text_table
from localopt.trees.counts import is_doubtful
from localopt.wording import NOTHING, count_text, plural, share_text

_MOST_NAMED = 4


class Landscape(Inside):
    """What `landscape` gives. A notebook shows it as a drawing.

    Attributes:
        count: As from `count_optima`.
        optima: The best optima, a row each: `rank`, `score`, `gap` to the best, `changed_heads` (by word,
            where they differ from the best tree's), `uas`, the `climb_share` that ends there, and `heads`.
        words: A row per word, as in a run's words table, with `optimum_heads` and `climb_heads`: dicts from
            each head that it gets to that head's share.
        sampling: Whether the shares are of "all" optima, or of a "uniform" or "approximate" sample.
        cycles: The cycles that form when each word takes its highest-scoring head.
        prefer_root: The words whose highest-scoring head is the root.
    """

    @classmethod
    def of(cls, inside: Inside) -> "Landscape":
        return cls(**vars(inside))

    def to_html(self) -> str:
        """A page that opens offline."""
        annotated = self.sentence.annotated
        values = {"text": annotated.text if annotated else "", "tables": self.tables(), **self._drawing()}
        return render("landscape.html", title=f"Sentence {self.sentence.sentence_id}".strip(), **values)

    def to_conllu(self) -> str:
        """The best optima in order, with the treebank's other columns kept."""
        annotated = self.sentence.annotated or annotate([f"w{word}" for word in self.words.word], None)
        name = self.sentence.sentence_id or "sentence"
        return "".join(
            with_heads(
                annotated,
                row.heads,
                f"{name}-optimum{row.rank}" if row.rank > 1 else name,
                {"optimum_rank": row.rank, "score_gap": row.gap},
            )
            for row in self.optima.itertuples()
        )

    def to_json(self) -> str:
        def records(frame: pd.DataFrame) -> Any:
            return json.loads(frame.to_json(orient="records", double_precision=15))

        def numbers(count: Any) -> dict[str, Any]:
            ends = {f"optima_{name}": getattr(count, name) for name in ("low", "high", "ceiling")}
            return {
                "optima": count.value,
                "optima_exact": None if count.exact is None else str(count.exact),
                **ends,
            }

        forms = [None, *self._forms]
        branches = [
            {"entry_word": w, "form": forms[w], **numbers(count)} for w, count in self.count.branches.items()
        ]
        facts = {
            name: getattr(self, name)
            for name in ("single_root", "sampling", "samples", "restarts", "cycles", "prefer_root")
        }
        whole = {
            "sentence_id": self.sentence.sentence_id,
            "count": numbers(self.count),
            "branches": branches,
            **facts,
        }
        return json.dumps(whole | {"optima": records(self.optima), "words": records(self.words)}) + "\n"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page, or by the name's ending .conllu, .json or .svg."""
        forms = {
            ".conllu": self.to_conllu,
            ".json": self.to_json,
            ".svg": lambda: str(self._drawing()["drawing"]),
        }
        write_file(Path(path), forms.get(Path(path).suffix.lower(), self.to_html)())

    def lines(self) -> list[str]:
        return list(self._lines())

    def _lines(self) -> Iterator[str]:
        count, n_words, forms = self.count, len(self.words), self._forms
        amount = (
            f"{count.exact:,}"
            if count.exact is not None
            else f"{count_text(count.value, True)} (95% interval {interval_text(count.low, count.high)})"
        )
        yield (
            f"{plural(n_words, 'word')}{', with a single root' * self.single_root}: {amount} local "
            f"{'optimum' if count.exact == 1 else 'optima'}, of at most {count_text(self.bound)}."
        )
        if is_doubtful(count.high, count.ceiling):
            yield doubt_text(1, "max_states").replace("`optima_ceiling`", count_text(count.ceiling))
        shares = {word: branch.value / count.value for word, branch in count.branches.items() if branch.value}
        ranked = dict(sorted(shares.items(), key=lambda item: -item[1]))
        yield (
            f"Branches, by {'the child of the root' if self.single_root else 'entry word'}: "
            f"{branches_text(ranked, forms)}."
        )
        cycles = [f"({_some([word_name(word, forms) for word in cycle], 8)})" for cycle in self.cycles]
        among = " among the words" * self.single_root
        yield (
            f"The best heads{among} form {plural(len(cycles), 'cycle')}: {_some(cycles)}."
            if cycles
            else f"The best heads{among} form no cycle."
        )
        if self.prefer_root:
            yield (
                "The root is the best head of "
                f"{_some([f'word {word_name(word, forms)}' for word in self.prefer_root])}."
            )
        else:
            yield "No word prefers the root, so cycles go on merging until one is left with nothing better."

    def tables(self) -> dict[str, TextTable]:
        if self.optima.empty:
            return {}
        optima, words, forms = self.optima, self.words, self._forms
        changes = [
            [f"{word_name(w, forms)} ← {word_name(h, forms)}" for w, h in own.items()]
            for own in optima.changed_heads
        ]
        best: dict[str, Any] = {
            "Rank": optima["rank"],
            "Word ← new head": [_some(own, 6) or NOTHING for own in changes],
        }
        best |= {"Gap": [f"{gap:.4g}" for gap in optima.gap], "Climbs": map(share_text, optima.climb_share)}
        best |= {"UAS": map(share_text, optima.uas)} if optima.uas.notna().any() else {}
        each: dict[str, Any] = {"Word": [word_name(word, forms) for word in words.word]}
        for title, column in (("Best head", words.best_head), ("Gold head", words.gold_head)):
            each |= (
                {title: [NOTHING if pd.isna(h) else word_name(h, forms) for h in column]}
                if column.notna().any()
                else {}
            )
        each |= {
            "Among optima": map(_shares_text, words.optimum_heads),
            "Among climbs": map(_shares_text, words.climb_heads),
        }
        seen = {
            "all": "all",
            "uniform": "a uniform sample of",
            "approximate": "an approximately uniform sample of",
        }[self.sampling]
        among = f"{seen} {self.samples:,} optima" if self.count.value > 1 else "the one optimum"
        note = f"Heads by number, 0 being the root, among {among} and {plural(self.restarts, 'climb')}."
        return {
            "The best optima": text_table(best, 2),
            "Each word's heads": text_table(each, len(each), note),
        }

    @property
    def _forms(self) -> list[str | None]:
        return [form if isinstance(form, str) else None for form in self.words.form]

    def _drawing(self) -> dict[str, Any]:
        gold = [None if pd.isna(head) else head for head in self.words.gold_head]
        caption = CAPTION + " A red word's gold head is not the best tree's." * any(
            head is not None for head in gold
        )
        drawing = (
            ""
            if self.optima.empty
            else draw_arcs(
                self._forms, self.words.best_head.tolist(), self.words.optimum_heads.tolist(), gold
            )
        )
        return {"lines": self.lines(), "drawing": drawing, "caption": caption}

    def _repr_html_(self) -> str:
        return render("notebook.html", **self._drawing())

    def __repr__(self) -> str:
        return f"<localopt landscape of {next(self._lines())}>"


def _some(items: list[str], most: int = _MOST_NAMED) -> str:
    """A word may be a comma."""
    return "; ".join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def _shares_text(shares: Any) -> str:
    if not isinstance(shares, Mapping):
        return NOTHING
    return ", ".join(
        [f"{head}: {share_text(share)}" for head, share in shares.items()][:3] + ["…"] * (len(shares) > 3)
    )
