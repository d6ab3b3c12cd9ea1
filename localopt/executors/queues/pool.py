"""Keeping as many jobs in the queue as the run can use.

Dask's adaptive scaling does not serve here. It counts a refused or an ended job as present for ever, and it
scales down by workers' names, each of which cancels a whole job, busy or not.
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
_LINES_SHOWN = 20
_JOBS_ASKED_ABOUT = 10
_TICKET_SECONDS = 14 * 24 * 3600


class Site(NamedTuple):
    """How jobs are made, and where they leave their traces."""

    kind: str
    script_of: Callable[[str], str]
    """Given a job's name."""
    logs: Path
    """Here a job leaves its errors in NAME.log and its exit status in NAME.exit, if it can."""
    queue_logs: Path
    on_loopback: bool


@dataclass
class _Job:
    ticket: Ticket
    last_seen: float | None = None
    """When it last had a worker. None while it waits in the queue."""
    asked_at: float = 0.0


class JobPool:
    def __init__(
        self, commands: QueueCommands, site: Site, timeouts: Timeouts, say: Callable[[str], None]
    ) -> None:
        self._commands, self._site, self._timeouts, self._say = commands, site, timeouts, say
        self._jobs: dict[str, _Job] = {}
        run = uuid.uuid4().hex[:8]  # A killed run's job may outlive it, and must not pass for one of ours.
        self._names = (f"job{number}_{run}" for number in itertools.count())
        self._n_failed = 0
        """Jobs that ended before a worker joined. None is replaced, since its script would fail again."""
        self._has_submitted = self._has_had_workers = False
        self._refusal: str | None = None
        self._refused_at = self._polled_at = self._needed_at = time.monotonic()

    @property
    def n_waiting(self) -> int:
        return sum(job.last_seen is None for job in list(self._jobs.values()))

    def advice(self) -> str:
        """What to do when no worker has come for too long."""
        if self._refusal:
            return f"{self._site.kind} keeps refusing jobs: {self._refusal}. Mend that"
        if self._site.on_loopback and not self._has_had_workers:
            return LOOPBACK_ADVICE
        return "Look at the queue and at the jobs' logs"

    def update(self, present: Collection[str], most: int) -> None:
        """Forget the jobs that have ended, given the names of those that have had a worker since last time.

        Raises RunError once `most` jobs, which is all that the run may have, have ended without a worker.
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
        """Submit one job, if one is lacking. Returns whether it did."""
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
        """Give back the jobs that have been spare for a while: first those that wait, and then idle ones."""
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
        """A run that was killed has left the tickets of its jobs. An old one's number may be in use again."""
        for path in self._site.logs.glob(self._ticket_file("*").name):
            with contextlib.suppress(OSError, ValueError, TypeError):
                if time.time() - path.stat().st_mtime < _TICKET_SECONDS:
                    self._commands.cancel(Ticket(*json.loads(path.read_text())))

    def _ticket_file(self, name: str) -> Path:
        return self._site.logs / f"{name}.{self._site.kind}-ticket"

    def _cancel(self, name: str) -> Ticket:
        """This is the only way in which a job is forgotten. Even one that has ended may be queued again."""
        ticket = self._jobs.pop(name).ticket
        self._commands.cancel(ticket)
        with contextlib.suppress(OSError):
            self._ticket_file(name).unlink()
        return ticket

    def _ask_about_waiting_jobs(self, most: int) -> None:
        """A job that the queue itself has dropped leaves no trace in the run folder."""
        waiting = [name for name, job in self._jobs.items() if job.last_seen is None]
        for name in sorted(waiting, key=lambda name: self._jobs[name].asked_at)[:_JOBS_ASKED_ABOUT]:
            job = self._jobs[name]
            job.asked_at, final_state = time.monotonic(), self._commands.final_state(job.ticket)
            if final_state is not None:
                self._report_failed(name, final_state, most)

    def _report_failed(self, name: str, final_state: str, most: int) -> None:
        """Account for a job that ended before any of its workers joined."""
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
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
