"""A comparison as a folder of files: Markdown, CSV, JSON and plots."""

import csv
import hashlib
import io
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from canfield_env.io import check_replaceable, is_file, replace_files
from canfield_train.benchmark.results import RESULT_FORMAT, distinct_labels
from canfield_train.benchmark.statistics import QUOTED
from canfield_train.compare.comparison import Comparison
from canfield_train.compare.summary import comparison_tables
from canfield_train.tables import as_markdown, printable

_DATA, _PAGE = "comparison.json", "comparison.md"
_SHEETS = {
    "comparison.csv": "results",
    "pairs.csv": "pairs",
    "seeds.csv": "across_seeds",
    "methods.csv": "method_pairs",
    "learning-curves.csv": "learning_curves",
}
FILES = (_PAGE, _DATA, *_SHEETS, "win-rates.png", "learning-curves.png", "budget.png")

_FORMULA_STARTS = ("=", "+", "-", "@")


def check_folder(folder: Path) -> None:
    """Find out before any game is played whether a report would replace a file of the user's."""
    check_replaceable(folder, FILES, _earlier_report(folder))


def write_report(comparison: Comparison, folder: Path) -> list[str]:
    """Replace the folder's earlier report, all or none. Hold the folder's claim."""
    data = _as_data(comparison)
    files = {name: _as_csv(data[key]).encode() for name, key in _SHEETS.items() if data[key]}
    page = "\n\n".join(map(as_markdown, comparison_tables(comparison))) + "\n"
    plots, missing = {}, None
    try:
        from canfield_train.compare.plots import draw_plots
    except ModuleNotFoundError as error:  # the figures are written all the same
        missing = error
    else:
        plots = draw_plots(comparison)
    page += "".join(f"\n![{Path(name).stem}]({name})\n" for name in plots)
    files = {_PAGE: page.encode()} | files | plots
    data["files"] = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    files[_DATA] = json.dumps(data, indent=2).encode() + b"\n"
    replace_files(folder, files, _earlier_report(folder))
    if missing:
        raise missing
    return list(files)


def _earlier_report(folder: Path) -> list[str]:
    """The files that `comparison.json` vouches for, unless they have been changed since."""
    try:
        data = json.loads((folder / _DATA).read_bytes())
        if not data.keys() >= {"format", "results", "pairs", "across_seeds"}:
            return []
        there = [name for name in FILES if is_file(folder / name)]
        if "files" in data:
            digests = {n: hashlib.sha256((folder / n).read_bytes()).hexdigest() for n in there}
            return [_DATA, *(name for name in there if data["files"].get(name) == digests[name])]
        # A report of release 0.2.0 has a sheet for each of its tables, and links to its plots.
        page = (folder / _PAGE).read_text("utf-8") if _PAGE in there else ""
        sheets = [name for name, key in _SHEETS.items() if data.get(key)]
        return [_DATA, _PAGE, *sheets, *(name for name in there if f"]({name})" in page)]
    except (OSError, ValueError, AttributeError, RecursionError):
        return []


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
    methods = [
        {
            "runs": [names[run] for run in pair.first.runs],
            "against": [names[run] for run in pair.second.runs],
            "difference": pair.difference,
            "difference_low": pair.interval and pair.interval[0],
            "difference_high": pair.interval and pair.interval[1],
            "p": pair.p_value,
        }
        for pair in comparison.method_pairs
    ]
    experiments = [*dict.fromkeys(each.experiment for each in comparison.histories.values())]
    curves = [
        {
            "run": names[place],
            "experiment": experiments.index(history.experiment),
            "seed": history.config.get("seed"),
            **point._asdict(),
        }
        for place, history in comparison.histories.items()
        for point in history.curve
    ]
    return {
        "format": RESULT_FORMAT,
        "results": [
            {"label": name} | result.to_json() for name, result in zip(names, results, strict=True)
        ],
        "pairs": pairs,
        "across_seeds": groups,
        "method_pairs": methods,
        "learning_curves": curves,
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
