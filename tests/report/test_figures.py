"""The figures draw what the tables hold, and a long sweep stays short."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PolyCollection
from scipy import stats

from localopt.analysis.binned import binned_shares, even_bins
from tests.helpers import noise
from tests.report.test_uncertain_results import figures_of

pytestmark = pytest.mark.usefixtures("unrendered")


def panel(figure, title):
    (axes,) = (axes for axes in figure.axes if " ".join(axes.get_title("left").split()) == title)
    return axes


def band(axes):
    (fill,) = (artist for artist in axes.collections if isinstance(artist, PolyCollection))
    ends = pd.DataFrame(fill.get_paths()[0].vertices).groupby(0)[1]
    return ends.min().to_numpy(), ends.max().to_numpy()


def test_a_long_sweep_shares_its_panels_and_folds_its_tables(run_here):
    sweep = {"grid": {"datasets.n.signal": list(range(12)), "seed": [0, 1]}}
    datasets = {"n": noise(4, [4, 7])}
    run = run_here(datasets=datasets, sweep=sweep, search={"restarts": 3}, with_report=True)
    figures = figures_of(run)
    for name in ("optima_by_length", "restarts", "accuracy", "search"):
        _, color_bar = figures[name].axes
        assert color_bar.get_ylabel() == "Signal"
    assert len({line.get_color() for line in figures["restarts"].axes[0].lines}) == 12

    uas, rows = panel(figures["sweep_signal"], "UAS"), run.groups.query("metric == 'uas'")
    np.testing.assert_array_equal([uas.lines[0].get_ydata(), *band(uas)], rows[["mean", "low", "high"]].T)

    # Eight sentences put no top on the 90th percentile.
    optima = panel(figures["sweep_signal"], "Optima at the 90th percentile")
    assert band(optima)[1].min() > optima.get_ylim()[1]
    assert 10 ** optima.get_ylim()[1] < 2 * run.summary.optima_max.max()

    page = (run.folder / "report.html").read_text(encoding="utf-8")
    assert "open on that side" in page
    unfolded = re.sub("<details>.*?</details>", "", page, flags=re.DOTALL)
    first, *others = (body.count("<tr>") for body in re.findall("<tbody>(.*?)</tbody>", unfolded, re.DOTALL))
    assert (first, [rows for rows in others if rows > 10]) == (12, [])
    assert "The table, with 12 rows" in page
    assert html.unescape(re.search('<img[^>]* alt="(.*?)"', page)[1]) == "Optima against sentence length"


def test_binned_shares_are_means_of_replicates_that_all_have_the_bin():
    rows = pd.DataFrame(
        {
            "trial_index": [0, 1, 0, 1, 0, 1, 0, 2, 2, 2],
            "x": [1, 1, 1, 1, 1, 1, 5, 2, 2, 2],
            "share": [1, 0, 0, 0, 1, 1, 1, 1, 0, 1],
            "weight": [1, 1, 2, 2, 3, 3, 1, 1, 1, 1],
            "part": "all",
        }
    )
    group_of = np.array([0, 0, 1])
    rows["group"] = group_of[rows.trial_index]
    points = binned_shares(rows.assign(bin=even_bins(rows, 4)), group_of)
    assert points[["group", "x"]].values.tolist() == [[0, 1], [1, 2]]
    assert points["mean"].tolist() == pytest.approx([(4 / 6 + 3 / 6) / 2, 2 / 3])
    assert points[["low", "high"]].iloc[1].tolist() == pytest.approx(stats.binomtest(2, 3).proportion_ci())
