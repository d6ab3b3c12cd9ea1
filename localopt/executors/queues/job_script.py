"""From `[cluster.options]` to the arguments of dask-jobqueue, so that a job asks for what the config says."""

import math
import re
import shlex
from pathlib import Path
from typing import Any

import dask.config
from dask.utils import parse_bytes
from distributed import Security

from localopt.executors.dask.tuning import DASK_SETTINGS, LOOPBACK, has_dashboard

_ADDRESS_FLAGS = ("--host", "--interface", "--listen-address")
_LEAST_MEMORY = 100 * 10**6
_SHORTEST_MANAGED_WALLTIME = 60


class JobOptions:
    def __init__(self, kind: str, given: dict[str, Any], logs: Path) -> None:
        """Raises ValueError for options that cannot work. A job leaves its output in `logs`."""
        self._given, self._profile = given, given.get("config_name", kind)
        if dask.config.get(f"jobqueue.{self._profile}", None) is None:
            raise ValueError(f"config_name: Dask's configuration has no profile jobqueue.{self._profile}")
        if forbidden := sorted(given.keys() & {"n_workers", "asynchronous"}):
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
        self.arguments: dict[str, Any] = given | {
            "processes": self.processes,
            "worker_extra_args": self._list("worker_extra_args"),
        }
        self._set_addresses()
        self._set_security()
        self._set_walltime(kind)
        if kind == "sge":
            self._request_from_sge(cores, parse_bytes(memory))
        self.arguments["job_script_prologue"] = [
            *_prologue(logs),
            *self._list("job_script_prologue", "env_extra"),
        ]

    def _setting(self, name: str) -> Any:
        return self._given.get(name, dask.config.get(f"jobqueue.{self._profile}.{name}", None))

    def _list(self, name: str, former_name: str = "extra") -> list[str]:
        value = self._setting(name) or self._setting(former_name) or []
        if not isinstance(value, list):
            raise ValueError(f"{name} should be a list, such as [{value!r}]")
        return list(map(str, value))

    def _has_flag(self, *flags: str) -> bool:
        return any(argument.startswith(flags) for argument in self.arguments["worker_extra_args"])

    def _set_addresses(self) -> None:
        scheduler = {"dashboard_address": f"{LOOPBACK}:0", "dashboard": has_dashboard()}
        scheduler |= self._setting("scheduler_options") or {}
        has_interface = self._setting("interface") or "interface" in scheduler
        self.on_loopback = not has_interface and scheduler.get("host", LOOPBACK) in (LOOPBACK, "localhost")
        listening = ["--dashboard-address", f"{LOOPBACK}:0"]
        if self.on_loopback:
            scheduler["host"] = LOOPBACK
            if not self._has_flag(*_ADDRESS_FLAGS):
                listening += ["--host", LOOPBACK]  # Under TLS, a worker would listen on every interface.
        self.arguments["worker_extra_args"][:0] = listening
        self.arguments["scheduler_options"] = scheduler

    def _set_security(self) -> None:
        asked, security = self.arguments.pop("security", False), Security()
        if not isinstance(asked, bool):
            raise ValueError(
                "security should be true or false. Certificates of your own go in Dask's configuration"
            )
        if security.require_encryption or asked:
            # With true, dask-jobqueue makes certificates, which the jobs read from a folder that they share.
            shared = self._setting("shared_temp_directory") or str(Path.cwd())
            secure = {
                "security": security if security.require_encryption else True,
                "shared_temp_directory": shared,
            }
            self.arguments = secure | {"protocol": "tls://"} | self.arguments

    def _set_walltime(self, kind: str) -> None:
        """Workers retire shortly before it, so that no result is cut off on its way."""
        walltime = str(self._setting("walltime"))
        form = r"(?:(\d+)-)?(\d+):(\d\d)(?::(\d\d))?" if kind == "lsf" else r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)"
        if not (match := re.fullmatch(form, walltime)):
            return
        days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
        seconds += 60 * (minutes + 60 * (hours + 24 * days))
        if kind == "lsf":  # It has no seconds.
            self.arguments["walltime"] = "{:02}:{:02}".format(*divmod(math.ceil(seconds / 60), 60))
        if seconds >= _SHORTEST_MANAGED_WALLTIME and not self._has_flag("--lifetime"):
            self.arguments["worker_extra_args"] += ["--lifetime", f"{seconds - min(seconds // 4, 120)}s"]

    def _request_from_sge(self, cores: int, memory: int) -> None:
        """dask-jobqueue asks SGE for nothing by itself. A site's own names for these take their place."""
        resources, directives = (
            self._setting("resource_spec") or "",
            self._list("job_extra_directives", "job_extra"),
        )
        stated = " ".join([resources, *directives])
        if cores > 1 and not re.search(r"-pe\s|num_proc", stated):
            directives.append(f"-pe smp {cores}")
        if not re.search(r"mem|h_rss|h_data|virtual_free", stated):
            resources = f"{resources},mem_free={math.ceil(memory / cores / 2**20)}M".lstrip(",")  # Per slot.
        if "-S " not in stated:
            directives.append("-S /bin/bash")  # SGE may otherwise ignore the first line, and use csh.
        self.arguments |= {"resource_spec": resources or None, "job_extra_directives": directives}


def _prologue(logs: Path) -> list[str]:
    """Carries our Dask settings to a job, and a copy of its errors back to the client."""
    names = {
        "DASK_" + key.upper().replace(".", "__").replace("-", "_"): value
        for key, value in DASK_SETTINGS.items()
    }
    folder = shlex.quote(str(logs.absolute()))
    return [
        *(f"export {name}={value}" for name, value in names.items() if "SCHEDULER" not in name),
        f"if [ -w {folder} ]; then",
        f'    localopt_log={folder}/"$(uname -n)-$$"',
        '    exec 9>&2 2>"$localopt_log.log"',
        """    trap 'echo $? >"$localopt_log.exit"; cat "$localopt_log.log" >&9' EXIT""",
        "fi",
    ]
