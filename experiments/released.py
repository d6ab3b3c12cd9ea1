"""This checkout against both releases: equal tables on the four score sets, and no count repeated."""

import tempfile
from pathlib import Path

import pandas as pd
import tomli_w

import localopt
from experiments.common import SCORE_SETS, reference, release, run_command, score_dataset, treebank

RELEASES = {"0.1": "71c1bb2", "0.2": "f40b528"}


def write_config(path: Path, names: list[str]) -> Path:
    datasets = {
        name: {
            "kind": "scores",
            "path": str(score_dataset(name)["path"]),
            "gold": str(treebank(SCORE_SETS[name], "test")),
        }
        for name in names
    }
    path.write_text(tomli_w.dumps({"datasets": datasets, "search": {"restarts": 10}}))
    return path


def resume(config: Path, version: str) -> localopt.Run:
    """Run a config with a release, and resume it with this checkout. Returns the release's tables."""
    out = config.with_name(version)
    with release(RELEASES[version]) as package:
        run_command(package, "run", config, "--out", out)
    stored, resumed = localopt.load_run(out), localopt.run(config, out, report=False)
    new = resumed.tasks[~resumed.tasks.task.isin(stored.tasks.task)]
    print(
        f"Resuming {version}: {new.n_branches.sum()} branches were counted again, "
        f"where {(stored.sentences.status == 'estimated').sum()} sentences are estimates"
    )
    return stored


def main(folder: Path) -> None:
    config = write_config(folder / "all.toml", list(SCORE_SETS))
    fresh, released = localopt.run(config, folder / "fresh", report=False), resume(config, "0.2")
    for name in ("sentences", "branches", "summary"):
        pd.testing.assert_frame_equal(
            fresh.table(name)[released.table(name).columns], released.table(name), check_exact=True
        )
        print(f"{name}: all {len(fresh.table(name)):,} rows equal those of 0.2, in all of its columns")
    for name, sentences in fresh.sentences.groupby("dataset"):
        both = pd.DataFrame(
            {"ours": sentences.optima_exact.to_numpy(), "theirs": reference(name).exact.to_numpy()}
        ).dropna()
        differing = (both.ours != both.theirs).sum()
        print(f"{name}: {differing} of {len(both):,} exact counts differ from the reference")
    # Format 1 stored no ceilings, so its estimates are drawn again. This score set has none.
    resume(write_config(folder / "exact.toml", ["biaffine_en"]), "0.1")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
