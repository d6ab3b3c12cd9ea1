"""Noticing that a user's function for scoring trees (`tree_scorer`) has changed since an earlier run.

Results are stored under a version number of the function. When a change is noticed, the number is raised, so
that the results are computed afresh.
"""

import contextlib
import functools
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from localopt.datasets.checked import Chunk
from localopt.executors.executor import Executor
from localopt.executors.tasks import Call
from localopt.files.inputs import digest_of_file
from localopt.measures.probe import has_changed
from localopt.measures.registry import PROBE
from localopt.runner.checking import CheckedTrial
from localopt.runner.run_log import RunLog
from localopt.runner.tasks import cached_model, shared_model
from localopt.runner.trials import Trial
from localopt.store.manifest import DamagedManifest, read_manifest
from localopt.store.models import read_model
from localopt.store.results import ABSENT, ResultStore

_PROBES_PER_TASK = 100


def with_last_function_versions(trials: Sequence[Trial], folders: Sequence[Path]) -> list[Trial]:
    """Return the trials, each with the latest version number of its user-written scoring function.

    The number goes up whenever a run finds that the function has changed. The latest is the highest number
    recorded in `folders`, which are the folders of earlier runs.
    """
    versions: dict[str | None, int] = defaultdict(int)
    for folder in folders:
        with contextlib.suppress(DamagedManifest):
            for record in read_manifest(folder).trials:
                name = record.settings.get("tree_scorer")
                versions[name] = max(versions[name], record.function_version)
    return [replace(trial, function_version=versions[trial.settings.get("tree_scorer")]) for trial in trials]


def with_current_function_versions(
    trials: Sequence[CheckedTrial], stores: Sequence[ResultStore], executor: Executor, log: RunLog
) -> list[CheckedTrial]:
    """Return the trials, after raising the version number of any user's scoring function that has changed.

    Results are stored by version, so a new number makes the run compute them afresh. Changes are detected by
    comparing the function's scores with the earlier results in `stores`.
    """
    # The number keeps rising until no store holds results under it that disagree with the function.
    current = {trial.name: trial for trial in trials}
    for name in dict.fromkeys(trial.settings["tree_scorer"] for trial in trials if trial.dataset.function):
        users = [trial for trial in trials if trial.settings.get("tree_scorer") == name]
        while any(_has_changed(users, store, executor) for store in stores):
            log.say_once(
                f"{name} reads a file that has changed, or gives other scores than it did before, so its "
                "rows are computed afresh"
            )
            users = [replace(trial, function_version=trial.function_version + 1) for trial in users]
        current |= {trial.name: trial for trial in users}
    return list(current.values())


def files_read_by_functions(trials: Sequence[CheckedTrial], store: ResultStore) -> list[str]:
    """List the files that the user's scoring functions opened for these trials, as recorded in `store`."""
    paths: set[str] = set()
    for trial in (trial for trial in trials if trial.dataset.function):
        rows = store.stored(trial.record, PROBE)
        stored = store.rows[PROBE.name].fetch(rows[rows != ABSENT], ["files_read"])
        paths.update(*map(json.loads, stored["files_read"].unique().to_pylist()))
    return sorted(paths)


def _has_changed(trials: Sequence[CheckedTrial], store: ResultStore, executor: Executor) -> bool:
    """Return whether the user's scoring function has changed since the results in `store` were computed.

    The store holds digests of the files that the function read, and its scores for a few trees per sentence.
    Any difference in these counts as a change. So does a check that fails or cannot be made.
    """
    for trial in {trial.keys[PROBE.name]: trial for trial in trials}.values():
        record, rows = trial.record, store.stored(trial.record, PROBE)
        if (rows == ABSENT).all():
            continue
        if record.model and not (store.folder and read_model(store.folder, record.model)):
            return True  # Without the model's arc scores, the function cannot be checked.
        tasks, probed = [], np.flatnonzero(rows != ABSENT)
        files: set[tuple[str, str | None]] = set()
        for start in range(0, len(probed), _PROBES_PER_TASK):
            chunk = trial.chunk(probed[start : start + _PROBES_PER_TASK])
            stored = store.rows[PROBE.name].fetch(rows[chunk.positions], PROBE.stored).to_pylist()
            files.update(file for row in stored for file in json.loads(row.pop("files_read")).items())
            work = functools.partial(_any_has_changed, chunk, stored)
            model = shared_model(store.folder, record.model)
            tasks.append(Call(work, f"the check of the function of {record.name}", record.dataset, model))
        # This is a task, since only the workers may be able to see the files.
        tasks.append(
            Call(
                functools.partial(_any_file_has_changed, files), f"the files of {record.name}", record.dataset
            )
        )
        if any(result.error or result.value for result in executor.run_all(tasks)):
            return True
    return False


def _any_file_has_changed(files: set[tuple[str, str | None]]) -> bool:
    return any(digest_of_file(path) != digest for path, digest in files)


def _any_has_changed(chunk: Chunk, stored: list[dict[str, Any]], packed_model: bytes | None = None) -> bool:
    """Return whether the user's scoring function now scores any stored tree differently, or fails on one.

    For each sentence in `chunk`, `stored` has a few trees and the scores that they got earlier.
    """
    model = cached_model(packed_model)
    return any(
        has_changed(chunk[index : index + 1].sentences(model)[0], row) for index, row in enumerate(stored)
    )
