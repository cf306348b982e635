"""Plots of a comparison, with the quoted figures of people and the solver's ceiling."""

import io
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import cycle, product
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, NullLocator, PercentFormatter

from canfield_agents.runs import History, Point
from canfield_env.engine.pack import CARDS
from canfield_train.benchmark.result import Result, dollars_cell, quoted_beside, rules_name
from canfield_train.benchmark.stats import PEOPLE, QUOTED, Quoted, mean_interval
from canfield_train.compare.comparison import (
    Comparison,
    Method,
    mean_score,
    score_interval,
    trained_runs,
)
from canfield_train.compare.report import PLOT_KINDS, PLOTS
from canfield_train.tables import percent, percent_range, printable

_STYLE: Any = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "figure.constrained_layout.use": True,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "legend.title_fontsize": 9,
    "pdf.fonttype": 42,  # as conferences refuse Type 3 fonts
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
_PANELS_IN_A_ROW = 4
_BAND_NOTE = "A band is the 95% interval\nof the mean over seeds."

_Panel = Sequence[tuple[str, Result]]
"""The labelled results of one set of rules, one view and one track."""


class _Bar(NamedTuple):
    """A score with its 95% interval. For a method, `result` is that of its first run."""

    label: str
    result: Result
    mean: float
    interval: tuple[float, float] | None

    @property
    def text(self) -> str:
        return (dollars_cell if self.result.track.for_money else percent)(self.mean)


class _Curves(NamedTuple):
    """The curves of a method's runs, or that of a run which is in no method."""

    label: str
    curves: list[list[Point]]
    style: dict[str, Any]


def render_plots(comparison: Comparison) -> dict[str, bytes]:
    """Render each plot that the comparison has figures for, as PNG and PDF, by file name."""
    by_game = defaultdict(list)
    for label, result in zip(comparison.labels, comparison.results, strict=True):
        by_game[result.rules, result.view, result.track].append((label, result))
    panels = list(by_game.values())
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        curves = learning_curves(comparison), curves_by_rules(comparison)
        figures = scores(panels, comparison.methods), *curves, budgets(panels)
        return {
            f"{name}.{kind}": _saved(figure, kind)
            for name, figure in zip(PLOTS, figures, strict=True)
            for kind in PLOT_KINDS
            if figure
        }


def scores(panels: Sequence[_Panel], methods: Sequence[Method] = ()) -> Figure:
    """Plot a bar for each method or other result: its win rate, or its dollars under `casino`."""
    all_bars = [_bars(panel, methods) for panel in panels]
    heights = [max(len(bars), 4) for bars in all_bars]  # with room for the legend
    figure = Figure((_WIDTH, 0.36 * sum(heights) + 0.9 * len(panels) + 0.15))
    grid = figure.subplots(len(panels), height_ratios=heights, squeeze=False)[:, 0]
    for axes, bars, height in zip(grid, all_bars, heights, strict=True):
        results, rows = [bar.result for bar in bars], np.arange(len(bars))
        is_fair = results[0].is_random_sample and not results[0].track.unfair
        colour = _FAIR_BAR if is_fair else _MARKED_BAR
        means = [bar.mean for bar in bars]
        axes.barh(rows, means, 0.6, color=colour, xerr=_margins(bars), capsize=3)
        axes.set_yticks(rows, [_short(bar.label) for bar in bars])
        spare = (height - len(bars)) / 2 + 0.6
        axes.set(ylim=(len(bars) - 1 + spare, -spare), title=_title(results))
        _label_scores(axes.xaxis, results[0])
        if results[0].track.for_money:
            low, high = axes.get_xlim()
            axes.set_xlim(low, high + 0.15 * (high - low))
        else:
            axes.set(xlim=(0, 1.11), xticks=[0, 0.25, 0.5, 0.75, 1])
        # The figures get a column of their own on the right, where no line crosses them.
        for row, bar in enumerate(bars):
            place: Any = {"transform": axes.get_yaxis_transform(), "ha": "right", "va": "center"}
            axes.text(0.99, row, bar.text, **place)
        _plot_quoted(axes.axvline, quoted_beside(results), results[0].view == "memory")
        if ceilings := _ceilings(results):
            rows, shares = np.array([*ceilings]), [*ceilings.values()]
            axes.vlines(shares, rows - 0.5, rows + 0.5, **_ceiling_style(results))
        _legend(axes)
    return figure


def learning_curves(comparison: Comparison) -> Figure | None:
    """Plot the validations' wins and cards home, by steps and by minutes."""
    if not (groups := _curves_of(comparison)):
        return None
    has_cards = any(group.curves[0][0].cards_home is not None for group in groups)
    measures = ["win_rate", "cards_home"][: 1 + has_cards]
    figure = Figure((_WIDTH + 2, max(0.6 + 2.8 * len(measures), 1.8 + _LEGEND_ROW * len(groups))))
    grid = figure.subplots(len(measures), 2, sharex="col", sharey="row", squeeze=False)
    for row, measure in zip(grid, measures, strict=True):
        for axes, unit in zip(row, ("steps", "minutes"), strict=True):
            _plot_curves(axes, groups, None, measure, unit)
    # A curve is of the game that the run trained on, whatever it has played here. No ceiling is
    # known for its validation deals.
    runs = [history for history in comparison.histories.values() if history.curve]
    quoted = [each for each in QUOTED if all(_trained_on(each, run) for run in runs)]
    has_notes = any(run.config.get("view", "memory") == "memory" for run in runs)
    for axes in grid[0]:
        _plot_quoted(axes.axhline, quoted, has_notes)
    _finished(figure, groups)
    for axes in grid.flat:
        axes.label_outer()
    return figure


def curves_by_rules(comparison: Comparison) -> Figure | None:
    """Plot the wins under each set of rules, for the runs that trained on a list of them."""
    groups = [group for group in _curves_of(comparison) if group.curves[0][-1].by_rules]
    names = dict.fromkeys(name for group in groups for name in group.curves[0][-1].by_rules)
    if not names:
        return None
    columns = min(len(names), _PANELS_IN_A_ROW)
    rows = -(-len(names) // columns)
    figure = Figure((3 * columns + 3, max(0.6 + 2.6 * rows, 1.8 + _LEGEND_ROW * len(groups))))
    for index, name in enumerate(names, 1):
        axes = figure.add_subplot(rows, columns, index, title=textwrap.fill(name, 32))
        _plot_curves(axes, groups, name, "win_rate", "steps")
    return _finished(figure, groups)


def _curves_of(comparison: Comparison) -> list[_Curves]:
    runs = trained_runs(comparison)
    groups = [(each.runs, each.name) for each in comparison.methods if each.runs[0] in runs]
    groups += [([run], comparison.labels[run]) for run in runs if run not in comparison.pooled]
    found = [
        (label, curves)
        for group, label in sorted(groups)
        if (curves := [each for run in group if (each := comparison.histories[run].curve)])
    ]
    styles = cycle(product(_MARKERS, _COLOURS))
    return [
        _Curves(label, curves, {"color": colour, "marker": marker, "markersize": 5, "lw": 1.2})
        for (label, curves), (marker, colour) in zip(found, styles, strict=False)
    ]


def _plot_curves(
    axes: Axes, groups: Sequence[_Curves], rules: str | None, measure: str, unit: str
) -> None:
    """Plot each group's mean, with a band. A group's runs were validated at the same steps."""
    for _, curves, style in groups:
        places, values = [], list[Any]()
        for points in zip(*curves, strict=False):
            scores = [getattr(point.scores().get(rules), measure, None) for point in points]
            if None not in scores:
                spent = [each.steps if unit == "steps" else each.seconds / 60 for each in points]
                places.append(np.mean(spent))
                values.append(scores)
        axes.plot(places, [np.mean(each) for each in values], **style)
        if len(curves) > 1 and values:
            lows, highs = zip(*map(mean_interval, values), strict=True)
            axes.fill_between(places, lows, highs, color=style["color"], alpha=0.2, lw=0)
    axes.locator_params("x", nbins=5)
    axes.set(xlabel=f"{unit} of training", xlim=(0, None))
    if unit == "steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    if measure == "win_rate":
        axes.set_ylabel("validation games won")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    else:
        axes.set_ylabel("cards home in validation")


def _finished(figure: Figure, groups: Sequence[_Curves]) -> Figure:
    """Keep each axis within the possible scores, and add one legend for all the panels."""
    for axes in figure.axes:
        axes.set_ylim(0, min(axes.get_ylim()[1], 1 if "won" in axes.get_ylabel() else CARDS))
    lines = [Line2D([], [], label=_short(label), **style) for label, _, style in groups]
    note = _BAND_NOTE if any(len(group.curves) > 1 for group in groups) else None
    quoted = figure.axes[0].get_legend_handles_labels()[0]
    figure.legend(
        handles=[*lines, *quoted], loc="outside right upper", title=note, alignment="left"
    )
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
            margins = _margins([_bar(agent, result) for result in results])
            axes.errorbar(spent, means, margins, capsize=3, **style)
        if others := [(label, result) for label, result in panel if not result.budget]:
            label, best = max(others, key=lambda other: mean_score(other[1]))
            label = f"{_short(label)}: {_bar(label, best).text}"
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


def _bar(label: str, result: Result) -> _Bar:
    return _Bar(label, result, mean_score(result), score_interval(result))


def _bars(panel: _Panel, methods: Sequence[Method]) -> list[_Bar]:
    """Return a panel's bars. A method's runs share one, with the interval over their seeds."""
    method_of = {id(result): method for method in methods for result in method.results}
    bars = []
    for label, result in panel:
        if (method := method_of.get(id(result))) is None:
            bars.append(_bar(label, result))
        elif result is method.first:
            bars.append(_Bar(method.name, result, method.mean, method.interval))
    return bars


def _label_scores(axis: Axis, result: Result) -> None:
    if result.track.for_money:
        axis.set_label_text("dollars a game, with the 95% interval")
    else:
        axis.set_label_text("games won, with the 95% interval")
        axis.set_major_formatter(PercentFormatter(1))


def _margins(bars: Sequence[_Bar]) -> list[list[float]]:
    """Return how far each interval reaches below its score, and how far above: shape (2, n)."""
    below, above = [], []
    for _, _, mean, interval in bars:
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


def _saved(figure: Figure, kind: str) -> bytes:
    picture = io.BytesIO()
    # With no date, the same comparison gives the same bytes.
    figure.savefig(picture, format=kind, metadata={"CreationDate": None} if kind == "pdf" else None)
    return picture.getvalue()
