"""This module decides which trials to compare with which, and matches up their sentences.

A trial is one input under one choice of settings.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from localopt.analysis.annotation import GoldSource, gold_differences, gold_source
from localopt.analysis.groups import axes_of, is_path
from localopt.datasets.matching import MatchBy, lengths_show_the_order, unsure_order
from localopt.errors import InputError
from localopt.measures.reading import HEADS_CHECKSUM, RELATIONS_CHECKSUM
from localopt.store.manifest import Manifest, TrialRecord
from localopt.store.tables import Tables

Pair = tuple[str, str]
Chosen = tuple[list[str], list[str]]
"""Two lists of trial names, which a user chose to compare with each other.

Each list names one trial, or all the trials that repeat one experiment, for example with different seeds.
"""

_COUNTS = ["status", "optima", "optima_exact", "optima_low", "optima_high"]
_READ = ["trial", "sentence_id", "position", "n_words", "text", "error", *_COUNTS]
_READ += ["uas", "las", "climb_success_rate", "best_score", HEADS_CHECKSUM, RELATIONS_CHECKSUM]
_MOST_PAIRS = 100
"""The most pairs of trials that are compared when a run's trials are compared all against all.

If there would be more pairs, each trial is compared only with a baseline. The baseline is the first of the
trials that it would otherwise be paired with.
"""
_MISMATCHES = 0.1
"""The largest share of sentences that may differ in length or text, when two corpora are matched up.

If a larger share differs, they are taken to be different corpora, and their results are not compared. Any
sentences that do agree are assumed to agree by chance.
"""


def trial_named(run: Tables, name: str | None) -> TrialRecord:
    """Return the trial with this full name, or the run's only trial if `name` is None."""
    trials = {trial.name: trial for trial in run.record.trials}
    if name is None and len(trials) > 1:
        raise InputError(f"{run.folder}: name one of its trials. It has {listed(list(trials))}")
    return trials[name or next(iter(trials))]


def listed(names: Sequence[str]) -> str:
    """Join the first eight names with semicolons for a message, and say how many more there are."""
    return "; ".join(names[:8]) + (f"; and {len(names) - 8:,} more" if len(names) > 8 else "")


def pairs_across(a: Manifest, b: Manifest) -> list[Pair]:
    """Return the pairs of trial names to compare between runs `a` and `b`.

    Two trials are paired if they have the same dataset and the same values, such as epochs=5. Only the varied
    settings and user-defined tags that both trials have are checked. If each run has a single dataset, the
    two datasets' names need not agree.
    """
    # Settings that hold file paths are used only to choose among several matches.
    if len(a.trials) == len(b.trials) == 1:
        return [(a.trials[0].name, b.trials[0].name)]
    is_renamed = all(len({trial.dataset for trial in run.trials}) == 1 for run in (a, b))
    # A value that all trials of each run share, such as the parser's name, is what the two runs differ in.
    telling = {name for run in (a, b) for name in _varying(run.trials)}
    ours, theirs = ([(trial, _identity(trial, telling)) for trial in run.trials] for run in (a, b))
    pairs = []
    for dataset in dict.fromkeys(trial.dataset for trial in a.trials):
        first_values, others = (
            [item for item in side if is_renamed or item[0].dataset == dataset] for side in (ours, theirs)
        )
        shared = sorted(set(first_values[0][1]).intersection(*(values for _, values in others[:1])))
        matches: dict[str, tuple[list[TrialRecord], list[TrialRecord]]] = defaultdict(lambda: ([], []))
        for side, items in enumerate((first_values, others)):
            for trial, values in items:
                matches[repr([values[name] for name in shared])][side].append(trial)
        for first, second in matches.values():
            pairs += _one_to_one(first, second, lambda trial: trial.swept)
    return pairs


def _identity(trial: TrialRecord, telling: set[str]) -> dict[str, Any]:
    """Return the values by which a trial is matched with a trial of another run, such as {"epochs": 5.0}.

    `telling` names the settings and user-defined tags to include. File paths are left out, and integers
    become floats so that 1 matches 1.0.
    """
    telling_values = {
        name: value for name, value in trial.swept.items() if name in telling and not is_path(trial, name)
    }
    return {name: float(value) if type(value) is int else value for name, value in telling_values.items()}


def _varying(trials: Sequence[TrialRecord]) -> set[str]:
    """Return the names of the settings and user-defined tags that differ among trials of the same dataset."""
    values = defaultdict(set)
    for trial in trials:
        for name, value in trial.swept.items():
            values[trial.dataset, name].add(repr(value))
    return {name for (_, name), seen in values.items() if len(seen) > 1}


def _one_to_one(
    first: list[TrialRecord], second: list[TrialRecord], values_of: Callable[[TrialRecord], object]
) -> list[Pair]:
    """Pair each trial in `first` with the trial in `second` for which `values_of` returns the same value.

    Return the pairs of trial names. If nothing matches and the lists are equally long, the trials are paired
    in order. If either list has only one trial, that trial is paired with every trial of the other list.
    """
    if len(first) <= 1 or len(second) <= 1:
        return [(one.name, other.name) for one in first for other in second]
    others = {repr(values_of(other)): other.name for other in second}
    same = [(one.name, others[repr(values_of(one))]) for one in first if repr(values_of(one)) in others]
    if same or len(first) != len(second):
        return same
    return [(one.name, other.name) for one, other in zip(first, second, strict=True)]


def _pairs_of_chosen(a: Manifest, b: Manifest, chosen: Chosen) -> list[Pair]:
    """Pair the trials that a user chose from run `a` with those chosen from run `b`, and return the names.

    `chosen` holds the two lists of trial names. If both lists have several repetitions of an experiment,
    matching ones are paired, such as those with the same seed. Raise InputError if no pair can be made.
    """
    first, second = (
        [trial for trial in run.trials if trial.name in names]
        for run, names in zip((a, b), chosen, strict=True)
    )
    replicates = sorted({*a.replicates, *b.replicates})
    pairs = _one_to_one(first, second, lambda trial: [trial.swept.get(name) for name in replicates])
    if not pairs:
        raise InputError(
            f"nothing to compare: the {len(first):,} replicates of one group ({listed(chosen[0])}) do not "
            f"pair with the {len(second):,} of the other ({listed(chosen[1])})"
        )
    return pairs


def pairs_within(manifest: Manifest) -> list[Pair]:
    """Return the pairs of trial names to compare within one run.

    Two trials are paired if they differ in exactly one thing: the dataset, a setting, or a user-defined tag
    such as epoch=3. Repetitions of one experiment, such as with different seeds, are not paired with each
    other. If these rules give no pairs at all, any two trials may be paired.
    """
    varying = _varying(manifest.trials)
    points = [
        {
            name: value
            for name, value in trial.swept.items()
            if name in varying and (name in axes or name in manifest.replicates)
        }
        for trial, axes in zip(manifest.trials, axes_of(manifest), strict=True)
    ]
    lines: dict[Any, list[str]] = defaultdict(list)
    for trial, point in zip(manifest.trials, points, strict=True):
        lines["dataset", repr(point)].append(trial.name)
        for axis in point.keys() - set(manifest.replicates):
            lines[axis, trial.dataset, repr([item for item in point.items() if item[0] != axis])].append(
                trial.name
            )
    chosen = [line for line in lines.values() if len(line) > 1] or [[trial.name for trial in manifest.trials]]
    order = {trial.name: index for index, trial in enumerate(manifest.trials)}
    if sum(len(line) * (len(line) - 1) // 2 for line in chosen) > _MOST_PAIRS:
        pairs = [(line[0], other) for line in chosen for other in line[1:]]
    else:
        pairs = [pair for line in chosen for pair in itertools.combinations(line, 2)]
    return sorted(pairs, key=lambda pair: (order[pair[0]], order[pair[1]]))


class _Side(NamedTuple):
    """One of the two trials in a comparison, with its sentences and what is needed to match them up."""

    trial: TrialRecord
    sentences: pd.DataFrame
    source: object
    """An id of a trial's input files. Trials with equal ids read the same sentences in the same order."""
    gold: GoldSource
    ids_are_positions: bool


def _ids_are_positions(sentences: pd.DataFrame) -> bool:
    """Return whether the sentences' ids are only their positions.

    This is so when a file has no ids, or when NumPy named its arrays "arr_0", "arr_1" and so on.
    """
    ids, positions = sentences.sentence_id.tolist(), sentences.position.tolist()
    return all(name in (str(place), f"arr_{place}") for name, place in zip(ids, positions, strict=True))


def _identified(trial: TrialRecord, sentences: pd.DataFrame) -> pd.DataFrame:
    """Return a trial's sentences with a new column `identity`, a key for joining them across trials.

    The key is usually the sentence's id. For a randomly generated sentence, the key instead means something
    like "the third sentence of length 10".
    """
    # A generated sentence's id would not do. It is only a position, which shifts when more or fewer sentences
    # are generated.
    if "lengths" not in trial.settings:
        return sentences.assign(identity=sentences.sentence_id)
    numbers = sentences.position % trial.settings.get("sentences", 1)
    identity = f"{trial.settings['kind']}\n" + sentences.n_words.astype("str") + "\n" + numbers.astype("str")
    return sentences.assign(identity=identity)


class _NothingShared(Exception):
    """The error that two trials have no sentence on which to be compared. Its message says why."""


def _shared(a: _Side, b: _Side, match: MatchBy) -> pd.DataFrame:
    """Return one row per sentence that trials `a` and `b` share, with their columns suffixed _a and _b.

    `match` says how to match up the sentences, for example by position. The added column `failed` says
    whether either trial has an error in place of the sentence's results. `gold_differs` says how the two gold
    annotations differ. Raise `_NothingShared` if the sentences cannot be matched.
    """
    both = _side_by_side(a, b, on="identity")
    by_position = match == "position" or not _can_match_by_identity(a, b, have_ids_in_common=not both.empty)
    are_the_same_size = not both.empty or a.trial.listed == b.trial.listed
    if by_position:
        both = _side_by_side(a, b, on="position")
    differs = _differ_in_length(both)
    if _have_texts(both):
        in_text = _differ_in_text(both)
        # Two copies of a treebank may spell a few sentences differently, so texts are ignored where ids and
        # lengths all agree. The exception is when every text differs, as between two languages.
        if by_position or differs.any() or in_text.all():
            differs = differs | in_text

    is_stated = "position" in (match, a.trial.settings.get("match"), b.trial.settings.get("match"))
    if by_position and not is_stated:
        if not are_the_same_size:
            raise _NothingShared(
                f"no ids link their sentences, and their inputs hold {a.trial.listed:,} "
                f"and {b.trial.listed:,} sentences"
            )
        if differs.any():
            raise _NothingShared(
                "no ids link their sentences, and those at the same position differ in length or in words"
            )
        if not (_have_texts(both) or lengths_show_the_order(both.n_words_a.dropna().to_numpy(int))):
            raise unsure_order(a.trial.title or a.trial.name, b.trial.title or b.trial.name)
    # Even a small set may have one mismatch, but only if texts confirm that the other sentences do match.
    if differs.sum() > max(_MISMATCHES * len(both), 1 if _have_texts(both) else 0):
        place = "position" if by_position else "id"
        raise _NothingShared(f"their sentences of the same {place} differ in length or in words")
    both = both[~differs]
    if both.empty:
        raise _NothingShared("no sentence has the same id and the same length in both")
    if both.failed.all():
        raise _NothingShared("every sentence that both hold has failed in one of them")
    return both.assign(
        n_words=both.n_words_a.fillna(both.n_words_b).fillna(0).astype(int),
        gold_differs=gold_differences(both, a.gold, b.gold),
    )


def _can_match_by_identity(a: _Side, b: _Side, have_ids_in_common: bool) -> bool:
    """Return whether two trials' sentences can be matched by their ids, rather than by their order."""
    are_generated = "lengths" in a.trial.settings or "lengths" in b.trial.settings
    have_real_ids = have_ids_in_common and not (a.ids_are_positions or b.ids_are_positions)
    return have_real_ids or are_generated or a.source == b.source


def _side_by_side(a: _Side, b: _Side, on: str) -> pd.DataFrame:
    """Join the per-sentence tables of two trials on the column `on`, with suffixes _a and _b.

    The columns that identify a sentence, such as `sentence_id`, are taken from `a` alone.
    """
    others = b.sentences.drop(columns=[name for name in ("sentence_id", "identity") if name != on])
    both = a.sentences.merge(others, on=on, suffixes=("_a", "_b"))
    return both.assign(failed=both.error_a.notna() | both.error_b.notna())


def _differ_in_length(both: pd.DataFrame) -> np.ndarray:
    """Return a mask of the sentences that have different numbers of words in two trials.

    `both` has one row per sentence, with the trials' columns suffixed _a and _b. The mask is False for a
    sentence that has an error in either trial, since its recorded length may be wrong.
    """
    return np.asarray((both.n_words_a != both.n_words_b).to_numpy(bool, na_value=False) & ~both.failed)


def _have_texts(both: pd.DataFrame) -> bool:
    """Return whether a joined table of two trials' sentences has both trials' text in every row."""
    return "text_a" in both and "text_b" in both and bool(both[["text_a", "text_b"]].notna().all(axis=None))


def _differ_in_text(both: pd.DataFrame) -> np.ndarray:
    """Return a mask of the rows of `both` whose sentence texts, `text_a` and `text_b`, differ.

    Whitespace is ignored, so "Hello, world" equals "Hello , world".
    """
    # For a treebank with no `# text` lines, the text is made by joining the words with spaces, even before
    # punctuation.
    first, second = (both[name].str.replace(r"\s", "", regex=True) for name in ("text_a", "text_b"))
    return np.asarray(first != second, bool)


def paired_sentences(
    a: Tables, b: Tables | None, chosen: Chosen | None, match: MatchBy = "auto"
) -> dict[Pair, pd.DataFrame]:
    """Pair up trials for comparison, and return a table of the sentences that each pair shares.

    The result is keyed by the pair of trial names. Each table has both trials' columns, suffixed _a and _b. A
    pair that shares no sentence is left out. Raise InputError if no pair is left.

    Args:
        a, b: The two runs. If `b` is None, the trials of `a` are paired with each other.
        chosen: Two lists with the names of the trials to pair, or None to pair the trials automatically.
        match: How to match up the sentences of two trials, for example by position.
    """
    if chosen:
        pairs = _pairs_of_chosen(a.record, (b or a).record, chosen)
    else:
        pairs = pairs_across(a.record, b.record) if b else pairs_within(a.record)
    ours = _sentences_by_trial(a)
    theirs = _sentences_by_trial(b) if b else ours
    paired, reasons = {}, {}
    for x, y in pairs:
        try:
            if x not in ours or y not in theirs:
                raise _NothingShared("one of them has no sentences")
            paired[x, y] = _shared(ours[x], theirs[y], match)
        except _NothingShared as reason:
            reasons[x, y] = f"{x} and {y} share no counted sentence, since {reason}"
    if paired:
        return paired
    if pairs:
        cause = reasons[pairs[0]]
    elif b:
        names = [listed([trial.name for trial in run.record.trials]) for run in (a, b)]
        cause = (
            f"no trial of {a.folder} ({names[0]}) has the same dataset, swept values and labels as "
            f"a trial of {b.folder} ({names[1]})"
        )
    else:
        cause = f"{a.folder} has only one trial, so give a second run"
    n_trials = len(a.record.trials)
    n_possible = n_trials * len(b.record.trials) if b else math.comb(n_trials, 2)
    if not chosen and len(pairs) < n_possible:
        cause += ". To compare other trials, name them with `localopt compare --trials A B`, or trials=(A, B)"
    raise InputError(f"nothing to compare: {cause}")


def _sentences_by_trial(run: Tables) -> dict[str, _Side]:
    """Read a run's per-sentence results, and return them by trial name, ready to be compared.

    If the run did not count local optima, the columns for those numbers are added and filled with NaN.
    """
    records, frame = {trial.name: trial for trial in run.record.trials}, run.frame("sentences", _READ)
    frame = frame.assign(**{name: math.nan for name in _COUNTS if name not in frame})
    inputs = [file.sha256 for file in run.record.inputs]
    sides = {}
    for name, rows in frame.groupby("trial", observed=True):
        trial = records[name]
        source = inputs, trial.settings.get("path")
        gold = gold_source(trial, run.record)
        sides[name] = _Side(trial, _identified(trial, rows), source, gold, _ids_are_positions(rows))
    return sides
