"""Runs a batch queue's commands, to submit a job, to ask whether it has ended, and to cancel it."""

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
"""For each kind of queue, a pattern that finds the job's id in the output of the submit command."""
_ID_ALONE = r"^(?P<id>\d+)(?:;(?P<cluster>\S+))?$"
"""Matches a job id on a line of its own, as `sbatch --parsable` and `qsub -terse` print it."""
_STATUS_COMMANDS = {
    "slurm": ["squeue", "-h", "-o", "%t", "-t", "all", "-j"],
    "pbs": ["qstat"],
    "sge": ["qstat", "-j"],
    "lsf": ["bjobs"],
}
_IS_UNKNOWN = re.compile(r"invalid job id|unknown job|not found|do not exist|has finished", re.IGNORECASE)
"""Matches what a queue's status command prints for a job that has left the queue."""
_STATE = {
    "slurm": r"^\s*(?P<state>[A-Z]+)\s*$",
    "pbs": r"^\d\S*\s.*\s(?P<state>[A-Z])\s+\S+\s*$",  # The last field is the queue.
    "sge": r"^(?P<state>error reason|job_state.*:\s*E)",
    "lsf": r"^\d+\s+\S+\s+(?P<state>[A-Z]+)\b",  # The fields before it are the id and the user.
}
"""For each kind of batch queue, a pattern that finds the job's state in the output of the status command.

The patterns rely on the state's position in the line, since a partition or a job may have a name that looks
like a state.
"""

_ENDED_STATES = {
    "slurm": "CD|CA|F|TO|NF|OOM|BF|DL|PR",
    "pbs": "C|F",  # Torque goes on listing an ended job, in the state C.
    "sge": ".*",  # For SGE, `_STATE` matches only the error state of a job that could not start.
    "lsf": "EXIT|DONE",
}
"""For each kind of queue, a pattern for the states of a job that has ended or can never start."""

_FILTERS = ("SQUEUE_", "SCANCEL_")
"""The prefixes of the environment variables with which users filter what `squeue` and `scancel` see.

Such variables are not passed to the queue's commands, since they could hide the run's jobs.
"""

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
"""For some options of `sbatch`, the environment variables that override them, without the prefix SBATCH_.

The variable for any other option is named after the option itself.
"""

_ALSO_AFTER_SLURM = ("CLUSTERS", "HINT")
"""The environment variables that `sbatch` reads with the prefix SLURM_ as well as with SBATCH_."""

_COMMAND_SECONDS = 60
"""How many seconds to wait for one of the queue's commands before treating it as failed."""


class Refusal(Exception):
    """The error for a job that the batch queue did not accept. Its message is the submit command's output."""


class Ticket(NamedTuple):
    """The id under which the batch queue knows a submitted job."""

    id: str
    cluster: str | None = None
    """The name of the SLURM cluster on which the job's id is valid, or None for the default cluster."""

    @property
    def arguments(self) -> list[str]:
        """The command-line arguments that identify the job to the queue's status and cancel commands."""
        return [self.id, f"--clusters={self.cluster}"] if self.cluster else [self.id]


class QueueCommands:
    """The commands that submit, look up and cancel jobs in one kind of batch queue."""

    def __init__(self, kind: str, sample_job: Any, directives: list[str]) -> None:
        """Find the queue's commands, and raise RunError if this machine lacks the one that submits jobs.

        `sample_job` is a dask-jobqueue job, from which the site's submit and cancel commands are taken.
        """
        self._kind, self._job = kind, sample_job
        self._submit = shlex.split(sample_job.submit_command)
        self._cancel = shlex.split(sample_job.cancel_command)
        program = shutil.which(self._submit[0])
        if not program:
            raise RunError(f"cluster.kind is {kind!r}, but this machine has no `{self._submit[0]}` command")
        # The status command must come from the submit command's folder, since a site's wrapper of the
        # submit command may number its jobs in a way of its own.
        name, *arguments = _STATUS_COMMANDS[kind]
        status_program = shutil.which(name, path=Path(program).parent)
        self._status = [status_program, *arguments] if status_program else None
        clusters = re.findall(r"(?:^|\s)(?:--clusters?[=\s]+|-M\s*)([^\s,]+)(?:\s|$)", " ".join(directives))
        self._cluster = clusters[-1] if clusters and kind == "slurm" else None

    def submit(self, script: str) -> Ticket:
        """Submit a job script, and return the job's id. Raise Refusal if the queue does not accept it."""
        with tempfile.NamedTemporaryFile("w", suffix=".sh") as file:
            file.write(script)
            file.flush()
            reads_input = getattr(self._job, "use_stdin", False)  # bsub reads directives only from stdin.
            command = self._submit if reads_input else [*self._submit, file.name]
            done = _run(command, script if reads_input else "", _overriding_variables(script))
        ticket = self._ticket_in(done.stdout) if done.returncode == 0 else None
        if ticket is None:
            raise Refusal(" ".join((done.stderr + done.stdout).split()) or f"exit status {done.returncode}")
        return ticket

    def _ticket_in(self, answer: str) -> Ticket | None:
        """Return the job id in the output of the submit command, or None if none can be found.

        A site may print notices that hold other numbers. So if the output has none of the usual forms, a
        number is taken for the id only if it is the only number there.
        """
        for pattern in (_SUBMITTED[self._kind], _ID_ALONE):
            match = re.search(pattern, answer.strip(), re.MULTILINE)
            if match:
                return Ticket(match["id"], match.groupdict().get("cluster") or self._cluster)
        numbers = set(re.findall(r"\d+", answer))
        return Ticket(numbers.pop(), self._cluster) if len(numbers) == 1 else None

    def final_state(self, ticket: Ticket) -> str | None:
        """Ask the batch queue whether a job is over, and if so return the queue's text about it, or "".

        A job that can never start counts as over. Return None if the job is waiting or running, or if the
        queue cannot be asked.
        """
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
        """Cancel a job in the queue, ignoring failure: the command fails if the job has already ended."""
        _run([*self._cancel, *ticket.arguments])


def _overriding_variables(script: str) -> set[str]:
    """Return the names of the environment variables to hide from `sbatch` when it submits `script`.

    These are the variables that would override the script's own directives, such as SBATCH_PARTITION for
    `-p`. SBATCH_WAIT and SBATCH_ARRAY_INX are always included, since they change how a job is submitted.
    """
    directives = " ".join(re.findall(r"^#SBATCH\s(.*)", script, re.MULTILINE))
    names = ["WAIT", "ARRAY_INX"]  # With these, sbatch would wait for the job's end, or submit many jobs.
    for option in re.findall(r"(?:^|\s)(--[\w-]+|-\w)", directives):
        names += _SBATCH_VARIABLES.get(option, option.lstrip("-").upper().replace("-", "_")).split()
    synonyms = {f"SLURM_{name}" for name in names if name in _ALSO_AFTER_SLURM}
    return {f"SBATCH_{name}" for name in names} | synonyms


def _run(
    command: list[str], text: str = "", hidden: Collection[str] = ()
) -> subprocess.CompletedProcess[str]:
    """Run a batch queue's command with `text` as its input, and without the `hidden` environment variables.

    A command that cannot start, or that takes too long, is returned as having failed. Ctrl-C does not reach
    the command, since that could lose the id of a job that has just been submitted.
    """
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
