"""What the trials still need, and which of it can begin.

Work waits for three things, and for nothing else. Scoring waits for its model. A trial with `max_words` waits
for its input to be read. And where trials differ only in their budget or seed, the one with the largest
budget counts first, since its exact counts serve the others.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from localopt.config.rules import rules_of
from localopt.measures.base import Measure
from localopt.measures.registry import READING
from localopt.runner.measuring import Assignment, Request
from localopt.runner.trials import Trial
from localopt.store.results import ResultStore, TrialState, request_key


@dataclass
class Need:
    """What is wanted of one input, which is decoded once for all of it."""

    trial: Trial
    """The first that needs it."""
    requests: list[Request] = field(default_factory=list)
    sentences_finished: int = 0
    """How many sentences of all trials it will finish, for the progress bar."""

    @property
    def wanted(self) -> np.ndarray:
        return np.logical_or.reduce([request.wanted for request in self.requests])

    @property
    def model(self) -> str | None:
        """The key of the model that it needs. Reading alone needs none."""
        needs_scores = any(request.measure is not READING for request in self.requests)
        return self.trial.record.model if needs_scores else None

    def assignments(self, size: Callable[[], int]) -> Iterator[Assignment]:
        """Its sentences in turn. `size` says how many the next assignment may have."""
        wanted = self.wanted
        worth = self.sentences_finished / int(wanted.sum())
        for chunk in self.trial.dataset.chunks(wanted, self.trial.seed, size):
            requests = (own._replace(wanted=own.wanted[chunk.positions]) for own in self.requests)
            yield Assignment(
                self.trial.record.dataset, chunk, [own for own in requests if own.wanted.any()], worth
            )


class Needs:
    """Hands out the needs that can begin, and keeps count of the work that is under way for each key."""

    def __init__(self, trials: Sequence[Trial], store: ResultStore, only_reading: bool) -> None:
        self._trials, self._store, self._only_reading = trials, store, only_reading
        self.total, self.done = 0, 0.0
        """The sentences of all trials, and how many of them are over."""
        self._tallies: dict[Trial, tuple[int, int]] = {}
        for trial in trials:
            self._note_state(trial)
        by_budget = sorted(
            range(len(trials)), key=lambda number: -rules_of(trials[number].record.settings).budget.max_states
        )
        self._waiting: dict[int, set[str]] = {number: set() for number in by_budget}
        """By the number of a trial that has more to ask for, the keys that it waits for."""
        self._under_way: Counter[str] = Counter()
        self._requested: dict[str, np.ndarray] = {}
        """By `request_key`, the sentences that were asked for, so that none is asked for twice."""
        self._leaders: dict[str, str] = {}
        """By key, the `request_key` of the trial that goes first, or "" once that has finished."""
        self.may_have_news = True

    @property
    def is_exhausted(self) -> bool:
        return not self._waiting

    def begin(self, key: str, units: int = 1, worth: float = 0.0) -> None:
        """Note that so many sentences, or one training, are under way for a key."""
        self._under_way[key] += units
        self.done -= worth

    def end(self, key: str, units: int = 1, worth: float = 0.0) -> None:
        """Note that they are stored, or have failed."""
        self._under_way[key] -= units
        self.done += worth
        if not self._under_way[key]:
            self._leaders[key] = ""
            self.may_have_news = True

    def finish(self, assignment: Assignment, n_sentences: int) -> None:
        """Note that the first so many sentences of an assignment are over."""
        self.done += n_sentences * assignment.worth
        for request in assignment.requests:
            self.end(request.key, int(request.wanted[:n_sentences].sum()))

    def _note_state(self, trial: Trial) -> TrialState:
        """Take in how far a trial is, while none of its sentences are under way."""
        state = self._store.state(trial.record)
        total, done = int(state.selected.sum()), int((state.done | state.failed).sum())
        total_before, done_before = self._tallies.get(trial, (0, 0))
        self._tallies[trial] = total, done
        self.total += total - total_before
        self.done += done - done_before
        return state

    def ready(self) -> list[Need]:
        """The needs of the trials that wait no longer."""
        if not self.may_have_news:
            return []
        self.may_have_news = False
        free = [
            number for number, keys in self._waiting.items() if not any(self._under_way[key] for key in keys)
        ]
        if free:
            self._store.refresh()
        needs: dict[tuple[str, str], Need] = {}
        for number in free:
            trial = self._trials[number]
            need = needs.setdefault((trial.record.keys[READING.name], trial.scores_key), Need(trial))
            self._waiting[number] = self._ask(number, need)
            if not self._waiting[number]:
                del self._waiting[number]
        return [need for need in needs.values() if need.requests]

    def _ask(self, number: int, need: Need) -> set[str]:
        """Add to `need` what a trial can ask for now. Returns the keys that the rest of it waits for."""
        trial = self._trials[number]
        record, state = trial.record, self._note_state(trial)
        missing, waits_for = self._store.missing(record, state), set()
        if not self._only_reading:
            if record.settings.get("max_words") and READING in missing:
                waits_for.add(record.keys[READING.name])
            if record.model and self._under_way[record.model]:
                waits_for.add(record.model)
        if self._only_reading or waits_for:
            missing = {READING: missing[READING]} if READING in missing else {}
        for measure, wanted in missing.items():
            key, own_key = record.keys[measure.name], request_key(record, measure)
            if self._leaders.setdefault(key, own_key) in (own_key, ""):
                self._request(measure, number, wanted, need)
            else:
                waits_for.add(key)
        if not waits_for and not self._only_reading:
            need.sentences_finished += int((state.selected & ~state.done & ~state.failed).sum())
        return waits_for

    def _request(self, measure: Measure, number: int, wanted: np.ndarray, need: Need) -> None:
        record = self._trials[number].record
        key, own_key = record.keys[measure.name], request_key(record, measure)
        if own_key in self._requested:
            wanted = wanted & ~self._requested[own_key]
            self._requested[own_key] = self._requested[own_key] | wanted
        else:
            self._requested[own_key] = wanted
        if wanted.any():
            self.begin(key, int(wanted.sum()))
            need.requests.append(Request(measure, key, self._trials[number].setup, wanted, number))
