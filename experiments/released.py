"""Check that a run folder from each release can be opened and resumed, and then has a fresh run's tables."""

import tempfile
from pathlib import Path

import pandas as pd
import tomli_w

import localopt
from experiments.common import (
    LAST_RELEASE,
    SCORE_SETS,
    release,
    run_command,
    score_dataset,
    treebank,
)

RELEASES = ("71c1bb2", "f40b528", "b584a07", "d17a842", LAST_RELEASE)
"""The git commits of localopt's releases, from the oldest to the newest."""
CHANGED = ["optima_ceiling"]
"""The columns of earlier releases' sentence tables that are left out of the comparison with a fresh run."""


def write_config(path: Path, names: list[str]) -> Path:
    """Write a config that counts and searches the named sets of real scores, and return its path."""
    datasets = {
        name: {
            "kind": "scores",
            "path": str(score_dataset(name)["path"]),
            "gold": str(treebank(SCORE_SETS[name], "test")),
        }
        for name in names
    }
    sweep = {"grid": {"count.single_root": [False, True]}}
    path.write_text(tomli_w.dumps({"datasets": datasets, "search": {"restarts": 10}, "sweep": sweep}))
    return path


def resume(config: Path, commit: str, fresh: localopt.Run) -> None:
    """Run a config with the release at `commit`, resume it with this checkout, and compare with `fresh`."""
    out = config.with_name(commit)
    with release(commit) as package:
        run_command(package, "run", config, "--out", out)
    stored, resumed = localopt.load_run(out), localopt.run(config, out, report=False)
    for name in ("sentences", "branches", "summary", "restarts"):
        pd.testing.assert_frame_equal(resumed.table(name), fresh.table(name), check_exact=True)
    is_exact = stored.sentences.status == "exact"
    then, now = (
        run.sentences[is_exact].filter(stored.sentences.columns.drop(CHANGED, errors="ignore"))
        for run in (stored, fresh)
    )
    differing = [name for name in then if not then[name].equals(now[name])]
    new = resumed.tasks[~resumed.tasks.task.isin(stored.tasks.task)]
    print(
        f"{commit}: resumed, it has a fresh run's tables. Of its {is_exact.sum():,} exact sentences, these "
        f"columns differ: {differing}. {new.n_branches.sum():,} branches were counted again, for "
        f"{(~is_exact).sum()} estimates",
        flush=True,
    )


def main(folder: Path) -> None:
    """Check that each release's run can be resumed, with `folder` as the place for the runs.

    The last release runs on every set of real scores. The earlier ones are slow, so they run on only one.
    """
    for commits, names in ((RELEASES[:-1], ["rbg_tr"]), (RELEASES[-1:], list(SCORE_SETS))):
        config = write_config(folder / "config.toml", names)
        fresh = localopt.run(config, folder / f"fresh-{len(names)}", report=False)
        for commit in commits:
            resume(config, commit, fresh)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
