"""Noticing a job that ended before any of its workers joined, and finding out why."""

import contextlib
import re
import shutil
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path

_STATUS_COMMANDS = {
    "slurm": ["squeue", "-h", "-j"],
    "pbs": ["qstat"],
    "sge": ["qstat", "-j"],
    "lsf": ["bjobs"],
}
_IS_OVER = re.compile(r"(?i:invalid job id|unknown job|not found|do not exist|has finished)|\b(EXIT|DONE)\b")
_CANNOT_CONNECT = re.compile(r"Waiting to connect|[Tt]imed out|Connection refused")
_LINES_SHOWN = 20

LOOPBACK_ADVICE = (
    "The scheduler listens on loopback, so for jobs on other machines set cluster.options.interface"
)


class Deaths:
    """A job leaves its exit status in the run folder if it can. About the others, the queue is asked."""

    def __init__(
        self, kind: str, submit_command: str, logs: Path, queue_logs: Path, on_loopback: bool, poll: float
    ) -> None:
        self._poll = poll
        self._logs, self._queue_logs, self._on_loopback = logs, queue_logs, on_loopback
        program, *arguments = _STATUS_COMMANDS[kind]
        # A site's wrapper of the submit command may number its jobs in a way of its own.
        found = shutil.which(program, path=Path(submit_command).parent)
        self._command = [found, *arguments] if found else None
        self._asked_at = time.monotonic()
        self._seen: set[Path] = set()
        self._marked = 0
        self._over: set[str] = set()

    def __len__(self) -> int:
        return max(self._marked, len(self._over))

    def look(self, waiting: Iterable[str]) -> list[str]:
        """An account of each new death. `waiting` has the ids of the jobs that no worker has come from."""
        accounts = []
        for marker in set(self._logs.glob("*.exit")) - self._seen:
            self._seen.add(marker)
            log, host = _read(marker.with_suffix(".log")), marker.stem.rpartition("-")[0]
            if "Registered to" not in log:
                self._marked += 1
                accounts.append(self._account(f"a job on {host}", marker.with_suffix(".log")))
        if self._command and time.monotonic() - self._asked_at > self._poll:
            for job in [job for job in waiting if job not in self._over][:10]:
                if self._is_over(job):
                    self._over.add(job)
                    logs = sorted(
                        self._queue_logs.glob(f"*[-.oe]{job}*"), key=lambda path: path.stat().st_size
                    )
                    accounts += [self._account(f"job {job}", logs[-1] if logs else None)] * (
                        len(self._over) > self._marked
                    )
            self._asked_at = time.monotonic()
        return accounts

    def _is_over(self, job: str) -> bool:
        assert self._command
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            done = subprocess.run(
                [*self._command, job], capture_output=True, text=True, errors="replace", timeout=10
            )
            said = done.stdout + done.stderr
            return bool(_IS_OVER.search(said)) or (done.returncode == 0 and not said.strip())
        return False

    def _account(self, job: str, log: Path | None) -> str:
        text = _read(log) if log else ""
        shown = "".join(f"\n    {line}" for line in text.splitlines()[-_LINES_SHOWN:])
        account = f"{job} ended before its workers joined. "
        account += (
            f"Its log, {log}, ends:{shown}"
            if shown
            else "It left no log here. See the queue's own output for it"
        )
        is_loopback = self._on_loopback and (_CANNOT_CONNECT.search(text) or not text)
        return f"{account}\n{LOOPBACK_ADVICE}" if is_loopback else account


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
