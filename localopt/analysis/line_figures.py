"""Figures of lines: the counts against a swept setting, and search against the counts."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from localopt.analysis.drawing import (
    COLORS,
    count_axis,
    exponent,
    limits_from_one,
    mark_estimates,
    new_figure,
)
from localopt.analysis.run import Run
from localopt.analysis.wording import setting_text, shortened

LEAST_PER_BIN = 5


def by_setting(run: Run, setting: str) -> Figure:
    swept = {trial["name"]: trial["swept"] for trial in run.manifest["trials"] if setting in trial["swept"]}
    summary = run.summary[run.summary.trial.isin(swept)]
    values = summary[setting]
    is_number = pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)
    codes, names = pd.factorize(values)
    summary = summary.assign(x=values.astype(float) if is_number else codes).sort_values("x", kind="stable")
    # Settings that move in step with this one, as zipped ones do, would leave a point per line.
    others = [name for name in dict.fromkeys(n for own in swept.values() for n in own) if name != setting]
    others = [name for name in others if (summary.groupby(["dataset", "x"])[name].nunique() > 1).any()]
    labels = [
        ", ".join(
            [
                row.dataset,
                *(
                    f"{name}={setting_text(swept[row.trial][name])}"
                    for name in others
                    if name in swept[row.trial]
                ),
            ]
        )
        for row in summary.itertuples()
    ]
    lines = dict(list(summary.groupby(np.array(labels), sort=False)))
    panels = {"optima_p50": "Median optima", "optima_p90": "Optima at the 90th percentile"}
    panels |= {"uas": "UAS"} if "uas" in summary and summary.uas.notna().any() else {}
    figure, (row,) = new_figure(1, len(panels), 2.9 + _legend_height(len(lines)))
    for axes, (column, title) in zip(row, panels.items(), strict=True):
        for line, color in zip(lines.values(), _line_colors(len(lines)), strict=True):
            y = line.uas if column == "uas" else exponent(line[column])
            axes.plot(line.x, y, color=color, lw=1.2)
            mark_estimates(axes, line.x, y, line.get(f"{column}_estimated", line.x * 0).fillna(False), color)
        if column == "uas":
            axes.set_ylim(0, 1.04)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        else:
            axes.set_ylim(limits_from_one(np.nanmax([0, *exponent(summary.optima_p90)])))
            count_axis(axes.yaxis)
        axes.set_xlabel(setting)
        axes.set_title(title, loc="left")
        _setting_axis(
            axes,
            summary.x,
            None if is_number else [shortened(setting_text(name), 22) for name in names.tolist()],
        )
    _line_legend(figure, list(lines))
    return figure


def _setting_axis(axes: Axes, x: pd.Series, names: list[str] | None) -> None:
    if names:
        every = math.ceil(len(names) / 12)
        axes.set_xticks(range(0, len(names), every), names[::every])
        if sum(map(len, names[::every])) > 24:
            for label in axes.get_xticklabels():
                label.set(rotation=30, ha="right")
        return
    if x.min() > 0 and x.max() >= 50 * x.min():
        axes.set_xscale("log")
        axes.minorticks_off()
        axes.xaxis.set_major_formatter("{x:g}")
    elif (x % 1 == 0).all():
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def search_success(sentences: pd.DataFrame) -> Figure:
    by = "trial" if sentences.trial.nunique() <= len(COLORS) else "dataset"
    powers = exponent(sentences.optima)
    step = max(0.5, math.ceil(powers.max() / 14))
    shares = sentences[["climb_success_rate", "found_global"]].astype(float).assign(power=powers)
    lines = dict(list(shares.groupby(sentences[by], sort=False)))
    figure, (row,) = new_figure(1, 2, 3.0 + _legend_height(len(lines)), sharey=True)
    titles = {
        "climb_success_rate": "Climbs that reach the best score",
        "found_global": "Sentences where some climb does",
    }
    for axes, (column, title) in zip(row, titles.items(), strict=True):
        for line, color in zip(lines.values(), _line_colors(len(lines)), strict=True):
            bins = line.groupby(np.ceil(line.power / step))
            means = bins.mean()
            axes.plot(means.power, means[column], color=color, lw=1.2)
            mark_estimates(axes, means.power, means[column], bins.size() < LEAST_PER_BIN, color)
        axes.set(xlabel="Local optima", xlim=limits_from_one(powers.max()), ylim=(-0.04, 1.04))
        axes.set_title(title, loc="left")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        count_axis(axes.xaxis, 7)
    _line_legend(figure, [name if by == "trial" else f"{name}, all trials" for name in lines])
    return figure


def _line_colors(n_lines: int) -> list[str]:
    return COLORS[:n_lines] if n_lines <= len(COLORS) else [COLORS[0]] * n_lines


def _legend_height(n_lines: int) -> float:
    return 0.2 * math.ceil(n_lines / 2) if n_lines <= len(COLORS) else 0.0


def _line_legend(figure: Figure, labels: list[str]) -> None:
    """More lines than colours share one colour, and need none."""
    if len(labels) <= len(COLORS):
        handles = [Line2D([], [], color=color, marker="o", ms=4) for color in _line_colors(len(labels))]
        # Matplotlib would hide a label that starts with an underscore.
        texts = [f" {shortened(label, 60)}" for label in labels]
        figure.legend(handles, texts, loc="outside lower center", ncols=2)
