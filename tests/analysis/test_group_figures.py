"""Each figure of a group has one value and one interval, which holds the truth and is not too wide."""

import functools
import html
import re
import types

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy

import localopt
from localopt.analysis.group_figures import groups_of_run, over_replicates
from localopt.analysis.means import Means
from localopt.analysis.summary import SummaryBuilder
from localopt.analysis.trial_figures import summary_figures
from localopt.measures.base import Average
from localopt.report.quantities import figure_text
from localopt.store.manifest import TrialRecord
from localopt.store.tables import Tables
from tests.helpers import cli, conllu, noise, write_scores

POPULATION, CLIMBS = 20_000, 100
EFFECTS = scipy.stats.norm.ppf(np.arange(0.5, 9) / 9)
"""A replicate is one of nine models, which are a little better or worse than the middle one."""
SHARES = [
    "uas",
    "las",
    "climb_success_rate",
    "multiple_optima",
    "best_is_certain",
    "median_fraction_of_bound",
]
TRIAL = TrialRecord(
    **dict.fromkeys(("name", "dataset", "key"), ""),
    **dict.fromkeys(("has_text", "has_gold"), True),
    sentences=0,
    settings={"search.restarts": CLIMBS},
    swept={},
    warnings=[],
    keys=dict.fromkeys(("count", "basics", "search", "accuracy", "labelled"), ""),
)


@functools.cache
def model(effect):
    """The sentences under one model. Most are easy, and a few are very hard, as real ones are."""
    random, own = np.random.default_rng(0), np.random.default_rng(abs(hash(effect)))
    n_words = random.geometric(0.1, POPULATION).clip(1, 80) + 1.0
    hardness = random.random(POPULATION) ** 3 * (1 - 0.03 * effect)
    optima = np.round(2 ** (hardness.clip(0, 1) * (n_words - 1) * 0.7))
    skill = np.where(random.random(POPULATION) < 0.1, 0.2, 0.93) + 0.01 * effect
    right = scipy.stats.binom.ppf(random.random(POPULATION), n_words, skill)
    chance = np.where(hardness < 0.5, 1, random.beta(0.9, 2, POPULATION) ** (1 - 0.05 * effect))
    successes = own.binomial(CLIMBS, chance)
    lost_words = own.binomial(right.astype(int), 0.3 * (1 - chance))
    return dict.fromkeys(["optima", "optima_low", "optima_high"], optima) | {
        **dict.fromkeys(["is_estimate", "is_lower_bound", "breaks_bound", "is_above_line"], 0 * optima),
        **dict.fromkeys(["order", "best_is_certain", "root_is_best_head", "optima_found"], 0 * optima + 1),
        "n_words": n_words,
        "bound": 2 ** (n_words - 1),
        "uas": right / n_words,
        "las": own.binomial(right.astype(int), 0.95) / n_words,
        "gold_is_optimum": 1.0 * (right == n_words),
        "climbs": np.full(POPULATION, float(CLIMBS)),
        "climb_success_rate": successes / CLIMBS,
        "found_global": 1.0 * (successes > 0),
        "chance": chance,
        "score_gap": (1 - chance) * random.lognormal(0, 1, POPULATION),
        "uas_gap": (lost_words - own.binomial(1, 0.1 * (1 - chance))) / n_words,
    }


def true_figures(sentences):
    """From the definitions, over all of the population."""
    words, optima = sentences["n_words"], sentences["optima"]
    missed = ((1 - sentences["chance"][sentences["chance"] < 1, None]) ** np.arange(1, 400)).sum(axis=0)
    figures = {name: np.average(sentences[name], weights=words) for name in ("uas", "las", "uas_gap")}
    figures |= {name: sentences[name].mean() for name in ("best_is_certain", "score_gap")}
    for percent in (50, 90):
        figures[f"log2_optima_p{percent}"] = np.log2(np.percentile(optima, percent, method="inverted_cdf"))
    return figures | {
        "climb_success_rate": sentences["chance"].mean(),
        "multiple_optima": (optima > 1).mean(),
        "median_fraction_of_bound": np.percentile(optima / sentences["bound"], 50, method="inverted_cdf"),
        "restarts_for_99": np.argmax(missed <= 0.01 * POPULATION) + 1,
    }


def sampled_groups(size, replicates, n_groups):
    """The figures of many groups, each on sentences of its own that its replicates share."""
    random = np.random.default_rng([size, replicates])
    rows = random.integers(POPULATION, size=(n_groups, size)).repeat(replicates, axis=0)
    effects = random.choice(EFFECTS if replicates > 1 else [0.0], len(rows))
    sentences = {
        name: np.concatenate(
            [model(effect)[name][chosen] for effect, chosen in zip(effects, rows, strict=True)]
        )
        for name in model(0.0)
    }
    numbers, trials = np.arange(len(rows)).repeat(size), [TRIAL] * len(rows)
    summary, gaps = SummaryBuilder(trials), Means()
    summary.add(numbers, sentences | {"error": pa.nulls(len(numbers), pa.string())})
    gaps.add(numbers, {"score_gap": Average(sentences["score_gap"], least=0)})
    gaps.add(numbers, {"uas_gap": Average(sentences["uas_gap"], sentences["n_words"], -1, 1)})
    table = pd.DataFrame(summary.columns(), dtype=float)
    figures = pd.concat([summary_figures(trials, table, summary.intervals()), gaps.frame()])
    groups = over_replicates(figures.assign(group=figures.number // replicates), ["group", "metric"])
    return groups.set_index("metric"), {name: cells.reshape(-1, size) for name, cells in sentences.items()}


@pytest.mark.parametrize("size", [10, 20, 200])
@pytest.mark.parametrize(("replicates", "n_groups"), [(1, 800), (3, 200)])
def test_each_interval_holds_the_truth_in_93_samples_of_100(size, replicates, n_groups):
    groups, _ = sampled_groups(size, replicates, n_groups)
    truths = pd.DataFrame(true_figures(model(effect)) for effect in (EFFECTS if replicates > 1 else [0.0]))
    for metric, truth in truths.mean().items():
        rows = groups.loc[metric]
        assert len(rows) == n_groups
        assert ((rows.low <= truth + 1e-9) & (truth - 1e-9 <= rows.high)).mean() >= 0.93, metric
    assert groups.loc[SHARES].low.min() >= 0
    assert groups.loc[SHARES].high.max() <= 1


def test_at_2000_sentences_no_interval_is_much_wider_than_the_usual_one():
    groups, sentences = sampled_groups(2000, 1, 30)
    words, optima = sentences["n_words"], np.sort(sentences["optima"])
    means = {name: (sentences[name], words) for name in ("uas", "las", "uas_gap")}
    means |= {name: (sentences[name], 0 * words + 1) for name in ("climb_success_rate", "score_gap")}
    usual = {}
    for name, (values, weights) in (means | {"multiple_optima": (optima > 1, 0 * words + 1)}).items():
        residuals = weights * (values - np.average(values, 1, weights, keepdims=True))
        usual[name] = 2 * 1.96 * np.sqrt((residuals**2).sum(axis=1)) / weights.sum(axis=1)
    fractions = np.sort(sentences["optima"] / sentences["bound"])
    ordered = {"log2_optima_p50": (np.log2(optima), 0.5), "log2_optima_p90": (np.log2(optima), 0.9)}
    for name, (values, level) in (ordered | {"median_fraction_of_bound": (fractions, 0.5)}).items():
        low, high = map(int, scipy.stats.binom.interval(0.95, 2000, level))
        usual[name] = values[:, high] - values[:, low - 1]
    for name, widths in usual.items():
        ratio = (groups.loc[name].high - groups.loc[name].low).mean() / widths.mean()
        assert 0.9 < ratio <= 1.3, name


def figure(run, metric):
    (row,) = run.groups[run.groups.metric == metric].itertuples()
    return row


def test_seeds_on_one_score_file_keep_the_interval_of_its_sentences(tmp_path, run_here):
    lengths = [3, 5, 8, 4, 6, 7] * 3
    write_scores(tmp_path / "x.npz", lengths)
    (tmp_path / "x.conllu").write_text(conllu(*((f"s{i}", range(n)) for i, n in enumerate(lengths))))
    datasets = {"x": {"kind": "scores", "path": "x.npz", "gold": "x.conllu"}}
    one, three = (run_here(str(n), datasets=datasets, sweep={"grid": {"seed": range(n)}}) for n in (1, 3))
    assert figure(one, "uas").low < figure(one, "uas").mean < figure(one, "uas").high
    for metric in ("uas", "multiple_optima", "log2_optima_p50"):
        ends = [(figure(run, metric).low, figure(run, metric).high) for run in (one, three)]
        assert ends[0] == pytest.approx(ends[1])
    assert figure(three, "log2_optima_p90").high == np.inf
    for metric in ("sentences", "failed", "log2_optima_max", "growth_per_word"):
        assert np.isnan([figure(three, metric).low, figure(three, metric).high]).all()


def test_a_replicate_with_no_value_makes_the_figure_null():
    figures = pd.DataFrame({"group": 0, "value": [0.5, 0.7, np.nan], "low": 0.1, "high": 0.9})
    (row,) = over_replicates(figures, ["group"]).itertuples()
    assert row.replicates == 2
    assert np.isnan([row.mean, row.sd, row.low, row.high]).all()


@pytest.fixture
def study(run_here, unrendered):
    """Three seeds, of which some need more restarts than were made."""
    datasets = {"n": noise(20, [4, 7], signal=2.0)}
    return run_here(
        datasets=datasets, search={"restarts": 8}, sweep={"grid": {"seed": range(3)}}, with_report=True
    )


def test_the_terminal_the_page_the_papers_table_and_the_groups_agree(study):
    needed = study.summary.restarts_for_99
    assert 0 < needed.isna().sum() < 3
    restarts, uas, median = (figure(study, name) for name in ("restarts_for_99", "uas", "log2_optima_p50"))
    assert (restarts.mean, restarts.at_least, restarts.high) == (
        pytest.approx(needed.fillna(9).mean()),
        True,
        np.inf,
    )
    expected = {
        "UAS": f"{uas.mean:.1%} [{100 * uas.low:.1f}, {100 * uas.high:.1f}]",
        "Restarts for 99%": f"≥{int(restarts.mean)}"
        + (f" [{int(restarts.low)} or more]" if restarts.low >= 2 else ""),
        "Median optima": f"{2**median.mean:.0f} [{int(2**median.low)}, {np.ceil(2**median.high):.0f}]",
    }
    markdown = (study.folder / "exports/summary.md").read_text().splitlines()
    terminal = cli("report", study.folder).stdout.splitlines()
    page = re.findall(r"<tr>(.*?)</tr>", (study.folder / "report.html").read_text())

    def cells_on_page(row):
        cells = re.findall(r"<t[hd]\b[^>]*>(.*?)</t[hd]>", row)
        return [" ".join(html.unescape(re.sub("<.*?>", " ", cell)).split()) for cell in cells]

    shown = [
        dict(zip(*(line.strip("| ").split(" | ")[1:] for line in (markdown[0], markdown[2])), strict=True)),
        dict(zip(*(re.split(" {2,}", line.strip())[1:] for line in (terminal[1], terminal[3])), strict=True)),
        dict(zip(*(cells_on_page(row)[1:] for row in page[:2]), strict=True)),
    ]
    assert shown[0] == shown[1] == shown[2]
    assert shown[0].items() >= expected.items()
    exported = pd.read_csv(study.folder / "exports/groups.csv")
    np.testing.assert_allclose(exported[["mean", "low", "high"]], study.groups[["mean", "low", "high"]])


def test_the_gap_of_each_decoder_is_its_distance_from_the_best_trees_uas(study):
    decoders = study.decoders
    best = decoders.trial.map(study.summary.set_index("trial").uas)
    np.testing.assert_allclose(decoders.uas_gap, best - decoders.uas, atol=1e-9)
    assert decoders.uas_gap.between(decoders.uas_gap_low, decoders.uas_gap_high).all()
    assert not decoders.loc[decoders.decoder == "best_tree", ["uas_gap_low", "uas_gap_high"]].any(axis=None)
    gap = figure(study, "one_climb_uas_gap")
    assert gap.mean == pytest.approx(decoders.uas_gap[decoders.decoder == "one_climb"].mean())
    cell = f"{100 * gap.mean:+.2f} [{100 * gap.low:+.2f}, {100 * gap.high:+.2f}]"
    assert cell in (study.folder / "exports/decoders.md").read_text()


def test_an_earlier_releases_tables_give_the_same_figures(study):
    tables = Tables.open(study.folder)
    tables.record.columns_version = 5
    again, stored = groups_of_run(tables).set_index("metric"), study.groups.set_index("metric")
    assert set(again.index) == set(stored.index)
    np.testing.assert_allclose(again["mean"][stored.index], stored["mean"], atol=1e-9)
    of_sentences = [
        "uas",
        "restarts_for_99",
        "log2_optima_p50",
        "multiple_optima",
        "median_fraction_of_bound",
    ]
    pd.testing.assert_frame_equal(again.loc[of_sentences], stored.loc[of_sentences])
    assert localopt.load_run(study.folder).groups.equals(study.groups)


@pytest.mark.parametrize(
    ("metric", "numbers", "at_least", "text"),
    [
        ("restarts_for_99", (29.67, 19.67, np.inf), True, "≥29 [19 or more]"),
        ("log2_optima_p50", (np.log2(20), np.log2(6.9), np.log2(30.1)), False, "20 [6, 31]"),
        ("log2_optima_p50", (0, -np.inf, np.inf), False, "1"),
        ("median_fraction_of_bound", (1 / 1024, 0, 1 / 32), False, "1/1,024 [0, 1/32]"),
        ("median_fraction_of_bound", (0.004, 1 / 2048, 0.008), False, "0.4% [0.0, 0.8]"),
    ],
)
def test_bounds_are_rounded_to_their_safe_side_in_one_notation(metric, numbers, at_least, text):
    row = dict(zip(("mean", "low", "high"), numbers, strict=True))
    assert figure_text(metric, types.SimpleNamespace(**row, estimated=False, at_least=at_least)) == text


def test_the_restarts_for_99_have_one_low_end(study):
    groups = study.groups.set_index("metric")
    assert groups["mean"]["restarts_for_99_low"] == groups.low["restarts_for_99"]
