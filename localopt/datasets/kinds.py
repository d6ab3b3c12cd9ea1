"""This module lists the kinds of dataset. To add a kind, write its module and add one line here."""

from localopt.datasets import random, scores, synthetic, treebank
from localopt.datasets.dataset import Kind

KINDS: dict[str, type[Kind]] = {
    "scores": scores.ScoresSettings,
    "tight": synthetic.TightSettings,
    "random": random.RandomSettings,
    "treebank": treebank.TreebankSettings,
}
