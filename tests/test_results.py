"""The tables of win rates are those of the stored figures, which are those of today's commands."""

import json
import re
import shutil
import sys
from importlib import import_module

import pytest

from canfield_train import evaluate
from processes import ROOT

sys.path.insert(0, str(ROOT / "scripts"))
experiments, tables, results = map(import_module, ("experiments", "result_tables", "results"))
sys.path.pop(0)


@pytest.mark.parametrize("page", tables.PAGES, ids=lambda page: page.name)
def test_a_page_has_the_tables_of_the_stored_figures(page):
    text = page.read_text("utf-8")
    assert text == tables.with_tables(text), "run: python scripts/results.py --write-only"


def test_a_figure_that_was_changed_by_hand_is_noticed():
    text = (ROOT / "README.md").read_text("utf-8")
    changed = re.sub(r"(?m)^(\| `planner` .*)\d%", r"\1%", text)
    assert changed != text == tables.with_tables(changed)


def test_each_table_stands_once_and_the_readme_has_no_other_win_rate():
    texts = [page.read_text("utf-8") for page in tables.PAGES]
    assert sorted(re.findall(r"<!-- table: (\S+) -->", "".join(texts))) == sorted(tables.TABLES)
    prose = re.sub(r"(?s)<!-- table.*?<!-- end -->|```.*?```", "", texts[0])
    assert set(re.findall(r"[\d.]+%", prose)) == {"95%"}


@pytest.mark.parametrize("name", experiments.COMMANDS)
def test_an_experiment_is_of_its_commands_and_of_one_sample_of_whole_fair_games(name):
    stored = json.loads((tables.STORE / f"{name}.json").read_text())
    assert stored["commands"] == experiments.COMMANDS[name]
    games = experiments.TABLE_VIEW_GAMES if name == "table-view" else experiments.GAMES
    for row in tables.stored(name):
        assert (row["deals"], row["games"]) == ("test deals (suite v1)", games)
        assert row["view"] != "oracle" and not any(
            row[mark] for mark in ("partial", "winnable_only", "seen_in_training", "errors")
        )


def test_a_stored_figure_is_what_the_product_gives_today():
    stored = tables.one("presets", agent="greedy", rules="strict")
    assert evaluate("greedy", rules="strict", games=stored["games"]).wins == stored["wins"]


@pytest.mark.heavy
def test_the_command_measures_again_and_rewrites_the_page(tmp_path, monkeypatch):
    page, store = tmp_path / "page.md", shutil.copytree(tables.STORE, tmp_path / "store")
    page.write_text("<!-- table: search -->\nold\n<!-- end -->\n")
    commands = ["canfield compare random greedy --games 30"]
    monkeypatch.setitem(experiments.COMMANDS, "search", commands)
    monkeypatch.setattr(results, "PAGES", [page])
    for module in (results, tables):
        monkeypatch.setattr(module, "STORE", store)
    monkeypatch.setattr(sys, "argv", ["results.py", "search", f"--folder={tmp_path / 'runs'}"])
    results.main()
    assert f"\n| {evaluate('greedy', games=30).win_rate:.1%} (" in page.read_text()
    with pytest.raises(SystemExit):  # it does not take old runs for new ones
        results.main()
