"""The measures, in the order of their columns. A new measure is one module and one line here."""

from localopt.measures.accuracy import Accuracy
from localopt.measures.base import Measure
from localopt.measures.count import Counting
from localopt.measures.landscape import Landscape
from localopt.measures.reading import Reading
from localopt.measures.root import Root
from localopt.measures.search import Search

READING, COUNTING = Reading(), Counting()

MEASURES: list[Measure] = [
    COUNTING,
    READING,
    Search(),
    Accuracy(),
    Root(),
    Landscape(),
]
