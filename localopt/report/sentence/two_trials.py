"""Showing one sentence's local optima side by side for two trials, such as two checkpoints of a parser."""

import json
from collections.abc import Iterable
from typing import Any

import pandas as pd

from localopt.errors import InputError
from localopt.report.sentence.conllu import as_conllu
from localopt.report.sentence.explanation import count_in_words
from localopt.report.sentence.layout import Disputes
from localopt.report.sentence.saving import View
from localopt.report.sentence.tables import WRONG, optima_seen_text
from localopt.report.sentence.view import Landscape
from localopt.report.sentence.words import quoted_words, word_name
from localopt.report.text_tables import TextTable, text_table
from localopt.wording import NOTHING, plural, share_text, shortened


class TwoTrials(View):
    """One sentence's optima under two trials, shown side by side. The output calls the trials A and B."""

    def __init__(self, names: tuple[str, str], a: Landscape, b: Landscape) -> None:
        if len(a.words) != len(b.words):
            raise InputError(
                f"{a.sentence.sentence_id!r} is not the same sentence in both trials: it has "
                f"{plural(len(a.words), 'word')} in {names[0]}, and {len(b.words):,} in {names[1]}"
            )
        n_other_words = sum(form != other for form, other in zip(a.forms, b.forms, strict=True))
        if a.text and b.text and n_other_words > len(a.words) / 2:  # Two languages may use the same ids.
            raise InputError(
                f"{a.sentence.sentence_id!r} is not the same sentence in both trials: it has other words in "
                f"{names[0]} than in {names[1]}"
            )
        self._names, self._views = dict(zip("AB", names, strict=True)), {"A": a, "B": b}
        self._forms = [form or other for form, other in zip(a.forms, b.forms, strict=True)]
        self._have_trees = not (a.optima.empty or b.optima.empty)
        self.width, self.inputs = a.width, [*a.inputs, *b.inputs]

    @property
    def title(self) -> str:
        return f"Sentence {self._views['A'].sentence.sentence_id}, in two trials"

    @property
    def text(self) -> str:
        return self._views["A"].text or self._views["B"].text

    def lines(self) -> list[str]:
        lines = [f"{side} is {self._names[side]}. {_in_brief(view)}" for side, view in self._views.items()]
        if self._have_trees:
            a, b = (view.words for view in self._views.values())
            differing = a.word[a.best_head != b.best_head].tolist()
            if differing:
                where = quoted_words(differing, self._forms)
                lines.append(f"The best trees differ in {plural(len(differing), 'head')}: at {where}.")
            else:
                lines.append("Both have the same best tree.")
        lines.append(
            "A local optimum is a tree that no change of one word's head improves. "
            "A climb starts from a random tree, and changes one head at a time until it reaches an optimum."
        )
        return lines

    def tables(self) -> dict[str, TextTable]:
        if not self._have_trees:
            return {}
        a, b = (view.words for view in self._views.values())
        differs = (a.best_head != b.best_head).to_numpy(bool)
        is_disputed = (a.optimum_share < 1) | (b.optimum_share < 1)
        tables = {
            "Words whose best heads differ": self._words_table(differs),
            "Other disputed words": self._words_table(~differs & is_disputed),
            "Words that are settled in both": self._words_table(~differs & ~is_disputed),
        }
        return {title: table for title, table in tables.items() if table.rows}

    def _words_table(self, is_shown: Any) -> TextTable:
        """Build the table of the words' heads in the two trials, for the words that `is_shown` selects."""
        words = {side: view.words[is_shown] for side, view in self._views.items()}
        gold = words["A"].gold_head.fillna(words["B"].gold_head)
        columns: dict[str, Iterable[Any]] = {
            "Word": [word_name(word, self._forms) for word in words["A"].word]
        }
        notes = ["“Head in A” is the word's head in A's best tree."]
        for side, rows in words.items():
            columns[f"Head in {side}"] = list(map(self._head_cell, rows.best_head, gold))
        if gold.notna().any():
            columns["Gold head"] = [
                NOTHING if pd.isna(head) else word_name(head, self._forms) for head in gold
            ]
            notes.append(f"“Gold head” is the head in the treebank, and {WRONG} marks a head that differs.")
        text_columns = len(columns)
        for side, rows in words.items():
            columns[f"Share in {side}"] = map(share_text, rows.optimum_share)
        seen_a, seen_b = map(optima_seen_text, self._views.values())
        notes.append(
            f"“Share in A” is how often the word has its “Head in A” among {seen_a}. "
            f"“Share in B” is how often it has its “Head in B” among {seen_b}."
        )
        return text_table(columns, text_columns, " ".join(notes))

    def _head_cell(self, head: int, gold: Any) -> str:
        name = word_name(head, self._forms)
        return name if pd.isna(gold) or gold == head else f"{WRONG} {name}"

    def drawings(self) -> list[Disputes]:
        return [
            drawing._replace(forms=self._forms, heading=f"{side}: {shortened(self._names[side], 120)}")
            for side, view in self._views.items()
            for drawing in view.drawings()
        ]

    def to_conllu(self) -> str:
        return as_conllu({f"-{side}": view for side, view in self._views.items()})

    def to_json(self) -> str:
        both = [
            {"trial": self._names[side]} | json.loads(view.to_json()) for side, view in self._views.items()
        ]
        return json.dumps(both) + "\n"


def _in_brief(view: Landscape) -> str:
    """Summarise a sentence under one trial: its number of optima, the success of climbs, and wrong heads."""
    sentences = [f"{count_in_words(view)}."]
    if view.success_rate is not None:
        sentences.append(f"{share_text(view.success_rate)} of the climbs reach the best score.")
    if not view.best_is_certain:
        sentences.append("Its best tree is only the best that was found.")
    if not view.optima.empty and view.words.gold_head.notna().any():
        sentences.append(f"The best tree has {plural(len(view.wrong_words), 'wrong head')}.")
    return " ".join(sentences)
