"""Whether some word ranks the root first, which does most to tell easy sentences from hard ones."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from localopt.datasets.sentence import Sentence
from localopt.measures.base import FLAG, REAL, Columns, Measure, Setup, Types, mean, problems_of


class Root(Measure):
    name = "root"
    uses_best_tree = False
    columns: ClassVar[Types] = {"root_is_best_head": FLAG}
    summary_columns: ClassVar[Types] = {"root_is_best_head": REAL}
    shares = ("root_is_best_head",)

    def compute(self, sentences: Sequence[Sentence], setup: Setup) -> Columns:
        return {"root_is_best_head": [problem.prefers_root() for problem in problems_of(sentences, setup)]}

    def summarise(self, sentences: Mapping[str, np.ndarray]) -> dict[str, Any]:
        return {"root_is_best_head": mean(sentences["root_is_best_head"])}
