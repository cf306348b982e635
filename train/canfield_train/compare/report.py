"""A comparison's report: a folder of Markdown, LaTeX, CSV, JSON and plots.

`comparison.json` is also its manifest: it holds the SHA-256 of each other file. A new report
replaces only the files that still match, so it never destroys a user's work.
"""

import json
import os
from collections.abc import Mapping
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path

from canfield_env.errors import CanfieldError
from canfield_env.io import drafting, is_file, write_atomically
from canfield_train import tables
from canfield_train.benchmark import stats
from canfield_train.benchmark.result import RESULT_FORMAT
from canfield_train.compare.comparison import (
    Comparison,
    by_rules_rows,
    curve_rows,
    full_tables,
    method_rows,
    pair_rows,
    seed_row,
)
from canfield_train.migrations import files_of_old_report
from canfield_train.tables import Row

_MANIFEST, _PAGE, _LATEX = "comparison.json", "comparison.md", "comparison.tex"
# Each CSV file, and the key of its rows in the JSON.
_SHEETS = {
    "comparison.csv": "results",
    "pairs.csv": "pairs",
    "seeds.csv": "across_seeds",
    "methods.csv": "method_pairs",
    "by-rules.csv": "by_rules",
    "learning-curves.csv": "learning_curves",
}
PLOTS = "win-rates", "learning-curves", "curves-by-rules", "budget"
PLOT_KINDS = "png", "pdf"
_FILES = (
    *(_PAGE, _LATEX, _MANIFEST, *_SHEETS),
    *(f"{plot}.{kind}" for plot in PLOTS for kind in PLOT_KINDS),
)


def write_report(comparison: Comparison, plots: Mapping[str, bytes], folder: Path) -> list[str]:
    """Replace the report in a claimed `folder`, and return the files' names.

    Every draft is written before an old file is removed, so a full disk leaves the old report
    whole. The manifest is renamed first, so even after a kill it matches every file that is there.
    """
    files = _report_files(comparison, plots)
    old_files = replaceable_files(folder) - {_MANIFEST}
    with ExitStack() as drafts:  # which renames them in reverse order
        for name, content in files.items():
            write_atomically(drafts.enter_context(drafting(folder / name)), content)
        for name in old_files:
            (folder / name).unlink()
    return list(files)


def _report_files(comparison: Comparison, plots: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return each file's content by its name, with the manifest last."""
    entries = zip(comparison.labels, comparison.entries, strict=False)  # without the baselines
    rows: dict[str, list[Row]] = {
        "results": [{"label": label} | result.to_json() for label, result in entries],
        "pairs": list(pair_rows(comparison)),
        "across_seeds": [seed_row(method) for method in comparison.methods],
        "method_pairs": method_rows(comparison),
        "by_rules": by_rules_rows(comparison),
        "learning_curves": curve_rows(comparison),
    }
    shown = [table for table in full_tables(comparison, rows) if table.rows]
    pictures = [f"![{Path(name).stem}]({name})" for name in plots if name.endswith(".png")]
    pages = {
        _PAGE: [*map(tables.as_markdown, shown), *pictures],
        _LATEX: map(tables.as_latex, shown),
    }
    files = {name: ("\n\n".join(parts) + "\n").encode() for name, parts in pages.items()}
    files |= {name: tables.as_csv(rows[key]).encode() for name, key in _SHEETS.items() if rows[key]}
    files |= plots
    data = {
        "format": RESULT_FORMAT,
        **rows,
        "quoted": [figure._asdict() for figure in stats.QUOTED],
        "files": {name: sha256(content).hexdigest() for name, content in files.items()},
    }
    return files | {_MANIFEST: json.dumps(data, indent=2).encode() + b"\n"}


def replaceable_files(folder: Path) -> set[str]:
    """Name the files of the report in `folder`. Raise if a user's file has one of their names."""
    ours = _listed_in_manifest(folder)
    for name in _FILES:
        if os.path.lexists(folder / name) and name not in ours:
            raise CanfieldError(
                f"{folder / name} was not written by this command, and would be replaced: "
                "move it, or choose another folder"
            )
    return ours


def _listed_in_manifest(folder: Path) -> set[str]:
    """Name the manifest and the files that match it, or nothing if there is no manifest."""
    present = {name for name in _FILES if is_file(folder / name)}
    try:
        data = json.loads((folder / _MANIFEST).read_bytes()) if _MANIFEST in present else {}
        if not data.keys() >= {"format", "results", "pairs", "across_seeds"}:
            return set()
        if "files" not in data:
            page = (folder / _PAGE).read_text("utf-8") if _PAGE in present else ""
            return {_MANIFEST} | files_of_old_report(data, page) & present
        digests = {name: sha256((folder / name).read_bytes()).hexdigest() for name in present}
        return {_MANIFEST} | {name for name in present if data["files"].get(name) == digests[name]}
    except (ValueError, AttributeError, RecursionError):  # a user's file of that name
        return set()
