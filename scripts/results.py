"""Measure the manual's tables of win rates again, and write them into its pages.

The figures are stored in docs/results/, and the pages are written only from those files. All the
experiments take about nine hours of one core. Different ones can run at the same time.
"""

import argparse
import hashlib
import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from experiments import COMMANDS
from result_tables import PAGES, ROOT, STORE, with_tables

_STORED_KEYS = "results", "pairs", "across_seeds", "method_pairs"
_PROGRAMS = {"canfield": [sys.executable, "-m", "canfield_train"], "python": [sys.executable]}


def run_once(command: str, folder: Path) -> Path:
    """Run a command in `folder`, unless it has ended there before. Return its report's folder."""
    report = folder / "reports" / hashlib.sha256(command.encode()).hexdigest()[:16]
    if not (done := report.with_suffix(".done")).exists():
        print("$", command, flush=True)
        program, *words = [word.replace("ROOT", str(ROOT)) for word in shlex.split(command)]
        words += ["--out", str(report), "--resume"] if words[0] == "compare" else []
        if subprocess.run([*_PROGRAMS[program], *words], cwd=folder, check=False).returncode:
            sys.exit("That command failed. Mend the cause, and go on with --resume.")
        done.parent.mkdir(exist_ok=True)
        done.write_text(command)
    return report


def measure(name: str, folder: Path) -> None:
    """Run an experiment's commands, and store what its comparisons report."""
    stored: dict[str, list[Any]] = {key: [] for key in (*_STORED_KEYS, "runs")}
    for command in COMMANDS[name]:
        report = run_once(command, folder)
        if command.startswith("canfield compare"):
            text = (report / "comparison.json").read_text().replace(str(ROOT), "ROOT")
            found = json.loads(text)
            for key in _STORED_KEYS:
                stored[key] += [row for row in found[key] if row not in stored[key]]
            stored["runs"] += {row["run"]: row for row in found["learning_curves"]}.values()
            if (plot := report / "budget.png").exists():
                shutil.copy(plot, ROOT / "docs/images")
    if (own_runs := folder / f"{name}.jsonl").exists():  # of a script that scores its runs itself
        stored["runs"] += map(json.loads, own_runs.read_text().splitlines())
    text = json.dumps({"format": 1, "commands": COMMANDS[name], **stored}, indent=1)
    (STORE / f"{name}.json").write_text(text + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(COMMANDS)}")
    parser.add_argument("--folder", type=Path, default=ROOT / "runs/results", help="for the runs")
    parser.add_argument("--resume", action="store_true", help="keep what the folder holds")
    parser.add_argument("--write-only", action="store_true", help="only write the stored figures")
    args = parser.parse_args()
    for name in args.names:
        if name not in COMMANDS:
            parser.error(f"{name} is none of {', '.join(COMMANDS)}")
    names = [] if args.write_only else args.names or list(COMMANDS)
    if names and args.folder.exists() and not args.resume:
        parser.error(f"{args.folder} exists. Delete it to measure again, or add --resume")
    for name in names:
        args.folder.mkdir(parents=True, exist_ok=True)
        measure(name, args.folder.resolve())
    for page in PAGES:
        page.write_text(with_tables(page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
