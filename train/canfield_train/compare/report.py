"""A comparison as a folder of files: Markdown, CSV, JSON and plots."""

import csv
import io
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from canfield_env.outputs import write_atomically
from canfield_train.benchmark.results import RESULT_FORMAT, distinct_labels
from canfield_train.benchmark.statistics import QUOTED
from canfield_train.benchmark.text_table import as_markdown, printable
from canfield_train.compare.comparison import Comparison
from canfield_train.compare.summary import comparison_tables

FILES = (
    "comparison.md",
    "comparison.json",
    "comparison.csv",
    "pairs.csv",
    "seeds.csv",
    "win-rates.png",
    "learning-curves.png",
    "budget.png",
)

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_report(comparison: Comparison, folder: Path) -> list[Path]:
    """Write the tables, then the plots, so that the figures survive a missing matplotlib."""
    data = _as_data(comparison)
    page = "\n\n".join(map(as_markdown, comparison_tables(comparison))) + "\n"
    sheets = {"comparison.csv": "results", "pairs.csv": "pairs", "seeds.csv": "across_seeds"}
    texts = {"comparison.md": page, "comparison.json": json.dumps(data, indent=2) + "\n"}
    texts |= {name: _as_csv(data[key]) for name, key in sheets.items() if data[key]}
    for name in FILES:  # an earlier report's, which this one may not have
        (folder / name).unlink(missing_ok=True)
    for name, text in texts.items():
        write_atomically(folder / name, text)

    from canfield_train.compare.plots import draw_plots

    plots = draw_plots(comparison)
    for name, picture in plots.items():
        write_atomically(folder / name, picture)
    links = "".join(f"\n![{Path(name).stem}]({name})\n" for name in plots)
    write_atomically(folder / "comparison.md", page + links)
    return [folder / name for name in (*texts, *plots)]


def _as_data(comparison: Comparison) -> dict[str, Any]:
    results, names = comparison.results, distinct_labels(comparison.results)
    pairs = [
        {
            "agent": names[pair.first],
            "against": names[pair.second],
            "rules": results[pair.first].rules.to_json(),
            "deals": pair.deals,
            "it_alone_won": pair.only_first,
            "it_alone_lost": pair.only_second,
            "difference": pair.difference,
            "difference_low": pair.interval[0],
            "difference_high": pair.interval[1],
            "p": pair.p_value,
        }
        for pair in comparison.pairs
    ]
    groups = [
        {
            "runs": [names[run] for run in group.runs],
            "mean_win_rate": group.mean,
            "mean_low": group.interval[0],
            "mean_high": group.interval[1],
        }
        for group in comparison.seed_groups
    ]
    return {
        "format": RESULT_FORMAT,
        "results": [
            {"label": name} | result.to_json() for name, result in zip(names, results, strict=True)
        ],
        "pairs": pairs,
        "across_seeds": groups,
        "quoted": [asdict(figure) for figure in QUOTED],
    }


def _as_csv(rows: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(rows[0])
    writer.writerows([_cell(value) for value in row.values()] for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    """A spreadsheet must not take a name for a formula."""
    if isinstance(value, dict | list):
        return json.dumps(value)
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
