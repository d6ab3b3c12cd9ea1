"""Which trials to compare with which, and on which sentences."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import pandas as pd

from localopt.analysis.groups import axes_of, is_path
from localopt.config.schema import nearest
from localopt.errors import InputError
from localopt.store.manifest import Manifest, TrialRecord
from localopt.store.tables import Tables

Pair = tuple[str, str]

_READ = ["trial", "sentence_id", "n_words", "status", "optima", "optima_exact", "optima_low", "optima_high"]
_READ += ["position", "text", "uas", "climb_success_rate"]
_MOST_PAIRS = 100
_MISMATCHES = 0.1
"""Where more of the shared ids differ in length, the others agree by chance."""


def trial_named(run: Tables, name: str | None) -> TrialRecord:
    """With no name, the run's only trial."""
    trials = {trial.name: trial for trial in run.record.trials}
    if name in trials or (name is None and len(trials) == 1):
        return trials[name or next(iter(trials))]
    cause = "name one of its trials" if name is None else f"no trial is named {name!r}{nearest(name, trials)}"
    raise InputError(f"{run.folder}: {cause}. It has {listed(list(trials))}")


def listed(names: Sequence[str]) -> str:
    return "; ".join(names[:8]) + (f"; and {len(names) - 8:,} more" if len(names) > 8 else "")


def pairs_across(a: Manifest, b: Manifest) -> list[Pair]:
    """Trials of one dataset whose swept values and labels do not conflict. Paths only break ties."""
    if len(a.trials) == len(b.trials) == 1:
        return [(a.trials[0].name, b.trials[0].name)]
    is_renamed = all(len({trial.dataset for trial in run.trials}) == 1 for run in (a, b))
    # A value that all trials of each run share, such as the parser's name, is what the two runs differ in.
    telling = {name for run in (a, b) for name in _varying(run.trials)}
    ours, theirs = ([(trial, _identity(trial, telling)) for trial in run.trials] for run in (a, b))
    pairs = []
    for dataset in dict.fromkeys(trial.dataset for trial in a.trials):
        own, others = (
            [item for item in side if is_renamed or item[0].dataset == dataset] for side in (ours, theirs)
        )
        shared = sorted(set(own[0][1]).intersection(*(values for _, values in others[:1])))
        matches: dict[str, tuple[list[TrialRecord], list[TrialRecord]]] = defaultdict(lambda: ([], []))
        for side, items in enumerate((own, others)):
            for trial, values in items:
                matches[repr([values[name] for name in shared])][side].append(trial)
        for first, second in matches.values():
            pairs += _settled_by_paths(first, second)
    return pairs


def _identity(trial: TrialRecord, telling: set[str]) -> dict[str, Any]:
    own = {name: value for name, value in trial.swept.items() if name in telling and not is_path(trial, name)}
    return {name: float(value) if type(value) is int else value for name, value in own.items()}


def _varying(trials: Sequence[TrialRecord]) -> set[str]:
    values = defaultdict(set)
    for trial in trials:
        for name, value in trial.swept.items():
            values[trial.dataset, name].add(repr(value))
    return {name for (_, name), seen in values.items() if len(seen) > 1}


def _settled_by_paths(first: list[TrialRecord], second: list[TrialRecord]) -> list[Pair]:
    if len(first) <= 1 or len(second) <= 1:
        return [(one.name, other.name) for one in first for other in second]
    by_values = {repr(other.swept): other for other in second}
    same = [(one.name, by_values[repr(one.swept)].name) for one in first if repr(one.swept) in by_values]
    if same or len(first) != len(second):
        return same
    return [(one.name, other.name) for one, other in zip(first, second, strict=True)]


def pairs_within(manifest: Manifest) -> list[Pair]:
    """Trials that differ in their dataset or in one axis, and in nothing else. Failing that, replicates."""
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
    order = {trial.name: place for place, trial in enumerate(manifest.trials)}
    if sum(len(line) * (len(line) - 1) // 2 for line in chosen) > _MOST_PAIRS:
        pairs = [(line[0], other) for line in chosen for other in line[1:]]
    else:
        pairs = [pair for line in chosen for pair in itertools.combinations(line, 2)]
    return sorted(pairs, key=lambda pair: (order[pair[0]], order[pair[1]]))


def identified(trial: TrialRecord, sentences: pd.DataFrame) -> pd.DataFrame:
    """A trial's sentences with the column `identity`, which is equal where two trials mean one sentence.

    The id of a generated sentence is only its position, which moves with `lengths` and `sentences`. It is
    identified by its length, and by its number among the sentences of that length.
    """
    if "lengths" not in trial.settings:
        return sentences.assign(identity=sentences.sentence_id, is_generated=False)
    numbers = sentences.position % trial.settings.get("sentences", 1)
    identity = f"{trial.settings['kind']}\n" + sentences.n_words.astype("str") + "\n" + numbers.astype("str")
    return sentences.assign(identity=identity, is_generated=True)


def shared_sentences(a: pd.DataFrame, b: pd.DataFrame) -> pd.DataFrame:
    """The sentences that two `identified` trials share and counted, with the suffixes _a and _b."""
    suffixes = "_a", "_b"
    b = b.drop(columns="sentence_id")
    both = a.merge(b, on="identity", suffixes=suffixes)
    if both.empty and _have_the_same_lengths(a, b):  # One has the treebank's ids, and the other its own.
        both = a.merge(b.assign(identity=a.identity.to_numpy()), on="identity", suffixes=suffixes)
    both = both[(both.status_a != "failed") & (both.status_b != "failed")]
    differs = (both.n_words_a != both.n_words_b).to_numpy(bool)
    if differs.any() and "text_a" in both and "text_b" in both:
        first, second = (
            both[name].fillna("").str.replace(r"\s", "", regex=True) for name in ("text_a", "text_b")
        )
        differs = differs | ((first != second) & (first != "") & (second != "")).to_numpy(bool)
    agree_by_chance = differs.sum() > max(_MISMATCHES * len(both), 1)
    both = both.head(0) if agree_by_chance else both[~differs]
    return both.assign(n_words=both.n_words_a.astype(int))


def _have_the_same_lengths(a: pd.DataFrame, b: pd.DataFrame) -> bool:
    """Whether the lengths alone show that two files hold the same sentences, in the same order."""
    if a.is_generated.any() or b.is_generated.any():
        return False
    return a.n_words.nunique() > 2 and a.n_words.tolist() == b.n_words.tolist()


def paired_sentences(a: Tables, b: Tables | None, trials: Sequence[str] | None) -> dict[Pair, pd.DataFrame]:
    """The shared sentences of each pair of trials that has any. Raises InputError if none has."""
    other = b or a
    if trials is not None:
        if isinstance(trials, str) or len(trials) != 2:
            raise InputError(f"trials must be the names of two trials, not {trials!r}")
        pairs = [(trial_named(a, trials[0]).name, trial_named(other, trials[1]).name)]
    else:
        pairs = pairs_across(a.record, b.record) if b else pairs_within(a.record)
    ours = _sentences_by_trial(a)
    theirs = _sentences_by_trial(b) if b else ours
    paired = {(x, y): shared_sentences(ours[x], theirs[y]) for x, y in pairs if x in ours and y in theirs}
    found = {pair: both for pair, both in paired.items() if len(both)}
    if found:
        return found
    names = [listed([trial.name for trial in run.record.trials]) for run in (a, other)]
    if pairs:
        cause = f"{pairs[0][0]} and {pairs[0][1]} share no counted sentence, going by ids and lengths"
    elif b:
        cause = (
            f"no trial of {a.folder} ({names[0]}) has the dataset, "
            f"swept values and labels of one of {b.folder} ({names[1]})"
        )
    else:
        cause = f"{a.folder} has only one trial, so give a second run"
    raise InputError(f"nothing to compare: {cause}. Name two trials with --trials A B, or with trials=(A, B)")


def _sentences_by_trial(run: Tables) -> dict[str, pd.DataFrame]:
    records = {trial.name: trial for trial in run.record.trials}
    by_trial = run.frame("sentences", _READ).groupby("trial", observed=True)
    return {name: identified(records[name], sentences) for name, sentences in by_trial}
