"""The best tree's long arcs."""

from typing import ClassVar

from localopt.config.rules import TREE_KEYS
from localopt.config.settings import Settings, Whole
from localopt.measures.base import REAL, WHOLE, Average, ExtraTable, Measure, Types, problems_of


class LongArcsSettings(Settings):
    over: Whole = 0


class LongArcs(Measure):
    name = "long_arcs"
    settings = LongArcsSettings
    depends_on = (*TREE_KEYS, "long_arcs.over")
    columns: ClassVar[Types] = {"n_long_arcs": WHOLE}
    summary_columns: ClassVar[Types] = {"n_long_arcs": REAL}
    table = ExtraTable("arcs", {"word": WHOLE, "head": WHOLE})

    def applies(self, setup, has_gold):
        return setup["long_arcs.over"] > 0

    def compute(self, sentences, setup):
        trees = [problem.best_tree for problem in problems_of(sentences, setup)]
        arcs = [self.long(tree, setup["long_arcs.over"]) for tree in trees]
        return {"n_long_arcs": list(map(len, arcs)), "arcs": arcs}

    def long(self, tree, over):
        arcs = [] if tree is None else enumerate(tree.tolist())
        return [{"word": word, "head": head} for word, head in arcs if head > 0 and abs(head - word) > over]

    def averages(self, sentences):
        return {"n_long_arcs": Average(sentences["n_long_arcs"], least=0)}
