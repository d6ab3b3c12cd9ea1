"""How quickly the work has gone so far, and so how large the next task should be. No result depends on it."""

import math
from dataclasses import dataclass

from localopt.runner.tasks import MOST_SMALLER_TASKS

_TASK_SECONDS, _LONG_TASK_SECONDS = 0.5, 1.4
_LAST_ROUNDS = 3
"""Tasks are long, which spares the client, until only so many are left for each thread."""

_FIRST_TASK = 100
"""The least number of sentences in a task, until some have been timed."""

_SMALLEST, _LARGEST = 8, 25_000

_SECONDS_TO_TRUST = 0.2
"""The pace of less work than this says little, since the first task also loads the kernels."""

_FEW_THREADS = 8
_SECONDS_PER_THREAD = 0.025
_LONGEST_SECONDS = 1.6


def seconds_worth_sending(threads: int) -> float:
    """One client feeds Dask about a hundred tasks a second, so many threads need long tasks.

    A few need none.
    """
    return 0.0 if threads <= _FEW_THREADS else min(_SECONDS_PER_THREAD * threads, _LONGEST_SECONDS)


@dataclass
class Pace:
    recent_seconds: float = 0.0
    recent_sentences: float = 0.0
    """Of the latest tasks. Older ones weigh less and less."""
    all_seconds: float = 0.0
    all_worth: float = 0.0
    """Of all tasks, with the branches that they have left to others."""
    branch_seconds: float = 6e-5
    branch_squares: float = 1.0
    """A branch takes about as long as the square of its sentence's length. These start as a guess."""

    def note_task(self, seconds: float, sentences: int, worth: float, threads: int) -> None:
        decay = 1 - 1 / (1 + threads)  # So every worker's last task counts.
        self.recent_seconds = decay * self.recent_seconds + seconds
        self.recent_sentences = decay * self.recent_sentences + sentences
        self.all_seconds += seconds if worth else 0.0
        self.all_worth += worth

    def note_branch(self, seconds: float, n_words: int) -> None:
        self.branch_seconds += seconds
        self.branch_squares += n_words**2

    def seconds_for_a_branch(self, n_words: int) -> float:
        return n_words**2 * self.branch_seconds / self.branch_squares

    def seconds_for(self, sentences: float) -> float:
        """Roughly how long one worker would take to finish so many of the run's sentences."""
        is_known = self.all_seconds >= _SECONDS_TO_TRUST and self.all_worth > 0
        return sentences * self.all_seconds / self.all_worth if is_known else 0.0

    def task_size(self, n_sentences: int, n_left: int, threads: int) -> int:
        """How many sentences the next task should have, of so many in all. Even a few reach every worker."""
        n_last_tasks = _LAST_ROUNDS * threads
        if self.recent_seconds:
            per_second = self.recent_sentences / self.recent_seconds
            short = per_second * max(_TASK_SECONDS, seconds_worth_sending(threads))
            size = max(short, min(per_second * _LONG_TASK_SECONDS, n_left // n_last_tasks))
        else:  # On a cluster, too large a task does little harm, since it hands back what it has no time for.
            size = max(_FIRST_TASK, n_sentences / n_last_tasks) if threads > 1 else _FIRST_TASK
        fair_share = n_sentences // (2 * threads) if threads > 1 else _LARGEST
        return max(min(math.ceil(size), fair_share, _LARGEST), _SMALLEST)


def tasks_for_the_rest(seconds: float, seconds_left_per_thread: float) -> int:
    """Into how many tasks to cut so many seconds of work that a task has handed back.

    Small tasks cost the client time, so they are only as small as it takes to end before the run does.
    """
    longest = max(_TASK_SECONDS, seconds_left_per_thread / _LAST_ROUNDS)
    return min(max(math.ceil(seconds / longest), 1), MOST_SMALLER_TASKS)
