"""The settings of Dask for the clusters that localopt starts itself."""

import importlib.util

LOOPBACK = "127.0.0.1"

QUIET_SETTINGS = {
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.worker.memory.monitor-interval": "1s",
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
}
"""The settings that make Dask monitor itself less often.

By default it does so many times a second in every process, which takes time away from the tasks.
"""

DASK_SETTINGS = {
    # localopt retries tasks itself, since it can divide a task and Dask cannot.
    "distributed.scheduler.allowed-failures": 0,
    # A task that waited on a worker behind a long one would leave another worker idle.
    "distributed.scheduler.worker-saturation": 1.0,
    # A count's memory cannot be spilled, so a worker that paused for it would never resume.
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.target": False,
    # A result is fetched once and then dropped, so there are no copies to manage.
    "distributed.scheduler.active-memory-manager.start": False,
    # Dask would keep its last thousand messages for debugging, and with them our tasks' scores.
    "distributed.admin.low-level-log-length": 0,
    **QUIET_SETTINGS,
}
"""The settings of Dask for the scheduler and the workers, both on this machine and in a batch queue."""

ALLOCATOR_ENVIRONMENT = {
    # Dask has the C library give every freed array back to the system at once. A count would then spend
    # about a seventh of its time on getting that memory again. These are the sizes that glibc reaches when
    # it is left alone.
    "MALLOC_MMAP_THRESHOLD_": 32 * 2**20,
    "MALLOC_TRIM_THRESHOLD_": 64 * 2**20,
    # Arrow reuses the memory that NumPy frees.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}
"""The environment variables that make a worker reuse the memory that it has freed."""
ALLOCATOR_SETTINGS = {
    f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in ALLOCATOR_ENVIRONMENT.items()
}
"""The settings through which Dask passes the memory allocator's environment variables to local workers."""

CLIENT_SETTINGS = {
    **DASK_SETTINGS,
    **ALLOCATOR_SETTINGS,
    # By default, Dask drops a worker for good if it is absent 15 s after it died, even if it is restarting.
    "distributed.deploy.lost-worker-timeout": "365d",
}
"""All the settings of Dask that the client's process applies while it has a cluster of its own."""


def has_dashboard() -> bool:
    """Return whether Dask can serve its dashboard, which needs Bokeh to be installed."""
    return importlib.util.find_spec("bokeh") is not None
