"""The measures, in the order of their columns. A new measure is one module and one line here."""

from collections.abc import Collection

from localopt.measures.accuracy import Accuracy, AccuracyWithoutPunctuation, LabelledAccuracy
from localopt.measures.base import Measure, Setup
from localopt.measures.basics import Basics, BestScore
from localopt.measures.count import Counting
from localopt.measures.decoders import Decoders
from localopt.measures.landscape import LandscapeMeasure
from localopt.measures.probe import FunctionProbe
from localopt.measures.reading import ReadingMeasure
from localopt.measures.search import Search
from localopt.measures.survey import RecordedSurvey

READING, COUNTING, BASICS, SEARCH, PROBE = ReadingMeasure(), Counting(), Basics(), Search(), FunctionProbe()
DECODING = Decoders()

MEASURES: list[Measure] = [
    PROBE,  # It is computed and stored first, so that no row of a user's function is without its probe.
    COUNTING,
    BASICS,
    READING,
    BestScore(),
    SEARCH,
    Accuracy(),
    LabelledAccuracy(),
    AccuracyWithoutPunctuation(),
    DECODING,
    LandscapeMeasure(),
    RecordedSurvey(),
]


def measures_for(setup: Setup, has_gold: bool, has_text: bool) -> list[Measure]:
    """Those that a trial with these settings computes."""
    return [
        measure
        for measure in MEASURES
        if measure.applies(setup, has_gold) and (has_text or not measure.needs_text)
    ]


def measures_shown(computed: Collection[str], has_gold: bool) -> list[Measure]:
    """Those that have columns in the tables. With gold trees but no words, some columns are all null."""
    return [measure for measure in MEASURES if measure.name in computed or (measure.needs_text and has_gold)]
