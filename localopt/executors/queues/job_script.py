"""Turns the config's `[cluster.options]`, such as cores and memory, into arguments for dask-jobqueue."""

import math
import re
import shlex
from pathlib import Path
from typing import Any

import dask.config
from dask.utils import parse_bytes, parse_timedelta
from distributed import Security

from localopt.executors.dask.tuning import ALLOCATOR_ENVIRONMENT, DASK_SETTINGS, LOOPBACK, has_dashboard
from localopt.executors.queues.walltime import for_lsf, walltime_in, walltime_seconds

JOB_NAME = "JOB-NAME"
"""A placeholder in the job script, which is replaced by each job's own name before it is submitted."""

_ADDRESS_FLAGS = ("--host", "--interface", "--listen-address")
_LEAST_MEMORY = 100 * 10**6
"""The least memory for each worker, in bytes, that is accepted. A smaller figure probably lacks its unit."""
_SHORTEST_MANAGED_WALLTIME = 60
"""If a batch job's time limit is at least this many seconds, its workers retire shortly before the limit."""
_LONGEST_MARGIN = 120
"""The largest margin, in seconds, that is left between a worker's retirement and its job's time limit."""
_NO_WALLTIME = "WALLTIME-STATED-ELSEWHERE"
"""A dummy time limit that is passed to dask-jobqueue when the user's own directives state the real one.

dask-jobqueue always writes a walltime line for the job script. It is told to skip the line with this text.
"""
_SGE_MEMORY = re.compile(r"(?:^|[\s,])\w*(?:mem|h_rss|h_data|virtual_free)\w*=\d")
"""Matches a request for memory among SGE's resources, under any of the names that sites commonly use."""


class JobOptions:
    """The arguments for a dask-jobqueue cluster, and the facts about its jobs that follow from them.

    Attributes:
        arguments: The keyword arguments for dask-jobqueue's cluster class.
        processes: The number of workers in one job.
        on_loopback: Whether the scheduler listens only on the loopback interface.
        walltime: A job's time limit in seconds, or None if it has none.
        lifetime: The seconds after which a worker retires or is ended, or None if there is no such limit.
    """

    def __init__(self, kind: str, given: dict[str, Any], logs: Path) -> None:
        """Work out dask-jobqueue's arguments for a `kind` of queue, such as "slurm".

        `given` holds the config's `[cluster.options]`, and options that cannot work raise ValueError. `logs`
        is the folder in which each job leaves its errors.
        """
        self._given, self._profile = given, given.get("config_name", kind)
        _complete_profile(self._profile, kind)
        forbidden = sorted(given.keys() & {"n_workers", "asynchronous"})
        if forbidden:
            raise ValueError(f"`{forbidden[0]}` cannot be set here. The number of workers is cluster.workers")
        cores, memory = self._setting("cores"), self._setting("memory")
        if not isinstance(cores, int) or cores < 1 or not memory:
            raise ValueError('each job needs `cores` and `memory`, such as cores = 4 and memory = "8GB"')
        self.processes: int = self._setting("processes") or cores
        self.queue_logs: str | None = self._setting("log_directory")
        if parse_bytes(memory) / self.processes < _LEAST_MEMORY:
            raise ValueError(
                f"memory = {memory!r} is {parse_bytes(memory):,} bytes for the whole job. "
                'Give it with a unit, such as memory = "8GB", and allow about 1GB for each worker'
            )
        self.directives = self._list("job_extra_directives", "job_extra")
        self.arguments: dict[str, Any] = given | {
            "processes": self.processes,
            "worker_extra_args": self._list("worker_extra_args", "extra"),
            "job_script_prologue": [*_prologue(logs), *self._list("job_script_prologue", "env_extra")],
        }
        self._set_addresses()
        self._set_security()
        self._set_walltime(kind)
        self._set_lifetime()
        if kind == "sge":
            self._request_from_sge(cores, parse_bytes(memory))

    def _setting(self, name: str) -> Any:
        """Return an option from the config, or else from Dask's configuration of the queue, or else None."""
        return self._given.get(name, dask.config.get(f"jobqueue.{self._profile}.{name}", None))

    def _list(self, name: str, former_name: str) -> list[str]:
        """Return the list-valued option `name`, which may be set under its older name, `former_name`."""
        value = self._setting(name) or self._setting(former_name) or []
        if not isinstance(value, list):
            raise ValueError(f"{name} should be a list, such as [{value!r}]")
        return list(map(str, value))

    def _flag(self, flag: str) -> str | None:
        """Return the value of a flag among the workers' command-line arguments, or None if it is absent.

        The flag may be written as `--flag value` or as `--flag=value`.
        """
        found = re.findall(
            rf"(?:^|\s){flag}[=\s]+('[^']*'|\"[^\"]*\"|\S+)", " ".join(self.arguments["worker_extra_args"])
        )
        return found[-1].strip("'\"") if found else None

    def _set_addresses(self) -> None:
        """Choose the addresses on which Dask's scheduler and workers listen. The default is loopback only."""
        scheduler = {"dashboard_address": f"{LOOPBACK}:0", "dashboard": has_dashboard()}
        scheduler |= self._setting("scheduler_options") or {}
        interface = self._setting("interface") or self._flag("--interface")
        if interface and not scheduler.keys() & {"host", "interface"}:
            scheduler["interface"] = interface
        self.on_loopback = (
            not interface
            and "interface" not in scheduler
            and scheduler.get("host", LOOPBACK) in (LOOPBACK, "localhost")
        )
        listening = ["--dashboard-address", f"{LOOPBACK}:0"]
        if any(map(self._flag, _ADDRESS_FLAGS)):
            self.arguments["interface"] = ""  # A worker takes only one of these flags, so none is added.
        elif self.on_loopback:
            listening += ["--host", LOOPBACK]  # Under TLS, a worker would listen on every interface.
        if self.on_loopback:
            scheduler["host"] = LOOPBACK
        self.arguments["worker_extra_args"][:0] = listening
        self.arguments["scheduler_options"] = scheduler

    def _set_security(self) -> None:
        """Turn on TLS if the option `security` or Dask's own configuration asks for it."""
        asked, security = self.arguments.pop("security", False), Security()
        if not isinstance(asked, bool):
            raise ValueError(
                "security should be true or false. Certificates of your own go in Dask's configuration"
            )
        # Dask allows the key inside the certificate's file, but dask-jobqueue would pass a key of None.
        files: Any = security  # Its attributes are made at run time, so mypy does not know them.
        files.tls_worker_key = files.tls_worker_key or files.tls_worker_cert
        if security.require_encryption or asked:
            # With `security = true`, dask-jobqueue makes certificates, which jobs read from a shared folder.
            shared = self._setting("shared_temp_directory") or str(Path.cwd())
            secure = {
                "security": security if security.require_encryption else True,
                "shared_temp_directory": shared,
            }
            self.arguments = secure | {"protocol": "tls://"} | self.arguments

    def _set_walltime(self, kind: str) -> None:
        """Find the job's time limit, and make sure that the job script states it once, in a valid form."""
        stated_elsewhere = walltime_in(kind, [self._setting("resource_spec") or "", *self.directives])
        self.walltime = walltime_seconds(kind, stated_elsewhere or str(self._setting("walltime")))
        if stated_elsewhere:  # dask-jobqueue would add a second directive, with its default of 30 minutes.
            self.arguments["walltime"] = _NO_WALLTIME
            self.arguments["job_directives_skip"] = [
                *self._list("job_directives_skip", "header_skip"),
                _NO_WALLTIME,
            ]
        elif kind == "lsf" and self.walltime:
            self.arguments["walltime"] = for_lsf(self.walltime)

    def _set_lifetime(self) -> None:
        """Make workers retire shortly before the job's time limit, so that no result is lost in transit.

        If the user has given the workers a `--lifetime`, it is kept.
        """
        stated = self._flag("--lifetime")
        stagger = int(parse_timedelta(self._flag("--lifetime-stagger") or 0))
        self.lifetime: float | None = self.walltime
        if stated:
            self.lifetime = min(parse_timedelta(stated), self.walltime or math.inf)
        elif self.walltime and self.walltime >= _SHORTEST_MANAGED_WALLTIME:
            self.lifetime = self.walltime - min(self.walltime // 4, _LONGEST_MARGIN) - stagger
            if self.lifetime <= stagger:
                raise ValueError(f"--lifetime-stagger is {stagger} s, which is too long for the walltime")
            self.arguments["worker_extra_args"] += ["--lifetime", f"{self.lifetime}s"]

    def _request_from_sge(self, cores: int, memory: int) -> None:
        """Add requests for cores, memory and the bash shell to an SGE job, unless the user has made them.

        dask-jobqueue asks SGE for none of these by itself. The user's request may use the site's own name for
        a resource, such as `h_vmem` for memory.
        """
        resources, directives = self._setting("resource_spec") or "", list(self.directives)
        stated = " ".join([resources, *directives])
        if cores > 1 and not re.search(r"-pe\s|num_proc", stated):
            directives.append(f"-pe smp {cores}")
        if not _SGE_MEMORY.search(stated):
            resources = f"{resources},mem_free={math.ceil(memory / cores / 2**20)}M".lstrip(",")  # Per slot.
        if "-S " not in stated:
            directives.append("-S /bin/bash")  # SGE may otherwise ignore the first line, and use csh.
        self.arguments |= {"resource_spec": resources or None, "job_extra_directives": directives}


def _complete_profile(name: str, kind: str) -> None:
    """Fill the gaps in the profile `jobqueue.NAME` of Dask's configuration with the queue's defaults.

    dask-jobqueue expects a profile to have every key.
    """
    profile = dask.config.get(f"jobqueue.{name}", None)
    if not isinstance(profile, dict):
        raise ValueError(f"config_name: Dask's configuration has no profile jobqueue.{name}")
    dask.config.set({f"jobqueue.{name}": dask.config.merge(dask.config.get(f"jobqueue.{kind}"), profile)})


def _prologue(logs: Path) -> list[str]:
    """Return the shell lines that a job script runs before it starts its workers.

    They export localopt's settings for Dask, and write the job's errors and exit status to the folder `logs`,
    where the client can read them.
    """
    names = {
        "DASK_" + key.upper().replace(".", "__").replace("-", "_"): value
        for key, value in DASK_SETTINGS.items()
    }
    folder = shlex.quote(str(logs.absolute()))
    return [
        *(f"export {name}={value}" for name, value in names.items() if "SCHEDULER" not in name),
        *(f"export {name}={value}" for name, value in ALLOCATOR_ENVIRONMENT.items()),
        f"if [ -w {folder} ]; then",
        f"    localopt_log={folder}/{JOB_NAME}",
        '    exec 9>&2 2>"$localopt_log.log"',
        # The log is copied to the queue's own output before the exit file is written, since the client
        # cancels a job as soon as that file exists.
        """    trap 'status=$?; cat "$localopt_log.log" >&9; echo $status >"$localopt_log.exit"' EXIT""",
        "fi",
    ]
