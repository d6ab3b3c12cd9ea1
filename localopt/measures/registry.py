"""This module lists the measures in the order of their columns. A new measure needs one line here."""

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
    # PROBE is computed and stored first, so that no result of a user's function is ever stored without the
    # record that shows whether the function has changed.
    PROBE,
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
    """Return the measures that a trial with these settings and this kind of input computes."""
    return [
        measure
        for measure in MEASURES
        if measure.applies(setup, has_gold) and (has_text or not measure.needs_text)
    ]


def measures_shown(computed: Collection[str], has_gold: bool) -> list[Measure]:
    """Return the measures that have columns in a run's tables, given the names of those that were computed.

    A run with gold trees but no words also gets the columns of the measures that need words, filled with
    null.
    """
    return [measure for measure in MEASURES if measure.name in computed or (measure.needs_text and has_gold)]
