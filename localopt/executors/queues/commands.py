"""Talking to a batch queue: submitting a job, asking whether it is over, and cancelling it."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from localopt.errors import RunError

_SUBMITTED = {
    "slurm": r"Submitted batch job (?P<id>\d+)(?: on cluster (?P<cluster>\S+))?",
    "pbs": r"^(?P<id>\d+\S*)$",
    "sge": r"Your job (?P<id>\d+)",
    "lsf": r"Job <(?P<id>\d+)>",
}
_ID_ALONE = r"^(?P<id>\d+)(?:;(?P<cluster>\S+))?$"
"""What `sbatch --parsable` and `qsub -terse` print."""
_STATUS_COMMANDS = {
    "slurm": ["squeue", "-h", "-o", "%t", "-t", "all", "-j"],
    "pbs": ["qstat"],
    "sge": ["qstat", "-j"],
    "lsf": ["bjobs"],
}
_IS_UNKNOWN = re.compile(r"invalid job id|unknown job|not found|do not exist|has finished", re.IGNORECASE)
_STATE = {
    "slurm": r"^\s*(?P<state>[A-Z]+)\s*$",
    "pbs": r"^\d\S*\s.*\s(?P<state>[A-Z])\s+\S+\s*$",  # The last field is the queue.
    "sge": r"^(?P<state>error reason|job_state.*:\s*E)",
    "lsf": r"^\d+\s+\S+\s+(?P<state>[A-Z]+)\b",  # The fields before it are the id and the user.
}
"""Where a queue's answer has the job's state. A partition or a job may well be named like a state."""

_ENDED_STATES = {
    "slurm": "CD|CA|F|TO|NF|OOM|BF|DL|PR",
    "pbs": "C|F",  # Torque goes on listing an ended job, in the state C.
    "sge": ".*",  # A job that could not start stays in a state of error, and any other is not matched.
    "lsf": "EXIT|DONE",
}

_FILTERS = ("SQUEUE_", "SCANCEL_")
"""Variables with which a user narrows what these commands see. They would hide our jobs."""

_SBATCH_VARIABLES = {
    **dict.fromkeys(("-t", "--time"), "TIMELIMIT"),
    **dict.fromkeys(("-e", "--error"), "ERROR"),
    "-o": "OUTPUT",
    "-p": "PARTITION",
    "-A": "ACCOUNT",
    "-J": "JOB_NAME",
    "-q": "QOS",
    "-M": "CLUSTERS",
    "-C": "CONSTRAINT",
    "-G": "GPUS",
    "--cluster": "CLUSTERS",
    "--no-requeue": "REQUEUE",
    "--mem": "MEM_PER_NODE MEM_PER_CPU MEM_PER_GPU",
    "--mem-per-cpu": "MEM_PER_NODE MEM_PER_CPU MEM_PER_GPU",
}
"""After SBATCH_, the variables that override a directive.

Any other directive's has the name of its option.
"""

_ALSO_AFTER_SLURM = ("CLUSTERS", "HINT")
"""sbatch reads these variables after SLURM_ as well as after SBATCH_."""

_COMMAND_SECONDS = 60


class Refusal(Exception):
    """The queue did not take a job. The message has its own words."""


class Ticket(NamedTuple):
    """What the queue knows one of our jobs by."""

    id: str
    cluster: str | None = None
    """SLURM's name for another cluster, on which the number is valid."""

    @property
    def arguments(self) -> list[str]:
        return [self.id, f"--clusters={self.cluster}"] if self.cluster else [self.id]


class QueueCommands:
    def __init__(self, kind: str, sample_job: Any, directives: list[str]) -> None:
        """`sample_job` is one of dask-jobqueue's, which knows the site's commands."""
        self._kind, self._job = kind, sample_job
        self._submit = shlex.split(sample_job.submit_command)
        self._cancel = shlex.split(sample_job.cancel_command)
        program = shutil.which(self._submit[0])
        if not program:
            raise RunError(f"cluster.kind is {kind!r}, but this machine has no `{self._submit[0]}` command")
        # A site's wrapper of the submit command may number its jobs in a way of its own.
        name, *arguments = _STATUS_COMMANDS[kind]
        status_program = shutil.which(name, path=Path(program).parent)
        self._status = [status_program, *arguments] if status_program else None
        clusters = re.findall(r"(?:^|\s)(?:--clusters?[=\s]+|-M\s*)([^\s,]+)(?:\s|$)", " ".join(directives))
        self._cluster = clusters[-1] if clusters and kind == "slurm" else None

    def submit(self, script: str) -> Ticket:
        """Raises Refusal if the queue does not take the job."""
        with tempfile.NamedTemporaryFile("w", suffix=".sh") as file:
            file.write(script)
            file.flush()
            reads_input = getattr(self._job, "use_stdin", False)  # bsub finds directives only in its input.
            command = self._submit if reads_input else [*self._submit, file.name]
            done = _run(command, script if reads_input else "", _overriding_variables(script))
        ticket = self._ticket_in(done.stdout) if done.returncode == 0 else None
        if ticket is None:
            raise Refusal(" ".join((done.stderr + done.stdout).split()) or f"exit status {done.returncode}")
        return ticket

    def _ticket_in(self, answer: str) -> Ticket | None:
        """A site's notice may hold other numbers, so an unmarked one counts only if it is alone."""
        for pattern in (_SUBMITTED[self._kind], _ID_ALONE):
            match = re.search(pattern, answer.strip(), re.MULTILINE)
            if match:
                return Ticket(match["id"], match.groupdict().get("cluster") or self._cluster)
        numbers = set(re.findall(r"\d+", answer))
        return Ticket(numbers.pop(), self._cluster) if len(numbers) == 1 else None

    def final_state(self, ticket: Ticket) -> str | None:
        """What the queue says of a job that is over or can never start. None while it waits or runs."""
        if not self._status:
            return None
        done = _run([*self._status, *ticket.arguments])
        said = re.sub(r"^CLUSTER: .*\n?", "", done.stdout, flags=re.MULTILINE) + done.stderr
        found = re.search(_STATE[self._kind], said, re.MULTILINE)
        if found:
            has_ended = bool(re.fullmatch(_ENDED_STATES[self._kind], found["state"]))
        elif done.returncode == 0 and "job_number:" in said:  # SGE describes a job, but gives no state.
            has_ended = False
        else:
            has_ended = bool(_IS_UNKNOWN.search(said)) or (done.returncode == 0 and not said.strip())
        if not has_ended:
            return None
        reasons = re.findall(r"^error reason.*", said, re.MULTILINE)
        return " ".join((reasons or said.strip().splitlines() or [""])[-1].split())

    def cancel(self, ticket: Ticket) -> None:
        """A job that has ended meanwhile makes the command fail, which does no harm."""
        _run([*self._cancel, *ticket.arguments])


def _overriding_variables(script: str) -> set[str]:
    """sbatch lets the environment override a script. A site's variables for anything else are kept."""
    directives = " ".join(re.findall(r"^#SBATCH\s(.*)", script, re.MULTILINE))
    names = ["WAIT", "ARRAY_INX"]  # With these, sbatch would wait for the job's end, or submit many jobs.
    for option in re.findall(r"(?:^|\s)(--[\w-]+|-\w)", directives):
        names += _SBATCH_VARIABLES.get(option, option.lstrip("-").upper().replace("-", "_")).split()
    synonyms = {f"SLURM_{name}" for name in names if name in _ALSO_AFTER_SLURM}
    return {f"SBATCH_{name}" for name in names} | synonyms


def _run(
    command: list[str], text: str = "", hidden: Collection[str] = ()
) -> subprocess.CompletedProcess[str]:
    """Ctrl-C does not reach the command, since that could lose the number of a job just submitted."""
    try:
        return subprocess.run(
            command,
            env={
                name: value
                for name, value in os.environ.items()
                if not name.startswith(_FILTERS) and name not in hidden
            },
            input=text,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_COMMAND_SECONDS,
            start_new_session=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        return subprocess.CompletedProcess(
            command, 1, "", f"`{command[0]}` gave no answer: {type(error).__name__}"
        )
