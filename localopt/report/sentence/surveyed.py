"""What is known of one sentence's optima, as the DataFrames behind its prose, tables and CoNLL-U."""

import numpy as np
import pandas as pd

from localopt.datasets.sentence import Sentence
from localopt.measures.survey import Survey
from localopt.report.descriptions import describe
from localopt.trees.problem import Problem
from localopt.trees.rules import Rules

_OPTIMA = ["rank", "score", "gap", "changed_heads", "uas", "climb_share", "heads"]
_WORDS = ["word", "form", "upos", "best_head", "gold_head"]
_WORDS += ["optimum_share", "climb_share", "optimum_heads", "climb_heads"]
_WORD_TYPES = {"form": "str", "upos": "str", "best_head": "Int64", "gold_head": "Int64"}


class SurveyedSentence(Survey):
    """A sentence with all that was computed about its optima: their count, the best ones, and their heads.

    `optima` is a DataFrame with a row for each of the best optima, and `words` is one with a row for each
    word.
    """

    def __init__(self, sentence: Sentence, survey: Survey, problem: type[Problem], rules: Rules) -> None:
        super().__init__(**vars(survey))
        self.sentence, self.rules = sentence, rules
        self.order, self.description = problem.order, describe(problem, rules)
        optima = [row | {"heads": np.array(row["heads"])} for row in survey.optimum_rows]
        self.optima = pd.DataFrame(optima, columns=_OPTIMA)
        self.words = pd.DataFrame(survey.word_rows, columns=_WORDS).astype(_WORD_TYPES)

    @property
    def forms(self) -> list[str | None]:
        return [form if isinstance(form, str) else None for form in self.words.form]

    @property
    def disputed(self) -> pd.DataFrame:
        """A DataFrame with a row for each word on whose head the sentence's local optima disagree.

        The most disputed word comes first: the word for which the fewest optima and climbs share the best
        tree's head.
        """
        words = self.words[self.words.optimum_share < 1]
        agreement = words.optimum_share + words.climb_share.fillna(0)
        return words.loc[agreement.sort_values(kind="stable").index]

    @property
    def wrong_words(self) -> list[int]:
        """The numbers of the words whose head in the best tree is not their gold head."""
        is_wrong = (self.words.best_head != self.words.gold_head).fillna(False)
        return [int(word) for word in self.words.word[is_wrong]]
