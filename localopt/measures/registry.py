"""The measures, in the order of their columns. A new measure is one module and one line here."""

from localopt.measures.accuracy import Accuracy
from localopt.measures.base import Measure
from localopt.measures.count import Counting
from localopt.measures.landscape import LandscapeMeasure
from localopt.measures.punctuation import AccuracyWithoutPunctuation
from localopt.measures.reading import ReadingMeasure
from localopt.measures.root import Root
from localopt.measures.search import Search

READING, COUNTING, ROOT = ReadingMeasure(), Counting(), Root()

MEASURES: list[Measure] = [
    COUNTING,
    READING,
    Search(),
    Accuracy(),
    AccuracyWithoutPunctuation(),
    ROOT,
    LandscapeMeasure(),
]
