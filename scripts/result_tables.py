"""The manual's tables of win rates, as Markdown, from the figures in docs/results/.

A page marks each table's place with `<!-- table: NAME -->` and `<!-- end -->`.
"""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from experiments import FINE_TUNED, MAIN_RULES, README_RUNS, zoo_model

from canfield_env.rules import PRESETS
from canfield_train.benchmark.result import COLUMNS
from canfield_train.benchmark.stats import QUOTED, welch
from canfield_train.compare.comparison import WINS
from canfield_train.tables import Row, percent, percent_range, thousands

ROOT = Path(__file__).resolve().parents[1]
STORE = ROOT / "docs/results"
PAGES = ROOT / "README.md", ROOT / "docs/results.md"

Cells = Iterator[list[str]]
"""A table's headings, and then its rows."""

_PLACE = re.compile(r"(<!-- table: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
_FIGURE = re.compile(r"[-+]?\d|$")


def stored(experiment: str, key: str = "results", **wanted: Any) -> list[Row]:
    """Return the rows under `key` of an experiment's figures that have the `wanted` values."""
    rows = json.loads((STORE / f"{experiment}.json").read_text())[key]
    return [row for row in rows if row.items() >= wanted.items()]


def one(experiment: str, key: str = "results", **wanted: Any) -> Row:
    [row] = stored(experiment, key, **wanted)
    return row


def rate(row: Row) -> str:
    return percent(row["win_rate"])


def with_interval(row: Row, keys: str = "win_rate win_rate_low win_rate_high") -> str:
    mean, low, high = (100 * row[key] for key in keys.split())
    return f"{mean:.1f}% ({low:.1f} to {high:.1f})"


def points(mean: float, low: Any, high: Any) -> str:
    return "{} ({} to {})".format(*map(WINS.format_gap, (mean, low, high)))


def gap(row: Row, is_reversed: bool) -> str:
    """Format a pair's difference. `compare` puts the entry that is ahead first."""
    mean, low, high = row["difference"], row["difference_low"], row["difference_high"]
    return points(-mean, -high, -low) if is_reversed else points(mean, low, high)


def paired_gap(experiment: str, result: Row, other: Row) -> str:
    labels = {result["label"], other["label"]}
    pairs = stored(experiment, "pairs", rules=result["rules"])
    [pair] = (each for each in pairs if {each["agent"], each["against"]} == labels)
    return gap(pair, pair["agent"] != result["label"])


def ceiling(row: Row) -> str:
    return percent_range((row["ceiling_low"], row["ceiling_high"]))


def cpu_time(row: Row) -> str:
    return f"{row['cpu_seconds_a_game']:.2f} s"


def mean_rate(results: list[Row]) -> str:
    return percent(fmean(row["win_rate"] for row in results))


def tuned_mlp(rules: str) -> Row:
    return one("presets", agent=f"moves/{rules}")


def readme_runs() -> list[Row]:
    return [one("trainers", agent=name) for name in README_RUNS]


def quick_runs() -> list[Row]:
    return [row for row in stored("recipes") if row["agent"].startswith("quick/")]


def table_view_cells(agent: str, show: Callable[[Row], str]) -> list[str]:
    found = (stored("table-view", agent=agent, rules=rules) for rules in MAIN_RULES)
    return [show(rows[0]) if rows else "" for rows in found]


# The README's tables


def readme_table_view() -> Cells:
    yield ["Player", "What it has", "`standard`", "`strict`"]
    for figure in QUOTED:
        yield [f"{figure.who}, as quoted by {figure.source}", "", percent(figure.rate), ""]
    no_memory = (
        "our own network with no memory, trained by PPO with a critic that had perfect notes. This "
        "is the like-for-like match"
    )
    yield ["`ppo`", f"{no_memory} with people", *table_view_cells("ppo", rate)]
    memory = (
        "a supervised memory and a hand-written reader, in front of the network that `ppo` uses "
        "with perfect notes. PPO adds nothing measurable to it"
    )
    yield ["`ppo-recurrent`", memory, *table_view_cells("ppo-recurrent", rate)]


def readme_memory_view() -> Cells:
    def both(experiment: str, agent: str, show: Callable[[Row], str] = rate) -> list[str]:
        return [show(one(experiment, agent=agent, rules=rules)) for rules in MAIN_RULES]

    tuned = list(map(tuned_mlp, MAIN_RULES))
    first = (percent(row["baseline_win_rate"]) for row in tuned)
    yield ["Player", "What it has", "`standard`", "`strict`"]
    yield ["`first`", "no learning. It plays the first move of a hand-sorted list", *first]
    features = "hand-made features, and that sorted list"
    yield [
        "stock PPO, as above",
        f"{features}. The mean of five runs",
        mean_rate(readme_runs()),
        "",
    ]
    yield ["the recipe `moves`", "the same, with tuned settings", *map(rate, tuned)]
    quick = (
        "our own network with hand-made plan features, and the solver's verdicts as training "
        "targets. The mean of three runs"
    )
    yield ["the one-minute agent of `train`", quick, mean_rate(quick_runs()), ""]
    yield [
        "`ppo`",
        "our own network with plan features, trained for hours",
        *both("presets", "ppo"),
    ]
    yield [
        "`planner`",
        "that network, and a search that uses the solver",
        *both("planner", "planner"),
    ]
    yield [
        "the solver's ceiling",
        "every card, so it is not fair",
        *both("presets", "ppo", ceiling),
    ]


# The tables of docs/results.md


def presets() -> Cells:
    yield ["Rules", "`greedy`", "`tips`", "`first`", "Tuned MLP", "`ppo`", "Ceiling"]
    for rules in PRESETS:
        greedy, tips, ppo = (
            one("presets", agent=a, rules=rules) for a in ("greedy", "tips", "ppo")
        )
        mlp = tuned_mlp(rules)
        first = percent(mlp["baseline_win_rate"])
        yield [f"`{rules}`", rate(greedy), rate(tips), first, rate(mlp), rate(ppo), ceiling(ppo)]


def casino() -> Cells:
    yield ["Player", "Cards home", "Dollars a game"]
    players = {f"`{a}`": one("presets", agent=a, rules="casino") for a in ("greedy", "tips", "ppo")}
    players["Tuned MLP"] = tuned_mlp("casino")
    players["`planner`"] = one("planner", agent="planner", rules="casino")
    for name, row in players.items():
        yield [name, f"{row['mean_cards_home']:.2f}", COLUMNS["dollars a game"].cell(row)]


def table_view() -> Cells:
    yield ["Agent", "`standard`", "`strict`"]
    for agent in ("greedy", "tips", "ppo", "ppo-recurrent"):
        yield [f"`{agent}`", *table_view_cells(agent, with_interval)]


def planner() -> Cells:
    yield ["Rules", "Win rate", "Points ahead of `ppo`", "Of winnable deals", "CPU time a game"]
    for rules in (*MAIN_RULES, "rainfall"):
        row, ppo = (one("planner", agent=agent, rules=rules) for agent in ("planner", "ppo"))
        ahead, share = paired_gap("planner", row, ppo), percent(row["share_of_winnable"])
        yield [f"`{rules}`", with_interval(row), ahead, share, cpu_time(row)]


def budget() -> Cells:
    yield ["Budget", "Points ahead of `ppo`", "CPU time a game"]
    for row in sorted(stored("budget", agent="planner"), key=lambda row: row["budget"]):
        ahead = paired_gap("budget", row, one("budget", agent="ppo"))
        yield [str(row["budget"]), ahead, cpu_time(row)]


def search() -> Cells:
    network, row = stored("search")
    yield ["Win rate", "Points ahead of its network", "CPU time a game"]
    yield [with_interval(row), paired_gap("search", row, network), cpu_time(row)]


_MEMORY_METHODS = {
    "env-CanfieldTableNotes-v0": "the card network, with perfect notes",
    "env-CanfieldTable-v0": "the card network, with no memory",
    "remember-true": "the card network, with a GRU for each card",
    "remember-false": "the same, with its state always zero",
}


def memory_method(part_of_folder: str) -> Row:
    [method] = (row for row in stored("memory", "across_seeds") if part_of_folder in row["runs"][0])
    return method


def memory() -> Cells:
    yield ["Agent", "Steps", "Win rate"]
    for folder, name in _MEMORY_METHODS.items():
        method = memory_method(folder)
        steps = one("memory", "runs", run=method["runs"][0])["steps"]
        yield [name, thousands(steps), with_interval(method, "mean_win_rate mean_low mean_high")]


def memory_gaps() -> Cells:
    yield ["The gain from", "Points"]
    notes, _, recurrent, _ = map(memory_method, _MEMORY_METHODS)
    for name, method in (("perfect notes", notes), ("the GRU's state", recurrent)):
        pairs = stored("memory", "method_pairs")
        [pair] = (each for each in pairs if method["runs"] in (each["runs"], each["against"]))
        yield [name, gap(pair, pair["runs"] != method["runs"])]


def trainers() -> Cells:
    yield ["Encoding", "Trainer", "Win rate"]
    runs = readme_runs()
    each_run = ", ".join(map(rate, runs))
    yield ["`moves`", f"the README's snippet: the mean of five runs ({each_run})", mean_rate(runs)]
    for agent, name in {
        "sb3": "`sb3_maskable_ppo.py`",
        "one-file": "`one_file_ppo.py`",
        "torchrl": "`torchrl_ppo.py`",
        "rllib": "`rllib_ppo.py`",
        zoo_model("ppo"): "RL Zoo's PPO, with no masks",
        zoo_model("dqn"): "RL Zoo's DQN, with no masks",
        "./mlp": "the recipe `mlp`, with sb3-contrib's defaults",
        "./mlp-tuned": "the recipe `mlp-tuned`",
        "one-file-cards": "`one_file_ppo.py --network cards`, with `CardNetwork`",
        "own-network": "`own_network.py`, a plain network on `card_features`",
    }.items():
        row = one("trainers", agent=agent)
        yield [f"`{row['encoding']}`", name, rate(row)]


def recipes() -> Cells:
    yield ["Recipe", "Steps", "Seconds", "Win rate of each seed", "Mean"]
    longer = stored("recipes", agent="./ten-minutes")
    for name, results in (("`quick`, the default", quick_runs()), ("`ten-minutes`", longer)):
        runs = [one("recipes", "runs", run=row["label"]) for row in results]
        spent = (thousands(fmean(run[key] for run in runs)) for key in ("steps", "seconds"))
        yield [name, *spent, ", ".join(map(rate, results)), mean_rate(results)]


def fine_tuning() -> Cells:
    yield ["Recipe", "Steps", "Win rate", "Points ahead of the shipped weights"]
    for name in FINE_TUNED:
        row, shipped = (one("fine-tuning", agent=agent) for agent in (f"tuned/{name}", name))
        steps = thousands(one("fine-tuning", "runs", run=row["label"])["steps"])
        yield [f"`{name}`", steps, with_interval(row), paired_gap("fine-tuning", row, shipped)]


def ablation() -> Cells:
    def rates(arm: str) -> list[float]:
        return [run["win_rate"] for run in stored("ablation", "runs", arm=arm)]

    yield ["Recipe", "Without", "Steps", "Win rate", "The method's gain, in points"]
    for arm, (recipe, without) in {
        "quick": ("quick", ""),
        "no-subsampling": ("quick", "subsampling"),
        "adam": ("quick", "SOAP, with Adam in its place"),
        "no-adjudication": ("quick", "adjudication"),
        "no-solver": ("quick", "solver targets"),
        "standard-table": ("standard-table", ""),
        "no-critic": ("standard-table", "the asymmetric critic"),
    }.items():
        steps = fmean(run["steps"] for run in stored("ablation", "runs", arm=arm))
        gain = points(*welch(rates(recipe), rates(arm))[:3]) if without else ""
        yield [
            f"`{recipe}`",
            without,
            thousands(round(steps, -4)),
            percent(fmean(rates(arm))),
            gain,
        ]


TABLES: dict[str, Callable[[], Cells]] = {
    table.__name__.replace("_", "-"): table
    for table in (
        *(readme_table_view, readme_memory_view, presets, casino, table_view, planner, budget),
        *(search, memory, memory_gaps, trainers, recipes, fine_tuning, ablation),
    )
}


def as_markdown(cells: Cells) -> str:
    headings, *rows = cells
    sides = ["---:" if all(map(_FIGURE.match, each)) else "---" for each in zip(*rows, strict=True)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (headings, sides, *rows))


def with_tables(page: str) -> str:
    """Return a page's text with each of its tables written anew."""
    return _PLACE.sub(
        lambda place: f"{place[1]}\n{as_markdown(TABLES[place[2]]())}\n{place[3]}", page
    )
