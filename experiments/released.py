"""This checkout against the first release: the same exact counts, and the time that counting takes."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from experiments.common import SCORE_SETS, data_folder

RELEASE = "71c1bb2"

# A single root took the release minutes, so it is compared on the sentences of up to 30 words.
_COUNT = """
import json, sys, time, numpy, localopt
single_root = sys.argv[2] == "single"
sentences = [m for m in dict(numpy.load(sys.argv[1])).values() if not single_root or len(m) <= 31]
localopt.count_optima(localopt.tight_scores(60), max_states=3)
start = time.process_time()
counts = [localopt.count_optima(scores, single_root=single_root) for scores in sentences]
seconds = time.process_time() - start
rows = [c.exact is not None and [(w, b.exact) for w, b in c.branches.items()] for c in counts]
print(json.dumps([seconds, rows]))
"""


def count_with(package: Path, name: str, mode: str) -> tuple[float, list[object]]:
    command = [sys.executable, "-c", _COUNT, str(data_folder() / f"scores/{name}.npz"), mode]
    done = subprocess.run(
        command, cwd=package, env=os.environ | {"PYTHONPATH": str(package)}, capture_output=True, check=True
    )
    return json.loads(done.stdout)


def main() -> None:
    here = Path(__file__).parents[1]
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(
            ["git", "archive", RELEASE, "localopt"], cwd=here, capture_output=True, check=True
        )
        subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
        for name in SCORE_SETS:
            for mode in ("several", "single"):
                repeats = 3 if (name, mode) == ("rbg_en", "several") else 1
                runs = [
                    [count_with(package, name, mode) for package in (Path(folder), here)]
                    for _ in range(repeats)
                ]
                then, now = (min(run[side][0] for run in runs) for side in (0, 1))
                old, new = (counts for _, counts in runs[0])
                both = [one == other for one, other in zip(old, new, strict=True) if one and other]
                print(
                    f"{name}, {mode}: {both.count(False)} of {len(both):,} exact sentences differ in a "
                    "branch, "
                    f"{sum(map(bool, old)) - len(both)} are no longer exact; {then:.1f} s then, "
                    f"{now:.1f} s now, ratio {now / then:.2f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
