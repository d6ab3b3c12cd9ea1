"""This module lists the measures, which are the things that a run computes for each sentence.

Their order here is the order of their columns in the output tables. To add a measure, add one line to the
list.
"""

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
    """Return the per-sentence computations, such as accuracy, to run under the settings `setup`.

    `has_gold` and `has_text` say whether the input has gold trees and word forms.
    """
    return [
        measure
        for measure in MEASURES
        if measure.applies(setup, has_gold) and (has_text or not measure.needs_text)
    ]


def measures_shown(computed: Collection[str], has_gold: bool) -> list[Measure]:
    """Return the per-sentence computations, such as accuracy, that get columns in a run's output tables.

    All computations that the run did are returned. `computed` holds their names.

    If the run has gold trees (`has_gold`), UAS without punctuation is returned too, even if it was skipped.
    It is skipped if the gold trees come without word forms, since punctuation cannot then be recognised. Its
    column is then null.
    """
    # UAS without punctuation is the only measure that sets `needs_text`.
    return [measure for measure in MEASURES if measure.name in computed or (measure.needs_text and has_gold)]
