"""The three kinds of task in a run, as plain data: training, measuring, and counting branches."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from localopt.datasets.base import CHUNK_BYTES, Model
from localopt.errors import RunError, in_dataset
from localopt.executors.tasks import Shared, Task
from localopt.measures.base import Divided
from localopt.runner import measuring
from localopt.runner.measuring import Assignment, MeasuringOptions, Request
from localopt.store.models import model_path, packed, read_model
from localopt.wording import plural

MOST_SMALLER_TASKS = 8


@dataclass(eq=False)
class Training(Task):
    key: str
    dataset: str
    trial_name: str
    fit: Callable[[], Model]
    seconds: float

    def __post_init__(self) -> None:
        self.about = f"the training for {self.trial_name}"

    @property
    def work(self) -> Callable[..., Any]:
        return functools.partial(_train, self.dataset, self.fit)


def _train(dataset: str, fit: Callable[[], Model]) -> bytes:
    with in_dataset(dataset):
        return packed(fit())


def shared_model(folder: Path | None, key: str | None) -> Shared | None:
    """A stored model, if there is one, as a task's shared argument."""
    return Shared(key, functools.partial(_load, folder, key)) if folder and key else None


def _load(folder: Path, key: str) -> bytes:
    content = read_model(folder, key)
    if content is None:
        raise RunError(
            f"{model_path(folder, key)}: the trained scorer was removed or replaced during the run"
        )
    return content


@dataclass(eq=False)
class Measuring(Task):
    assignments: list[Assignment]
    trial_name: str
    """That of the first trial that it serves."""
    options: MeasuringOptions
    shared: Shared | None

    def __post_init__(self) -> None:
        chunks = [own.chunk for own in self.assignments]
        sentences = plural(len(chunks[0]), "sentence")
        self.about = f"{sentences} of {self.trial_name} from position {chunks[0].positions[0]:,}"
        # A chunk's last sentence is left out, since that one may always take it past the limit.
        self.is_too_large_to_send = sum(chunk.weight * (len(chunk) - 1) for chunk in chunks) > CHUNK_BYTES

    @property
    def work(self) -> Callable[..., Any]:
        return functools.partial(measuring.measure_all, self.assignments, self.options)

    @property
    def n_sentences(self) -> int:
        return sum(len(own.chunk) for own in self.assignments)

    def with_assignments(self, assignments: list[Assignment]) -> "Measuring":
        return Measuring(assignments, self.trial_name, self.options, self.shared)

    def divided(self) -> list[Task]:
        """By assignment, sentence and request, so that a trial fails only for what it asks."""
        if self.n_sentences > 1:
            return [*self.cut_into(MOST_SMALLER_TASKS)]
        ((dataset, chunk, requests, worth),) = self.assignments
        alone = (Assignment(dataset, chunk, [request], worth / len(requests)) for request in requests)
        return [self.with_assignments([own]) for own in alone] if len(requests) > 1 else []

    def cut_into(self, n_tasks: int) -> list["Measuring"]:
        """Up to so many tasks that share its sentences."""
        if len(self.assignments) > 1:
            step = math.ceil(len(self.assignments) / n_tasks)
            starts = range(0, len(self.assignments), step)
            return [self.with_assignments(self.assignments[start : start + step]) for start in starts]
        shares = np.array_split(np.arange(self.n_sentences), min(n_tasks, self.n_sentences))
        return [self.with_assignments([self.assignments[0].take(share.tolist())]) for share in shares]


@dataclass(eq=False)
class DividedSentence:
    """A sentence whose branches are counted in tasks of their own."""

    name: str
    trial_name: str
    request: Request
    divided: Divided
    worth: float
    since: float
    results: dict[int, str] = field(default_factory=dict)


class Branch(NamedTuple):
    sentence: DividedSentence
    number: int
    seconds: float


@dataclass(eq=False)
class Branches(Task):
    """Mostly one branch. On a large cluster, short ones travel together, and each keeps its own record."""

    branches: list[Branch]

    def __post_init__(self) -> None:
        sentence, number, _ = self.branches[0]
        others = f", with {len(self.branches) - 1:,} more" if len(self.branches) > 1 else ""
        self.about = f"branch {number} of {sentence.name} in {sentence.trial_name}{others}"
        self.seconds = sum(branch.seconds for branch in self.branches)

    @property
    def work(self) -> Callable[..., Any]:
        works = [branch.sentence.divided.branches[branch.number] for branch in self.branches]
        return functools.partial(measuring.count_branches, works)

    def divided(self) -> list[Task]:
        return [Branches([branch]) for branch in self.branches] if len(self.branches) > 1 else []
