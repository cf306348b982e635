"""Plots of a comparison, with the quoted figures of people and the solver's ceiling."""

import io
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import cycle, product
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator, PercentFormatter

from canfield_agents.runs import History
from canfield_train.benchmark.result import Result, dollars_cell, quoted_beside, rules_name
from canfield_train.benchmark.stats import PEOPLE, QUOTED, Quoted
from canfield_train.compare.comparison import Comparison, mean_score
from canfield_train.tables import percent, percent_range, printable

_STYLE: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "figure.constrained_layout.use": True,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "savefig.dpi": 110,
    "text.parse_math": False,  # a dollar sign in a name stays one
}
# From Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#E69F00", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
_MARKERS = ".xs^v+D*"  # for more curves than there are colours
_CEILING_COLOUR = "#009E73"
_GREY = "#333333"
_FAIR_BAR, _MARKED_BAR = "#8CC8EE", "#C8C8C8"
_WIDTH = 9.5
_LONGEST_NAME = 44
_LEGEND_ROW = 0.2  # inches
_MOST_TICKS = 8

_Panel = Sequence[tuple[str, Result]]
"""The labelled results of one set of rules, one view and one track."""


def render_plots(comparison: Comparison) -> dict[str, bytes]:
    """Render each plot that the comparison has figures for, as PNG, by file name."""
    by_game = defaultdict(list)
    for label, result in zip(comparison.labels, comparison.results, strict=True):
        by_game[result.rules, result.view, result.track].append((label, result))
    panels = list(by_game.values())
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figures = {
            "win-rates.png": scores(panels),
            "learning-curves.png": learning_curves(comparison),
            "budget.png": budgets(panels),
        }
        return {name: _as_png(figure) for name, figure in figures.items() if figure}


def scores(panels: Sequence[_Panel]) -> Figure:
    """Plot a bar for each result: its win rate, or its dollars where the game is for money."""
    heights = [max(len(panel), 4) for panel in panels]  # with room for the legend
    figure = Figure((_WIDTH, 0.36 * sum(heights) + 0.9 * len(panels) + 0.15))
    grid = figure.subplots(len(panels), height_ratios=heights, squeeze=False)[:, 0]
    for axes, panel, height in zip(grid, panels, heights, strict=True):
        results, rows = [result for _, result in panel], np.arange(len(panel))
        is_fair = results[0].is_random_sample and not results[0].track.unfair
        colour = _FAIR_BAR if is_fair else _MARKED_BAR
        means = [mean_score(result) for result in results]
        axes.barh(rows, means, 0.6, color=colour, xerr=_margins(results), capsize=3)
        axes.set_yticks(rows, [_short(label) for label, _ in panel])
        spare = (height - len(panel)) / 2 + 0.6
        axes.set(ylim=(len(panel) - 1 + spare, -spare), title=_title(results))
        _label_scores(axes.xaxis, results[0])
        if results[0].track.for_money:
            low, high = axes.get_xlim()
            axes.set_xlim(low, high + 0.15 * (high - low))
        else:
            axes.set(xlim=(0, 1.11), xticks=[0, 0.25, 0.5, 0.75, 1])
        # The figures get a column of their own on the right, where no line crosses them.
        for row, result in enumerate(results):
            place: Any = {"transform": axes.get_yaxis_transform(), "ha": "right", "va": "center"}
            axes.text(0.99, row, _score_text(result), **place)
        _plot_quoted(axes.axvline, quoted_beside(results), results[0].view == "memory")
        if ceilings := _ceilings(results):
            rows, shares = np.array([*ceilings]), [*ceilings.values()]
            axes.vlines(shares, rows - 0.5, rows + 0.5, **_ceiling_style(results))
        _legend(axes)
    return figure


def learning_curves(comparison: Comparison) -> Figure | None:
    """Plot each run's validations by steps and by minutes. A method's runs share one style."""
    runs = {index: history for index, history in comparison.histories.items() if history.curve}
    if not runs:
        return None
    groups = [(method.runs, method.name) for method in comparison.methods]
    pooled = {run for method in comparison.methods for run in method.runs}
    groups += [([run], comparison.labels[run]) for run in runs if run not in pooled]
    figure = Figure((_WIDTH + 2, max(3.8, 1.4 + _LEGEND_ROW * len(groups))))
    by_steps, by_time = figure.subplots(1, 2, sharey=True)
    styles = cycle(product(_MARKERS, _COLOURS))
    for (group, label), (marker, colour) in zip(sorted(groups), styles, strict=False):
        style: Any = {"color": colour, "marker": marker, "markersize": 5, "linewidth": 1.2}
        for curve in (runs[run].curve for run in group if run in runs):
            rates = [point.win_rate for point in curve]
            by_steps.plot([point.steps for point in curve], rates, **style)
            by_time.plot([point.seconds / 60 for point in curve], rates, **style)
        by_time.plot([], [], label=_short(label), **style)
    # A curve is of the game that the run trained on, whatever it has played here. No ceiling is
    # known for its validation deals.
    quoted = [each for each in QUOTED if all(_trained_on(each, run) for run in runs.values())]
    has_notes = any(run.config.get("view", "memory") == "memory" for run in runs.values())
    for axes, unit in ((by_steps, "training steps"), (by_time, "minutes of training")):
        _plot_quoted(axes.axhline, quoted, has_notes)
        axes.locator_params("x", nbins=5)
        axes.set(xlabel=unit, xlim=(0, None))
    by_steps.set(ylabel="validation games won,\nin each run's own game", ylim=(0, None))
    by_steps.xaxis.set_major_formatter(EngFormatter(sep=""))
    by_steps.yaxis.set_major_formatter(PercentFormatter(1))
    _legend(by_time)
    return figure


def _trained_on(quoted: Quoted, run: History) -> bool:
    """Whether a run trained on the game that a figure is quoted for."""
    rules, view = run.config.get("rules", "standard"), run.config.get("view", "memory")
    return bool(rules == "standard" and view in quoted.views)


def budgets(panels: Sequence[_Panel]) -> Figure | None:
    """Plot the score against the budget, between the best agent with none and the ceiling."""
    panels = [panel for panel in panels if len({r.budget for _, r in panel if r.budget}) > 1]
    if not panels:
        return None
    figure = Figure((_WIDTH, 3.4 * len(panels)))
    for axes, panel in zip(figure.subplots(len(panels), squeeze=False)[:, 0], panels, strict=True):
        searches = sorted((result for _, result in panel if result.budget), key=_budget)
        for agent, colour in zip(dict.fromkeys(r.agent for r in searches), cycle(_COLOURS)):
            results = [result for result in searches if result.agent == agent]
            spent, means = [*map(_budget, results)], [*map(mean_score, results)]
            style: Any = {"color": colour, "label": _short(printable(agent)), "marker": "o"}
            axes.errorbar(spent, means, _margins(results), capsize=3, **style)
        if others := [(label, result) for label, result in panel if not result.budget]:
            label, best = max(others, key=lambda other: mean_score(other[1]))
            label = f"{_short(label)}: {_score_text(best)}"
            axes.axhline(mean_score(best), color=_GREY, lw=1.2, label=label)
        if ceilings := _ceilings(searches):
            spent = [_budget(searches[index]) for index in ceilings]
            axes.plot(spent, [*ceilings.values()], "_", ms=24, mew=2, **_ceiling_style(searches))
        axes.set(xscale="log", xlabel="budget, in positions", title=_title(searches))
        axes.set_xticks(_spaced([*map(_budget, searches)]))
        axes.xaxis.set(major_formatter=EngFormatter(sep=""), minor_locator=NullLocator())
        _label_scores(axes.yaxis, searches[0])
        _legend(axes)
    return figure


def _budget(result: Result) -> int:
    return result.budget or 0


def _score_text(result: Result) -> str:
    return (dollars_cell if result.track.for_money else percent)(mean_score(result))


def _label_scores(axis: Axis, result: Result) -> None:
    if result.track.for_money:
        axis.set_label_text("dollars a game, with the 95% interval")
    else:
        axis.set_label_text("games won, with the 95% interval")
        axis.set_major_formatter(PercentFormatter(1))


def _margins(results: Sequence[Result]) -> list[list[float]]:
    """Return how far each interval reaches below its score, and how far above: shape (2, n)."""
    below, above = [], []
    for result in results:
        mean = mean_score(result)
        interval = result.dollars_interval if result.track.for_money else result.interval
        low, high = interval or (mean, mean)
        below.append(abs(mean - low))
        above.append(abs(high - mean))
    return [below, above]


def _plot_quoted(line: Callable[..., object], quoted: Sequence[Quoted], has_notes: bool) -> None:
    remark = "quoted; they have no notes" if has_notes else "quoted"
    for figure in quoted:
        label = f"{figure.who}: {percent(figure.rate)}\n({remark})"
        line(figure.rate, color=_GREY, ls=":" if figure is PEOPLE else "--", lw=1.2, label=label)


def _ceilings(results: Sequence[Result]) -> dict[int, float]:
    """Return the high end of each result's ceiling, by index, where it bounds the score."""
    return {
        index: result.ceiling[1]
        for index, result in enumerate(results)
        if result.ceiling and not (result.winnable_only or result.track.for_money)
    }


def _ceiling_style(results: Sequence[Result]) -> dict[str, Any]:
    shares = _ceilings(results).values()
    label = f"ceiling: {percent_range((min(shares), max(shares)))}\n(winnable, of the deals played)"
    return {"color": _CEILING_COLOUR, "lw": 1.8, "label": label}


def _spaced(rising: list[int]) -> list[int]:
    """Choose ticks for a log scale, without those whose labels would touch the one before."""
    least_ratio, ticks = (rising[-1] / rising[0]) ** (1 / _MOST_TICKS), rising[:1]
    for tick in rising:
        if tick > ticks[-1] * least_ratio:
            ticks.append(tick)
    return ticks


def _title(results: Sequence[Result]) -> str:
    rules, view = rules_name(results[0].rules), results[0].view or "unstated"
    sizes = sorted({result.games for result in results})
    games = " to ".join(dict.fromkeys(f"{size:,}" for size in (sizes[0], sizes[-1])))
    return f"rules {rules}, view {view}, {games} game{'s' * (sizes != [1])} each"


def _short(label: str) -> str:
    """Cut a long label to its end, which says the most in a path."""
    short = label if len(label) <= _LONGEST_NAME else "…" + label[1 - _LONGEST_NAME :]
    return f" {short}" if short.startswith("_") else short  # a legend would hide it


def _legend(axes: Axes) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _as_png(figure: Figure) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()
