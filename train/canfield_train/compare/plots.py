"""Plots of a comparison, with the quoted human figures and the solver's ceiling drawn in."""

import io
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator, PercentFormatter

from canfield_env.rules import Rules
from canfield_train.benchmark.results import Result, distinct_labels, quoted_beside, rules_name
from canfield_train.benchmark.statistics import PEOPLE
from canfield_train.compare.comparison import Comparison
from canfield_train.compare.summary import group_name
from canfield_train.tables import percent, printable, span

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
_CEILING_COLOUR = "#009E73"
_GREY = "#333333"
_FAIR_BAR, _MARKED_BAR = "#8CC8EE", "#C8C8C8"
_WIDTH = 9.5
_LONGEST_NAME = 44
_LEGEND_ROW = 0.2  # inches
_MOST_TICKS = 8

_Named = Sequence[tuple[str, Result]]


def draw_plots(comparison: Comparison) -> dict[str, bytes]:
    """Each plot that the comparison has figures for, as PNG, by file name."""
    named = list(zip(distinct_labels(comparison.results), comparison.results, strict=True))
    by_track = defaultdict(list)
    for name, result in named:
        by_track[result.rules, result.view, result.track].append((name, result))
    panels = list(by_track.values())
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figures = {
            "win-rates.png": win_rates(panels),
            "learning-curves.png": learning_curves(comparison),
            "budget.png": budgets(panels),
        }
        return {name: _as_png(figure) for name, figure in figures.items() if figure}


def win_rates(panels: Sequence[_Named]) -> Figure:
    heights = [max(len(panel), 4) for panel in panels]  # with room for the legend
    figure = Figure((_WIDTH, 0.36 * sum(heights) + 0.65 * len(panels) + 0.4))
    grid = figure.subplots(len(panels), height_ratios=heights, squeeze=False)[:, 0]
    for axes, panel, height in zip(grid, panels, heights, strict=True):
        results = [result for _, result in panel]
        for row, result in enumerate(results):
            fair = result.view != "oracle" and result.is_random_sample
            axes.barh(row, result.win_rate, 0.6, color=_FAIR_BAR if fair else _MARKED_BAR)
            axes.errorbar(result.win_rate, row, xerr=_margins([result]), color="black", capsize=3)
            # In a column of their own, where no line crosses them.
            axes.text(1.1, row, percent(result.win_rate), ha="right", va="center")
        axes.set_yticks(range(len(panel)), [_short(name) for name, _ in panel])
        spare = (height - len(panel)) / 2 + 0.6
        axes.set(xlim=(0, 1.11), ylim=(len(panel) - 1 + spare, -spare), title=_title(results))
        axes.set_xticks([0, 0.25, 0.5, 0.75, 1])
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        _draw_quoted(axes.axvline, results)
        if ceilings := _ceilings(results):
            rows, shares = np.array([*ceilings]), [*ceilings.values()]
            axes.vlines(shares, rows - 0.5, rows + 0.5, **_ceiling_style(results))
        _legend(axes)
    grid[-1].set_xlabel("games won, with the 95% interval")
    return figure


def learning_curves(comparison: Comparison) -> Figure | None:
    curves = {place: run.curve for place, run in comparison.histories.items() if run.curve}
    if not curves:
        return None
    names = distinct_labels(comparison.results)
    groups = [group.runs for group in comparison.seed_groups]
    groups += [[run] for run in curves if not any(run in group for group in groups)]
    figure = Figure((_WIDTH + 2, max(3.8, 1.4 + _LEGEND_ROW * len(groups))))
    by_steps, by_time = figure.subplots(1, 2, sharey=True)
    for number, runs in enumerate(sorted(groups)):
        style: Any = {"color": _COLOURS[number % len(_COLOURS)], "marker": ".", "linewidth": 1.2}
        for run in filter(curves.__contains__, runs):
            steps, seconds, rates = zip(*curves[run], strict=True)
            by_steps.plot(steps, rates, **style)
            by_time.plot([second / 60 for second in seconds], rates, **style)
        by_time.plot([], [], label=_short(group_name([names[run] for run in runs])), **style)
    for axes, unit in ((by_steps, "training steps"), (by_time, "minutes of training")):
        # The curves are of validation deals, for which no ceiling is known.
        _draw_quoted(axes.axhline, [comparison.results[run] for run in curves])
        axes.locator_params("x", nbins=5)
        axes.set(xlabel=unit, xlim=(0, None))
    by_steps.set(ylabel="validation games won", ylim=(0, None))
    by_steps.xaxis.set_major_formatter(EngFormatter(sep=""))
    by_steps.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    _legend(by_time)
    return figure


def budgets(panels: Sequence[_Named]) -> Figure | None:
    """Win rate against the budget, between the best agent that has none and the ceiling."""
    panels = [panel for panel in panels if len({r.budget for _, r in panel if r.budget}) > 1]
    if not panels:
        return None
    figure = Figure((_WIDTH, 3.4 * len(panels)))
    for axes, panel in zip(figure.subplots(len(panels), squeeze=False)[:, 0], panels, strict=True):
        searches = sorted((r for _, r in panel if r.budget), key=lambda r: r.budget or 0)
        for agent, colour in zip(dict.fromkeys(r.agent for r in searches), cycle(_COLOURS)):
            results = [result for result in searches if result.agent == agent]
            spent, rates = [r.budget or 0 for r in results], [r.win_rate for r in results]
            style: Any = {"color": colour, "label": _short(printable(agent)), "marker": "o"}
            axes.errorbar(spent, rates, _margins(results), capsize=3, **style)
        if others := [(result.win_rate, name) for name, result in panel if not result.budget]:
            rate, name = max(others)
            axes.axhline(rate, color=_GREY, lw=1.2, label=f"{_short(name)}: {percent(rate)}")
        if ceilings := _ceilings(searches):
            spent = [searches[place].budget or 0 for place in ceilings]
            axes.plot(spent, [*ceilings.values()], "_", ms=24, mew=2, **_ceiling_style(searches))
        axes.set(xscale="log", xlabel="budget, in positions", title=_title(searches))
        axes.set(ylabel="games won, with the 95% interval")
        axes.set_xticks(_spaced([result.budget or 0 for result in searches]))
        axes.xaxis.set(major_formatter=EngFormatter(sep=""), minor_locator=NullLocator())
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        _legend(axes)
    return figure


def _draw_quoted(line: Callable[..., object], results: Sequence[Result]) -> None:
    for figure in quoted_beside(results):
        where = "" if all(result.rules == Rules() for result in results) else " for standard"
        label = f"{figure.who}: {percent(figure.rate)}\n(quoted{where})"
        line(figure.rate, color=_GREY, ls=":" if figure is PEOPLE else "--", lw=1.2, label=label)


def _ceilings(results: Sequence[Result]) -> dict[int, float]:
    """By place, the ceiling of each result's own deals, where the solver's verdicts are shipped."""
    known = ((place, None if r.winnable_only else r.ceiling) for place, r in enumerate(results))
    return {place: ceiling[1] for place, ceiling in known if ceiling}


def _ceiling_style(results: Sequence[Result]) -> dict[str, Any]:
    shares = _ceilings(results).values()
    label = f"ceiling: {span((min(shares), max(shares)))}\n(winnable, of the deals played)"
    return {"color": _CEILING_COLOUR, "lw": 1.8, "label": label}


def _spaced(rising: list[int]) -> list[int]:
    """Ticks for a log scale, without those whose labels would touch the one before."""
    least_ratio, ticks = (rising[-1] / rising[0]) ** (1 / _MOST_TICKS), rising[:1]
    for tick in rising:
        if tick > ticks[-1] * least_ratio:
            ticks.append(tick)
    return ticks


def _title(results: Sequence[Result]) -> str:
    rules, view = rules_name(results[0].rules), results[0].view or "unstated"
    sizes = sorted({result.games for result in results})
    games = " to ".join(dict.fromkeys(f"{size:,}" for size in (sizes[0], sizes[-1])))
    return f"{rules} rules, {view} view, {games} game{'s' * (sizes != [1])} each"


def _margins(results: Sequence[Result]) -> list[list[float]]:
    """How far each interval reaches below its win rate, and how far above."""
    return [[abs(result.interval[end] - result.win_rate) for result in results] for end in (0, 1)]


def _short(name: str) -> str:
    """A path's end says the most. A leading underscore would hide a name from a legend."""
    short = name if len(name) <= _LONGEST_NAME else "…" + name[1 - _LONGEST_NAME :]
    return f" {short}" if short.startswith("_") else short


def _legend(axes: Axes) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _as_png(figure: Figure) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()
