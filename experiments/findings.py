"""Make the runs that docs/findings.md reports, in results/, and refresh the plots in docs/.

The arguments name the functions to run, from the list at the end of this file. By default all of them run.
"""

import shutil
import sys

import numpy as np
import pandas as pd
from scipy import special, stats

import localopt
from experiments.common import SCORE_SETS, matrices, score_dataset, second_order_dataset, treebank

_SHOWN = [
    "trial",
    "estimated",
    "optima_max",
    "median_fraction_of_bound",
    "growth_per_word",
    "climb_success_rate",
    "gold_is_optimum",
    "optima_mean_uas",
]
_LONG = 10
"""The fewest words that a sentence must have to be included in the table of long sentences' counts."""
_SEARCH = {"restarts": 300}


def with_gold(name: str) -> dict[str, object]:
    """Return a config's dataset table for a named set of real scores, with the treebank of its gold trees."""
    return score_dataset(name) | {"gold": treebank(SCORE_SETS[name], "test")}


def show(run: localopt.Run) -> None:
    """Print a run's exported summary table, and then some further columns of its summary."""
    print((run.folder / "exports/summary.md").read_text(encoding="utf-8"))
    print(run.summary.filter(_SHOWN).to_string(index=False))


def softmax_margins(scores: np.ndarray, heads: np.ndarray) -> np.ndarray:
    """Return each word's softmax probability of its head in `heads`, minus that of its best other head."""
    masked = np.where(np.eye(len(scores), dtype=bool), -np.inf, scores.astype(float))
    shares, words = special.softmax(masked[:, 1:], axis=0), np.arange(len(heads))
    own = shares[heads, words]
    shares[heads, words] = 0
    return own - shares.max(axis=0)


def area_under_curve(confidence: pd.Series, is_right: pd.Series) -> float:
    """Return the area under the ROC curve for telling right heads from wrong ones by their confidence.

    This is the chance that a word with the right head has a higher confidence than a word with a wrong head.
    Ties count half.
    """
    right, wrong = confidence[is_right], confidence[~is_right]
    return stats.mannwhitneyu(right, wrong).statistic / len(right) / len(wrong)


def predicting_errors(run: localopt.Run) -> pd.DataFrame:
    """Return a table of how well three kinds of confidence in a head predict the best tree's errors.

    The three are the share of sampled optima that have the head, the share of climbs that end with it, and
    its softmax margin. Each dataset has a row, which also has the error rates of the words on which the
    sampled optima disagree with the best tree ("disputed"), and of the other words.
    """
    rows = {}
    for name, words in run.words.groupby("dataset", observed=True):
        trees = (own.best_head.to_numpy(int) for _, own in words.groupby("position"))
        margins = [softmax_margins(*pair) for pair in zip(matrices(name).values(), trees, strict=True)]
        words = words.assign(margin=np.concatenate(margins), is_right=words.best_head == words.gold_head)
        is_right, is_disputed = words.is_right.astype(bool), words.optimum_share < 1
        rows[name] = {
            signal: area_under_curve(words[signal], is_right)
            for signal in ("optimum_share", "climb_share", "margin")
        } | {
            "disputed": is_disputed.mean(),
            "wrong_if_disputed": 1 - is_right[is_disputed].mean(),
            "wrong_if_not": 1 - is_right[~is_disputed].mean(),
        }
    return pd.DataFrame(rows).T.round(3)


def parsers() -> None:
    """Count, search and sample the optima of every set of real first-order scores, and print the findings."""
    datasets = {name: with_gold(name) for name in SCORE_SETS}
    run = localopt.run(
        {"name": "parsers", "datasets": datasets, "search": _SEARCH, "landscape": {"samples": 200}}
    )
    show(run)
    long = run.sentences[run.sentences.n_words >= _LONG]
    columns = ["optima", "fraction_of_bound"]
    groups = long.groupby(["dataset", "root_is_best_head"], observed=True)
    print(groups[columns].quantile(0.5, interpolation="lower").assign(sentences=groups.size()))
    print(
        pd.read_csv(run.folder / "exports/correlations.csv").round(2),
        predicting_errors(run).to_string(),
        sep="\n",
    )


def the_root() -> None:
    """Print how the counts change when a constant is added to the root's arcs, and under a single root."""
    biases = {"datasets.rbg_en.root_bias": [-1.0, -0.5, 0.0, 0.5, 1.0]}
    datasets = {"rbg_en": with_gold("rbg_en")}
    show(localopt.run({"name": "root-bias", "datasets": datasets, "sweep": {"grid": biases}}))
    datasets |= {"biaffine_en": with_gold("biaffine_en")}
    show(localopt.run({"name": "single-root", "datasets": datasets, "count": {"single_root": True}}))


def more_training_data() -> None:
    """Train the built-in scorer on three amounts of data, print its counts, and refresh docs/study.png."""
    files = {"kind": "treebank", "train": treebank("en", "dev"), "path": treebank("en", "test")}
    sweep = {"grid": {"datasets.ewt.train_sentences": [20, 200, 2001], "seed": [0, 1, 2]}}
    report = {"columns": ["uas", "optima_p50", "optima_p70", "optima_p90"]}
    config = {"datasets": {"ewt": files}, "search": _SEARCH, "sweep": sweep, "report": report}
    run = localopt.run({"name": "learning"} | config)
    show(run)
    shutil.copy(run.folder / "exports/sweep_train_sentences.png", "docs/study.png")


def second_order() -> None:
    """Sweep the weight of RBGParser's second-order scores, and refresh docs/second_order.png.

    Only sentences of up to 12 words are used, since all of their counts are exact.
    """
    dataset = second_order_dataset() | {"title": "RBGParser"}
    sweep = {"grid": {"datasets.rbg2.second_order_weight": [0.0, 0.25, 0.5, 0.75, 1.0]}}
    config = {"search": _SEARCH, "sweep": sweep}
    short = localopt.run({"name": "second-order", "datasets": {"rbg2": dataset | {"max_words": 12}}} | config)
    show(short)
    print(short.summary[["trial", "optima_max", "above_bound", "at_least"]])
    print(localopt.compare(short).filter(regex="trial|fewer|equal|more|ratio|difference").to_string())
    shutil.copy(short.folder / "exports/sweep_second_order_weight.png", "docs/second_order.png")


def is_greed_good() -> None:
    """Print how often climbs find the best tree, and refresh docs/restarts.png.

    The runs count no optima. They cover first-order and second-order scores, with and without a single root.
    """
    second = second_order_dataset() | {"title": "RBGParser, second order"}
    datasets = {"rbg_en": with_gold("rbg_en") | {"title": "RBGParser, first order"}, "rbg2_en": second}
    datasets["biaffine_en"] = with_gold("biaffine_en") | {"title": "Biaffine"}
    config = {"datasets": datasets, "search": {"restarts": 1000}}
    runs = [
        localopt.run(config | {"name": "greed", "count": {"enabled": False}}),
        localopt.run(
            config
            | {"name": "greed-single-root", "count": {"enabled": False, "single_root": True}}
            | {"sweep": {"grid": {"search.root_moves": [False, True]}}}
        ),
    ]
    for run in runs:
        print(
            run.summary.filter(
                regex="^(trial|best_is_certain|climb_success_rate|restarts_for_99.*|uas)$"
            ).to_string()
        )
        rows = run.restarts[run.restarts.restarts.isin([1, 10, 100, 1000])]
        print(rows.pivot_table(["found_global", "uas"], ["trial", "length"], "restarts").round(4).to_string())
    shutil.copy(runs[0].folder / "exports/restarts.png", "docs/restarts.png")


def projectivity() -> None:
    """Compare the optima of real scores among all trees with their optima among projective trees."""
    datasets = {name: with_gold(name) for name in ("rbg_en", "rbg_tr", "biaffine_en")}
    sweep = {"grid": {"count.projective": [False, True]}}
    run = localopt.run({"name": "projective", "datasets": datasets, "search": _SEARCH, "sweep": sweep})
    show(run)
    print(run.summary[["trial", "at_least", "above_bound", "restarts_for_99"]].to_string())
    pairs = localopt.compare(run)
    print(pairs[pairs.trial_a.str.split().str[0] == pairs.trial_b.str.split().str[0]].T.to_string())


def two_parsers() -> None:
    """Make the report that docs/report.png shows, which compares two parsers on short sentences.

    The image is a screenshot of the top of that report, in a browser 1,280 pixels wide.
    """
    titles = {"biaffine_en": "Biaffine", "rbg_en": "RBGParser"}
    datasets = {name: with_gold(name) | {"title": title, "max_words": 25} for name, title in titles.items()}
    sweep = {"grid": {"count.single_root": [False, True], "count.projective": [False, True]}}
    config = {"name": "two-parsers-up-to-25-words", "datasets": datasets, "search": _SEARCH, "sweep": sweep}
    show(localopt.run(config))


def trained_at_both_orders() -> None:
    """Train the built-in scorer at first and at second order, and compare their optima on short sentences."""
    files = {
        "kind": "treebank",
        "train": treebank("en", "dev"),
        "path": treebank("en", "test"),
        "max_words": 12,
    }
    sweep = {"grid": {"datasets.ewt.order": [1, 2]}}
    run = localopt.run({"name": "orders", "datasets": {"ewt": files}, "search": _SEARCH, "sweep": sweep})
    show(run)
    print(run.summary[["trial", "above_bound", "at_least"]], localopt.compare(run).T.to_string(), sep="\n")


def decoders() -> None:
    """Print the accuracy of each way of decoding a biaffine parser's English and Turkish scores.

    The scores must first be written by `experiments.biaffine`, to results/biaffine-en and
    results/biaffine-tr.
    """
    datasets = {}
    for language, title in (("en", "English"), ("tr", "Turkish")):
        files = {"path": "scores.npz", "relations": "relations.npz", "relation_names": "relations.txt"}
        datasets[language] = {key: f"results/biaffine-{language}/{name}" for key, name in files.items()}
        datasets[language] |= {
            "kind": "scores",
            "title": title,
            "layout": "dependent-head",
            "gold": str(treebank(language, "test")),
        }
    config = {
        "count": {"enabled": False, "single_root": True},
        "search": _SEARCH,
        "landscape": {"samples": 1},
    }
    run = localopt.run({"name": "decoders", "datasets": datasets} | config)
    print((run.folder / "exports/decoders.md").read_text(encoding="utf-8"))


def one_sentence() -> None:
    """Print the optima of one sentence of the example treebank, and draw them in docs/sentence.svg."""
    run = localopt.run("configs/treebank.toml")
    view = run.landscape("test-7", "treebank (epochs=10)")
    print(*view.lines(), sep="\n")
    view.save("docs/sentence.svg")


if __name__ == "__main__":
    for finding in (
        parsers,
        the_root,
        more_training_data,
        second_order,
        is_greed_good,
        projectivity,
        two_parsers,
        trained_at_both_orders,
        decoders,
        one_sentence,
    ):
        if finding.__name__ in sys.argv or len(sys.argv) == 1:
            finding()
