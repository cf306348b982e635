"""Run an example or the README's trainer, and write the test games of the agent that it trained.

Usage: python scripts/record_example.py OUT GAMES EXAMPLE [ITS ARGUMENTS]
"""

import re
import runpy
import sys
from pathlib import Path

from canfield_train import evaluate

out, games, example = Path(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3])
sys.argv = sys.argv[3:]
if example.suffix == ".md":
    snippets = re.findall(r"```python\n(.*?)```", example.read_text("utf-8"), re.DOTALL)
    exec(next(each for each in snippets if ".learn(" in each), names := {})
else:
    names = runpy.run_path(str(example), run_name="__main__")
if "card" in names:  # a scorecard, which has played the games already
    names["card"].save(out, out.stem)
else:
    evaluate(names.get("model") or names["run"], games=games, name=out.stem, out=out)
