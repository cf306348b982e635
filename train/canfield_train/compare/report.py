"""A comparison as a folder of files: Markdown, CSV, JSON and plots.

`comparison.json` is also the folder's manifest: it holds the SHA-256 of each other file. A new
report replaces only the files that still match, so it never destroys a user's work.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from canfield_env.errors import CanfieldError
from canfield_env.io import drafting, is_file, write_atomically
from canfield_train.benchmark.result import RESULT_FORMAT
from canfield_train.benchmark.stats import QUOTED
from canfield_train.compare.comparison import (
    Comparison,
    curve_rows,
    full_tables,
    method_rows,
    pair_rows,
    seed_rows,
)
from canfield_train.migrations import files_of_old_report
from canfield_train.tables import Row, as_csv, as_markdown

_MANIFEST, _PAGE = "comparison.json", "comparison.md"
# Each CSV file, and the key of its rows in the JSON.
_SHEETS = {
    "comparison.csv": "results",
    "pairs.csv": "pairs",
    "seeds.csv": "across_seeds",
    "methods.csv": "method_pairs",
    "learning-curves.csv": "learning_curves",
}
_FILES = (_PAGE, _MANIFEST, *_SHEETS, "win-rates.png", "learning-curves.png", "budget.png")


def write_report(comparison: Comparison, folder: Path) -> list[str]:
    """Replace the report in `folder`, and return the files' names. Hold the folder's claim.

    Without Matplotlib, it writes all but the plots and then raises `ModuleNotFoundError`.
    """
    try:
        from canfield_train.compare.plots import render_plots
    except ModuleNotFoundError:
        _replace_report(folder, _report_files(comparison, {}))
        raise
    files = _report_files(comparison, render_plots(comparison))
    _replace_report(folder, files)
    return list(files)


def _report_files(comparison: Comparison, plots: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return each file's content by its name, with the manifest last."""
    entries = zip(comparison.labels, comparison.entries, strict=False)  # without the baselines
    rows: dict[str, list[Row]] = {
        "results": [{"label": label} | result.to_json() for label, result in entries],
        "pairs": pair_rows(comparison),
        "across_seeds": seed_rows(comparison),
        "method_pairs": method_rows(comparison),
        "learning_curves": curve_rows(comparison),
    }
    sections = [as_markdown(table) for table in full_tables(comparison, rows)]
    sections += [f"![{Path(name).stem}]({name})" for name in plots]
    files = {_PAGE: ("\n\n".join(sections) + "\n").encode()}
    files |= {name: as_csv(rows[key]).encode() for name, key in _SHEETS.items() if rows[key]}
    files |= plots
    data = {
        "format": RESULT_FORMAT,
        **rows,
        "quoted": [figure._asdict() for figure in QUOTED],
        "files": {name: _sha256(content) for name, content in files.items()},
    }
    return files | {_MANIFEST: json.dumps(data, indent=2).encode() + b"\n"}


def _replace_report(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write every draft, and only then remove the old files and rename the drafts.

    A full disk thus leaves the old report whole. The manifest is last in `files`, and so is renamed
    first: even after a kill, every file in the folder matches the manifest that is there.
    """
    old_files = replaceable_files(folder) - {_MANIFEST}
    with ExitStack() as drafts:
        for name, content in files.items():
            write_atomically(drafts.enter_context(drafting(folder / name)), content)
        for name in old_files:
            (folder / name).unlink()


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
        digests = {name: _sha256((folder / name).read_bytes()) for name in present}
        return {_MANIFEST} | {name for name in present if data["files"].get(name) == digests[name]}
    except (ValueError, AttributeError, RecursionError):  # a user's file of that name
        return set()


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
