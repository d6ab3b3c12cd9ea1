"""The kinds of dataset. A new kind is one module and one line here."""

from localopt.datasets import random, scores, tight, treebank
from localopt.datasets.base import Kind

KINDS: dict[str, type[Kind]] = {
    "scores": scores.ScoresSettings,
    "tight": tight.TightSettings,
    "random": random.RandomSettings,
    "treebank": treebank.TreebankSettings,
}
