"""Submits and cancels jobs, so that the batch queue holds as many as the run can use.

Dask's adaptive scaling cannot do this. It counts a refused or an ended job as present for ever. It also
scales down by naming workers, and each name cancels a whole job, even if the job's other workers are busy.
"""

import contextlib
import itertools
import json
import re
import time
import uuid
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from localopt.config.schema import Timeouts
from localopt.errors import RunError
from localopt.executors.queues.commands import QueueCommands, Refusal, Ticket

LOOPBACK_ADVICE = (
    "The scheduler listens on loopback, so for jobs on other machines set cluster.options.interface"
)

_CANNOT_CONNECT = re.compile(r"Waiting to connect|[Tt]imed out|Connection refused")
"""Matches the lines of a job's log which show that its workers could not reach the scheduler."""
_LINES_SHOWN = 20
"""How many lines from the end of a failed job's log are quoted in the message about it."""
_JOBS_ASKED_ABOUT = 10
"""The largest number of waiting jobs whose state is requested from the queue in one poll."""
_TICKET_SECONDS = 14 * 24 * 3600
"""The greatest age, in seconds, of a saved job id that is used to cancel a killed run's leftover job.

The batch queue may have reused an older id for another job.
"""


class Site(NamedTuple):
    """What is needed to submit jobs to one batch queue, and to find their logs."""

    kind: str
    script_of: Callable[[str], str]
    """A function that takes a job's name and returns the script to submit for that job."""
    logs: Path
    """The folder where a job writes its errors to NAME.log and its exit status to NAME.exit, if it can."""
    queue_logs: Path
    """The folder where the queue itself writes the jobs' output."""
    on_loopback: bool
    """Whether Dask's scheduler listens only on loopback, where jobs on other machines cannot reach it."""


@dataclass
class _Job:
    ticket: Ticket
    last_seen: float | None = None
    """When the job last had a worker connected to the scheduler, or None if it has not had one yet."""
    asked_at: float = 0.0
    """When the queue was last asked for this job's state."""


class JobPool:
    """A run's jobs in a batch queue, which are submitted and cancelled as the need for workers changes."""

    def __init__(
        self, commands: QueueCommands, site: Site, timeouts: Timeouts, say: Callable[[str], None]
    ) -> None:
        self._commands, self._site, self._timeouts, self._say = commands, site, timeouts, say
        self._jobs: dict[str, _Job] = {}
        # Job names differ from run to run, so that a job left by a killed run is not taken for one of ours.
        run = uuid.uuid4().hex[:8]
        self._names = (f"job{number}_{run}" for number in itertools.count())
        self._n_failed = 0
        """The number of jobs that ended before any of their workers joined the scheduler.

        Such a job is not replaced, since the same script would fail again.
        """
        self._has_submitted = self._has_had_workers = False
        self._refusal: str | None = None
        self._refused_at = self._polled_at = self._needed_at = time.monotonic()

    @property
    def n_waiting(self) -> int:
        """The number of submitted jobs that have not had a worker yet."""
        return sum(job.last_seen is None for job in list(self._jobs.values()))

    def advice(self) -> str:
        """Return advice for the error message that is shown when no worker has joined for too long."""
        if self._refusal:
            return f"{self._site.kind} keeps refusing jobs: {self._refusal}. Remove the cause"
        if self._site.on_loopback and not self._has_had_workers:
            return LOOPBACK_ADVICE
        return "Look at the queue and at the jobs' logs"

    def update(self, present: Collection[str], most: int) -> None:
        """Stop tracking the batch jobs that have ended, and warn of any that ended before a worker joined.

        `present` holds the names of the jobs that have had a worker connected since the last call. `most` is
        the largest number of jobs that the run may have. RunError is raised once `most` jobs have ended
        without a worker.
        """
        now = time.monotonic()
        for name, job in list(self._jobs.items()):
            has_exited = (self._site.logs / f"{name}.exit").exists()
            if name in present:
                job.last_seen, self._has_had_workers = now, True
            elif job.last_seen is None:
                if has_exited:
                    self._report_failed(name, "", most)
            elif has_exited or now - job.last_seen > self._timeouts.restart:
                self._cancel(name)
        if now - self._polled_at > self._timeouts.poll:
            self._ask_about_waiting_jobs(most)
            self._polled_at = time.monotonic()

    def grow(self, wanted: int, most: int) -> bool:
        """Submit one job if there are fewer than `wanted`, and return whether a job was submitted.

        `most` limits the number of jobs, counting those that ended without a worker. If the queue refuses the
        run's first job, RunError is raised. A later refusal is tried again after a pause.
        """
        is_pausing = (
            self._refusal is not None and time.monotonic() - self._refused_at < self._timeouts.refusal
        )
        if is_pausing or len(self._jobs) >= min(wanted, most - self._n_failed):
            return False
        name = next(self._names)
        try:
            self._jobs[name] = _Job(self._commands.submit(self._site.script_of(name)))
        except Refusal as refusal:
            if not self._has_submitted:
                raise RunError(f"{self._site.kind} refused a job: {refusal}") from None
            if str(refusal) != self._refusal:
                pause = f"{self._timeouts.refusal:g} seconds"
                self._say(
                    f"Warning: {self._site.kind} refused a job: {refusal}. It is tried again every {pause}"
                )
            self._refusal, self._refused_at = str(refusal), time.monotonic()
            return False
        self._has_submitted, self._refusal = True, None
        with contextlib.suppress(OSError):
            self._ticket_file(name).write_text(json.dumps(self._jobs[name].ticket))
        return True

    def shrink(self, wanted: int, retire_if_idle: Callable[[str], bool]) -> None:
        """Cancel surplus jobs once there have been more than `wanted` for a while.

        Jobs that are still waiting in the queue go first. A running job is cancelled only if
        `retire_if_idle`, given the job's name, has retired its workers.
        """
        if len(self._jobs) <= wanted:
            self._needed_at = time.monotonic()
        if time.monotonic() - self._needed_at < self._timeouts.idle:
            return
        newest_first = list(reversed(self._jobs))
        for name in sorted(newest_first, key=lambda name: self._jobs[name].last_seen is not None):
            if len(self._jobs) > wanted and (self._jobs[name].last_seen is None or retire_if_idle(name)):
                self._cancel(name)

    def cancel_all(self) -> None:
        for name in list(self._jobs):
            self._cancel(name)

    def cancel_those_of_earlier_runs(self) -> None:
        """Cancel the jobs that a killed run has left in the queue, using the job ids that it saved.

        An old id is skipped, since the queue may have given it to another job.
        """
        for path in self._site.logs.glob(self._ticket_file("*").name):
            with contextlib.suppress(OSError, ValueError, TypeError):
                if time.time() - path.stat().st_mtime < _TICKET_SECONDS:
                    self._commands.cancel(Ticket(*json.loads(path.read_text())))

    def _ticket_file(self, name: str) -> Path:
        """Return the file that holds a job's id, so that a later run can cancel it if this run is killed."""
        return self._site.logs / f"{name}.{self._site.kind}-ticket"

    def _cancel(self, name: str) -> Ticket:
        """Cancel the named batch job, stop tracking it, and return the id that the queue had given it.

        This is the only way in which a job stops being tracked. Even a job that has ended is cancelled, since
        the queue might otherwise start it again.
        """
        ticket = self._jobs.pop(name).ticket
        self._commands.cancel(ticket)
        with contextlib.suppress(OSError):
            self._ticket_file(name).unlink()
        return ticket

    def _ask_about_waiting_jobs(self, most: int) -> None:
        """Ask the queue about a few of the jobs that have had no worker yet, and report any that have ended.

        Asking is needed because a job that the queue itself has dropped leaves no file in the run folder.
        """
        waiting = [name for name, job in self._jobs.items() if job.last_seen is None]
        for name in sorted(waiting, key=lambda name: self._jobs[name].asked_at)[:_JOBS_ASKED_ABOUT]:
            job = self._jobs[name]
            job.asked_at, final_state = time.monotonic(), self._commands.final_state(job.ticket)
            if final_state is not None:
                self._report_failed(name, final_state, most)

    def _report_failed(self, name: str, final_state: str, most: int) -> None:
        """Cancel a job that ended before any of its workers joined, and warn with the end of its log.

        RunError is raised instead of the warning once `most` jobs have ended in this way.
        """
        ticket = self._cancel(name)
        number = ticket.id.partition(".")[0]
        logs = [self._site.logs / f"{name}.log", *self._site.queue_logs.glob(f"*[-.oe]{number}*")]
        texts = {log: _read(log) for log in logs if _read(log).strip()}
        account = f"job {ticket.id} ended before its workers joined. "
        if final_state:
            account += f"The queue says: {final_state}. "
        if texts:
            log, text = next(iter(texts.items()))
            account += f"Its log, {log}, ends:" + "".join(
                f"\n    {line}" for line in text.splitlines()[-_LINES_SHOWN:]
            )
        else:
            account += "It left no log here. See the queue's own output for it"
        may_not_reach_us = not texts or any(map(_CANNOT_CONNECT.search, texts.values()))
        if self._site.on_loopback and may_not_reach_us and not self._has_had_workers:
            account += f"\n{LOOPBACK_ADVICE}"
        self._n_failed += 1
        if self._n_failed >= most:
            raise RunError(f"no job is left: {account}")
        self._say(f"Warning: {account}")


def _read(path: Path) -> str:
    """Return a log file's text, or "" if it cannot be read."""
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
