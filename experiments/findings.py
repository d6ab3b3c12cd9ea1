"""The runs behind docs/findings.md, into results/. Also refreshes the figures in docs/."""

import shutil

import localopt
from experiments.common import SCORE_SETS, score_dataset, treebank

_SHOWN = [
    "trial",
    "estimated",
    "median_fraction_of_bound",
    "growth_per_word",
    "climb_success_rate",
    "gold_is_optimum",
]


def main() -> None:
    search = {"restarts": 300}
    sets = {name: score_dataset(name) | {"gold": treebank(lang, "test")} for name, lang in SCORE_SETS.items()}
    parsers = localopt.run({"name": "parsers", "datasets": sets, "search": search})
    files = {"kind": "treebank", "train": treebank("en", "dev"), "path": treebank("en", "test")}
    sweep = {"grid": {"datasets.ewt.train_sentences": [20, 200, 2001]}}
    learning = localopt.run(
        {"name": "learning", "datasets": {"ewt": files}, "search": search, "sweep": sweep}
    )
    for run in (parsers, learning):
        print((run.folder / "exports/summary.md").read_text(encoding="utf-8"))
        print(run.summary[_SHOWN].to_string(index=False))
    shutil.copy(parsers.folder / "exports/optima_by_length.png", "docs/optima_by_length.png")
    shutil.copy(parsers.folder / "exports/search.png", "docs/search.png")


if __name__ == "__main__":
    main()
