"""How Dask is set up on the clusters that localopt starts itself."""

import importlib.util

LOOPBACK = "127.0.0.1"

# Dask's watch on itself, many times a second in every process, would take the time from counting.
QUIET_SETTINGS = {
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.worker.memory.monitor-interval": "1s",
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
}

DASK_SETTINGS = {
    # The dispatcher retries, since it can divide a task and Dask cannot.
    "distributed.scheduler.allowed-failures": 0,
    # A task that waited on a worker behind a long one would leave another worker idle.
    "distributed.scheduler.worker-saturation": 1.0,
    # A count's memory cannot be spilled, so a worker that paused for it would never go on.
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.target": False,
    # A result is fetched once and then dropped, so there are no copies to manage.
    "distributed.scheduler.active-memory-manager.start": False,
    # Dask would keep its last thousand messages for debugging, and with them our tasks' scores.
    "distributed.admin.low-level-log-length": 0,
    **QUIET_SETTINGS,
}

ALLOCATOR_ENVIRONMENT = {
    # Dask has the C library give every freed array back to the system at once. A count would then spend
    # about a seventh of its time on getting that memory again. These are the sizes that glibc reaches when
    # it is left alone.
    "MALLOC_MMAP_THRESHOLD_": 32 * 2**20,
    "MALLOC_TRIM_THRESHOLD_": 64 * 2**20,
    # Arrow reuses the memory that NumPy frees.
    "ARROW_DEFAULT_MEMORY_POOL": "system",
}
ALLOCATOR_SETTINGS = {
    f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in ALLOCATOR_ENVIRONMENT.items()
}

CLIENT_SETTINGS = {
    **DASK_SETTINGS,
    **ALLOCATOR_SETTINGS,
    # 15 s after a worker's death, Dask would give it up for good if it happened to be restarting just then.
    "distributed.deploy.lost-worker-timeout": "365d",
}


def has_dashboard() -> bool:
    return importlib.util.find_spec("bokeh") is not None
