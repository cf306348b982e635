import csv
import json
import os
import shutil
import statistics
from contextlib import redirect_stdout
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import gymnasium as gym
import pytest
import scipy
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg

from canfield_agents.network.weights import shipped_path
from canfield_agents.runs import History, Point
from canfield_env import load_deals, solve
from canfield_train import evaluate
from canfield_train.benchmark.records import results_in
from canfield_train.compare import plots
from canfield_train.compare.comparison import Comparison, method_rows, seed_row, short_tables
from canfield_train.tables import Table, as_latex, as_text
from games import DATA

WINS = DATA / "standard-wins.jsonl"


def write(path, records):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))


@pytest.fixture
def compared(command, monkeypatch):
    """The JSON of a comparison. Pictures are slow, and have tests of their own."""
    monkeypatch.setattr(plots, "render_plots", lambda _: {})

    def compare(*words):
        ran = command("compare", *words, "--out", "report")
        assert ran.status == 0, ran.err
        return json.loads(Path("report/comparison.json").read_text())

    return compare


def test_pairs_match_deals_whatever_their_order(compared, records_of):
    greedy, tips = records_of("greedy", games=50), records_of("tips", games=50)
    write("greedy.jsonl", greedy)
    write("tips.jsonl", tips[:9:-1])
    outcomes = [(ours["won"], theirs["won"]) for ours, theirs in zip(tips, greedy, strict=True)][
        10:
    ]
    (pair,) = compared("greedy.jsonl", "tips.jsonl")["pairs"]
    assert (pair["agent"], pair["against"], pair["deals"]) == ("tips", "greedy", 40)
    assert pair["it_alone_won"] == outcomes.count((True, False))
    assert pair["it_alone_lost"] == outcomes.count((False, True))


def test_records_give_the_same_result_as_the_evaluation_that_wrote_them(tmp_path):
    out = tmp_path / "games.jsonl"
    played = evaluate("greedy", games=30, rules="strict", out=out)
    assert results_in(out)[0].to_json() == played.to_json()
    masked = evaluate(lambda _, masks: [58] * len(masks), encoding="moves", games=3, out=out)
    assert results_in(out)[0].to_json() == masked.to_json() and masked.masked_share == 1
    out.write_text(out.read_text().partition("\n")[0])
    assert results_in(out)[0].seconds_a_game is None  # the times were of other games


def test_agents_play_a_persons_deals_and_helped_games_count_apart(compared, records_of):
    keys = ("format", "rules", "deal", "moves", "won")
    games = [
        {key: record[key] for key in keys} | {"agent": "person", "assisted": False, "attempt": 1}
        for record in records_of("random", rules="strict", games=6)[2:]
    ]
    write(
        "me.jsonl",
        [games[0] | {"assisted": True}, *games[1:], games[0] | {"attempt": 2, "assisted": True}],
    )
    report = compared("me.jsonl", "greedy")
    assert [
        (row["agent"], row["rules"], row["view"], row["games"]) for row in report["results"]
    ] == [
        ("person with undo or help", "strict", "table", 1),
        ("person", "strict", "table", 3),
        ("person trying again", "strict", "table", 1),
        ("greedy", "strict", "memory", 4),
    ]


def test_rules_and_games_choose_among_the_records(compared, command, records_of):
    write("both.jsonl", records_of("greedy", games=5) + records_of("tips", games=5, rules="strict"))
    assert compared("both.jsonl")["pairs"] == []
    (row,) = compared("both.jsonl", "--rules", "strict", "--games", "3")["results"]
    assert (row["agent"], row["games"]) == ("tips", 3)
    assert "holds no game" in command("compare", "both.jsonl", "--rules", "published").err


def test_the_mark_of_winnable_deals_passes_to_agents_that_play_them(compared, ship_verdicts):
    ship_verdicts(["won", "won"])
    evaluate("random", games=2, winnable_only=True, out="easy.jsonl")
    assert [row["winnable_only"] for row in compared("easy.jsonl", "tips")["results"]] == [True] * 2


def test_records_that_went_through_a_data_frame_give_the_same_result(tmp_path, records_of):
    def as_saved(record):
        floats = {key: float(record[key]) for key in ("opening", "seed", "masked_actions")}
        moves = [move.capitalize() for move in record["moves"]]
        return record | floats | {"attempt": None, "verdict": None, "moves": moves}

    records = records_of("tips", games=4)
    write(tmp_path / "clean.jsonl", records)
    write(tmp_path / "saved.jsonl", map(as_saved, records))
    (clean,), (saved,) = (results_in(tmp_path / f"{name}.jsonl") for name in ("clean", "saved"))
    assert saved.to_json() == clean.to_json() and saved.games == 4


def test_the_reference_wins_replay():
    (result,) = results_in(WINS)
    assert (result.wins, result.games, result.view) == (107, 107, None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"won": True}, "says won, but"),
        ({"moves": ["draw", "KS-home", "KS-home"]}, "is not a legal move"),
        ({"moves": ["shuffle"]}, "move 1: 'shuffle' is not a move"),
        ({"agent": 7}, "must be text"),
        ({"env": {"view": "x-ray"}}, "unknown view"),
        ({"budget": "big"}, "whole number"),
    ],
)
def test_a_false_record_is_refused_with_its_line(command, records_of, change, message):
    first, second = records_of("random", games=2)
    write("games.jsonl", [first, second | change])
    ran = command("compare", "games.jsonl")
    assert ran.status == 1
    assert "games.jsonl, line 2: " in ran.err
    assert message in ran.err


@pytest.mark.slow
def test_a_name_stays_text_in_every_output(command, records_of):
    name = "=SUM(1)|<b>$\\x$\n\x1b[31m"
    write("games.jsonl", records_of("random", games=1, name=name))
    ran = command("compare", "games.jsonl", "--out", "report")
    assert "\x1b" not in ran.out
    with Path("report/comparison.csv").open(newline="") as file:
        assert next(csv.DictReader(file))["agent"].startswith("'=SUM")
    assert r"=SUM(1)\|\<b\>\$" in Path("report/comparison.md").read_text()
    assert json.loads(Path("report/comparison.json").read_text())["results"][0]["agent"] == name
    assert Path("report/win-rates.png").read_bytes().startswith(b"\x89PNG")


def test_the_report_never_replaces_an_input(command, records_of):
    write("comparison.json", records_of("random", games=1))
    assert "was not written by" in command("compare", "comparison.json", "--out", ".").err
    assert len(results_in(Path("comparison.json"))) == 1


def history_of(seed, width, curve):
    points = [Point(*point) for point in curve]
    return History({"seed": seed, "width": width}, steps=points[-1].steps, curve=points)


def lines_of(axes):
    return {line.get_label().partition(":")[0]: line for line in axes.lines}


def test_seeds_are_pooled_and_their_curves_have_the_human_lines():
    results = [evaluate("greedy", games=games, name=f"run-{games}") for games in (20, 30, 40, 50)]
    curve = [(0, 0.0, 0.0), (1000, 60.0, 0.2)]
    trainings = [(1, 16), (2, 16), (2, 16), (3, 32)]
    comparison = Comparison(results, {n: history_of(*t, curve) for n, t in enumerate(trainings)})
    (group,) = comparison.methods
    assert group.runs == [0, 1]
    assert group.mean == pytest.approx((results[0].win_rate + results[1].win_rate) / 2)
    figure = plots.learning_curves(comparison)
    lines, legend = lines_of(figure.axes[1]), [text.get_text() for text in figure.legends[0].texts]
    assert lines["people, 1 in 14"].get_ydata()[0] == 1 / 14
    assert lines["skilled people"].get_ydata()[0] == 0.35
    assert "run-20 and others (2 seeds)" in legend and "ceiling" not in lines


def test_a_curve_stands_beside_people_only_if_the_run_trained_on_their_game():
    played_standard = evaluate("greedy", games=2)
    history = History({"rules": "strict"}, steps=1, curve=[Point(1, 1.0, 0.5)])
    figure = plots.learning_curves(Comparison([played_standard], {0: history}))
    assert "people, 1 in 14" not in lines_of(figure.axes[1])


def test_a_curve_is_the_mean_over_seeds_with_students_band():
    results = [evaluate("greedy", games=2, name=f"run-{seed}") for seed in range(3)]
    rates = [0.4, 0.5, 0.6]
    histories = {n: history_of(n, 8, [(10, 60.0, rate, 50 * rate)]) for n, rate in enumerate(rates)}
    wins, _, cards, _ = plots.learning_curves(Comparison(results, histories)).axes
    assert wins.lines[0].get_xydata().tolist() == [[10, 0.5]]
    assert cards.lines[0].get_xydata().tolist() == [[10, 25]]
    band = wins.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == pytest.approx((0.5 - 0.2484, 0.5 + 0.2484), abs=1e-4)


def test_a_methods_runs_share_one_bar_with_students_interval():
    results = [evaluate("greedy", games=games, name=f"run-{games}") for games in (20, 30, 40)]
    comparison = Comparison(results, {seed: history_of(seed, 8, [(1, 1.0, 0)]) for seed in (0, 2)})
    (method,) = comparison.methods
    panel = list(zip(comparison.labels, comparison.results, strict=True))
    axes = plots.scores([panel], comparison.methods).axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == [method.name, "run-30"]
    assert [bar.get_width() for bar in axes.patches] == [method.mean, results[1].win_rate]
    margin = 12.706 * abs(results[0].win_rate - results[2].win_rate) / 2
    ends = axes.collections[0].get_segments()[0][:, 0]
    assert ends == pytest.approx([max(method.mean - margin, 0), method.mean + margin], abs=1e-4)


def named(configs, labels="abcdef", sources=None):
    """The comparison of two seeds of each config."""
    result, histories = evaluate("greedy", games=2), {}
    for run in range(2 * len(configs)):
        source = {"net": {"file": "net.py", "text": sources[run // 2]}} if sources else {}
        histories[run] = History(configs[run // 2] | {"seed": run}, 1, source=source)
    comparison = Comparison([replace(result, agent=labels[run]) for run in histories], histories)
    names = [method.name.removesuffix(" (2 seeds)") for method in comparison.methods]
    return names, comparison.naming_notes


def test_a_method_is_named_by_the_keys_in_which_it_differs():
    wide, own = {"width": 64, "keep": 1}, {"width": 32, "policy_kwargs": {"gru": True}}
    assert named([wide, wide | {"width": 32}]) == (["width=64", "width=32"], [])
    assert named([own, own | {"policy_kwargs": {"gru": False}}])[0][1] == "policy_kwargs.gru=false"
    many = [dict.fromkeys(("view", "stock", "repeats", "gamma"), word) for word in "xy"]
    note = "The methods also differ in stock, repeats, gamma."
    assert named(many) == (["view=x", "view=y"], [note])


def test_methods_that_differ_only_in_their_source_are_named_by_their_runs():
    def names(*runs):
        return named([{}, {}], runs, sources=["one", "two"])[0]

    assert names("a/10", "a/11", "s-1-wide", "s-2-wide") == ["a/*", "s-*-wide"]
    assert names("run-1", "run-2", "run-3", "run-4") == ["run-1 and others", "run-3 and others"]


def test_plots_draw_the_ceiling_and_win_rate_against_budget(tmp_path, records_of, ship_verdicts):
    weak, strong = (records_of(name, games=20, name="planner") for name in ("greedy", "tips"))
    marked = [r | {"budget": 1000} for r in strong] + [r | {"budget": 10} for r in weak]
    write(tmp_path / "budgets.jsonl", marked)
    verdicts = ["won"] * 20
    verdicts[next(n for n in range(20) if not (weak[n]["won"] or strong[n]["won"]))] = "lost"
    ship_verdicts(verdicts)
    results = results_in(tmp_path / "budgets.jsonl")
    panels = [[("planner", result) for result in results]]
    others = [evaluate("random", games=2, split="validation"), evaluate("random", games=1)]
    axes = plots.scores([panels[0] + [("random", each) for each in others]]).axes[0]
    marks = [(x, (low + high) / 2) for (x, low), (_, high) in axes.collections[-1].get_segments()]
    assert marks == [(0.95, 0), (0.95, 1), (others[1].ceiling[1], 3)]
    points = plots.budgets(panels).axes[0].lines[0].get_xydata().tolist()
    assert points == [[10, results[1].win_rate], [1000, results[0].win_rate]]


@pytest.mark.slow
def test_no_label_overlaps_another(monkeypatch):
    greedy, strict = evaluate("greedy", games=9), evaluate("greedy", games=9, rules="strict")
    budgets = [replace(greedy, agent="planner", budget=each) for each in (1, 1000, 1100, 30_000)]
    runs = [replace(greedy, agent=f"runs/a-sweep-with-a-long-name/width-{n}") for n in range(25)]
    curve = [(0, 0.0, 0.0), (12_500_000, 6000.0, 0.2)]
    trainings = {n: history_of(0, n, curve) for n in range(25)}
    results = [*runs, *budgets, strict, replace(strict, view="table")]
    drawn, usual = [], RendererAgg.draw_text

    def note(renderer, *args, mtext=None, **options):
        drawn.append(mtext)
        usual(renderer, *args, mtext=mtext, **options)

    def check(figure):
        drawn.clear()
        FigureCanvasAgg(figure).draw()
        texts = [text for text in dict.fromkeys(drawn) if text]
        texts += [t for a in figure.axes if a.get_legend() for t in a.get_legend().get_texts()]
        boxes = {text: text.get_window_extent() for text in texts}
        assert len(boxes) > 8 and all(figure.bbox.contains(*box.p0) for box in boxes.values())
        return [(a, b) for a, b in combinations(boxes, 2) if boxes[a].overlaps(boxes[b])]

    monkeypatch.setattr(RendererAgg, "draw_text", note)
    monkeypatch.setattr(
        plots, "_saved", lambda figure, kind: check(figure) if kind == "png" else []
    )
    assert list(plots.render_plots(Comparison(results, trainings)).values()) == [[]] * 6


def make_run(name, weights="standard", steps=100, **config):
    """Shipped weights, as a run of this config that has taken `steps` of its 100."""
    Path(name).mkdir()
    with shipped_path(f"{weights}.safetensors") as path:
        shutil.copy(path, f"{name}/best.safetensors")
    History({"steps": 100} | config, steps, curve=[Point(steps, 1.5, 0.25)]).write(Path(name))


def test_only_finished_runs_of_one_experiment_are_averaged(compared, command):
    make_run("run-1", seed=1)
    make_run("run-2", seed=2, threads=2)
    make_run("stopped", steps=10, seed=3)
    make_run("other", seed=4, stall_limit=5)
    names = "run-1", "ppo", "stopped", "other", "run-2"
    report = compared(*names, "--games=4")
    assert [group["runs"] for group in report["across_seeds"]] == [["run-1", "run-2"]]
    assert [row["unfinished_run"] for row in report["results"]] == [n == "stopped" for n in names]
    assert "stopped (unfinished run)" in command("eval", "stopped", "--games=1").out
    with Path("report/learning-curves.csv").open(newline="") as file:
        curves = {row.pop("run"): row for row in csv.DictReader(file)}
    point = {"experiment": "0", "seed": "2", "steps": "100", "seconds": "1.5", "win_rate": "0.25"}
    assert curves["run-2"] == point | {"cards_home": "", "rules": ""} and "ppo" in curves


def test_two_methods_are_tested_over_their_seeds():
    tips = evaluate("tips", games=50)
    results = [
        replace(tips, agent=f"{'ab'[n // 3]}/{n}", outcomes=tips.outcomes[:games])
        for n, games in enumerate((20, 30, 40, 5, 10, 50))
    ]
    histories = {n: history_of(n, 16 if n < 3 else 32, [(1, 1, 0)]) for n in range(6)}
    comparison = Comparison(results, histories)
    (pair,) = method_rows(comparison)
    rates = [[result.win_rate for result in runs] for runs in (results[:3], results[3:])]
    variances = [statistics.variance(each) / 3 for each in rates]
    freedom = sum(variances) ** 2 / sum(each**2 / 2 for each in variances)
    assert pair["difference"] == pytest.approx(abs(sum(rates[0]) - sum(rates[1])) / 3)
    t = pair["difference"] / sum(variances) ** 0.5
    assert t > 0 and pair["p"] == pytest.approx(2 * scipy.stats.t.sf(t, freedom))
    assert pair["difference_low"] < pair["difference"] < pair["difference_high"]
    (text,) = map(as_text, short_tables(comparison))
    (row,) = (line for line in text.splitlines() if line.startswith(pair["against_method"]))
    assert f"{-100 * pair['difference']:.1f} ±" in row


def test_seeds_that_all_score_the_same_claim_no_certainty():
    histories = {n: history_of(n, n // 2, [(1, 1, 0)]) for n in range(4)}
    comparison = Comparison([evaluate("tips", games=10)] * 4, histories)
    (pair,) = method_rows(comparison)
    assert (pair["difference"], pair["difference_low"], pair["p"]) == (0, None, None)
    rows = map(seed_row, comparison.methods)
    assert [(row["mean_low"], row["mean_high"]) for row in rows] == [(None, None)] * 2


@pytest.mark.slow
def test_a_terminal_gets_one_short_table_and_the_files_the_rest(compared, command, records_of):
    write(
        "table.jsonl", records_of("random", games=10, view="table", name="a-long-name-of-an-agent")
    )
    entries = "table.jsonl", "random", "greedy", "tips"
    lines = command("compare", *entries).out.splitlines()
    assert sum(line.startswith("agent") for line in lines) == 1 and max(map(len, lines)) <= 80
    assert any(line.split()[:2] == ["a-long-name-of-an-agent", "table"] for line in lines)
    pairs = compared(*entries)["pairs"]
    (pair,) = (each for each in pairs if (each["agent"], each["against"]) == ("tips", "random"))
    (row,) = (line for line in lines if line.startswith("random"))
    assert f"{-100 * pair['difference']:.1f} ±" in row and len(pairs) == 6
    assert "time a game" in Path("report/comparison.md").read_text()


def test_the_names_of_a_sweep_fit_a_terminal_whole(command):
    names = [
        f"policy_kwargs.hidden-{size}_and-more_seed-{seed}" for size in (8, 256) for seed in (0, 1)
    ]
    for number, name in enumerate(names):
        make_run(name, seed=number % 2, width=number // 2)
    printed = command("compare", *names, "--games=2").out
    assert max(map(len, printed.splitlines())) <= 80
    assert {*names, "width=1"} <= set(printed.split())


def test_each_row_says_which_house_rules(compared, command, records_of):
    house = [{"draw": 2}, {"preset": "strict", "draw": 2}]
    write("house.jsonl", [*(records_of("greedy", games=1, rules=rules)[0] for rules in house)])
    compared("house.jsonl")
    for text in (command("compare", "house.jsonl").out, Path("report/comparison.md").read_text()):
        first, second = (line for line in text.splitlines() if "greedy" in line and "draw=" in line)
        assert "standard + draw=2" in first and "strict + draw=2" in second


def test_under_casino_the_paired_test_is_of_dollars(compared, command):
    results = [evaluate(name, rules="casino", games=30) for name in ("greedy", "random")]
    greedy, random = (5 * result.per_game["cards_home"] - 52 for result in results)
    words = "random", "greedy", "--rules=casino", "--games=30"
    (pair,) = compared(*words)["pairs"]
    test = scipy.stats.ttest_rel(greedy, random)
    assert (pair["agent"], pair["score"]) == ("greedy", "mean_dollars")
    assert [pair[key] for key in ("difference", "difference_low", "difference_high", "p")] == (
        pytest.approx([(greedy - random).mean(), *test.confidence_interval(), test.pvalue])
    )
    printed = command("compare", *words).out
    assert f"{(random - greedy).mean():.2f} ±" in printed
    page = Path("report/comparison.md").read_text()
    assert "dollars ahead" in page and "1/14" not in page and "quoted" not in page
    assert "quoted" not in printed
    axes = plots.scores([[("greedy", results[0])]]).axes[0]
    assert axes.patches[0].get_width() == pytest.approx(greedy.mean())


def test_under_casino_seeds_and_methods_are_compared_in_dollars():
    players = [(name, games) for name in ("random", "greedy") for games in (10, 20)]
    results = [evaluate(name, rules="casino", games=games) for name, games in players]
    histories = {n: history_of(n, n // 2, [(1, 1, 0)]) for n in range(4)}
    (pair,) = method_rows(Comparison(results, histories))
    gains = [result.mean_dollars for result in results]
    test = scipy.stats.ttest_ind(gains[2:], gains[:2], equal_var=False)
    assert pair["difference"] == pytest.approx((sum(gains[2:]) - sum(gains[:2])) / 2)
    assert (pair["difference_high"], pair["p"]) == pytest.approx(
        (test.confidence_interval().high, test.pvalue)
    )


def test_the_solver_has_no_dollars_as_it_does_not_play_lost_deals(compared, command):
    command("solve", "--rules=casino", "--games=3", "--workers=1", "--out=solved.jsonl")
    report = compared("solved.jsonl", "greedy")
    assert [row["mean_dollars"] is None for row in report["results"]] == [True, False]
    assert report["pairs"] == []


def test_several_rules_give_a_table_of_agents_by_rules(compared, command):
    words = "greedy", "tips", "--games=5", "--rules=strict", "--rules=casino", "--rules=strict"
    greedy, _ = compared(*words)["by_rules"]
    strict, casino = (evaluate("greedy", games=5, rules=rules) for rules in ("strict", "casino"))
    assert (greedy["strict low"], greedy["strict high"]) == strict.interval
    assert greedy["casino"] == casino.mean_dollars
    assert r"casino (\$)" in Path("report/comparison.tex").read_text()
    assert command("eval", "greedy", "--rules=strict", "--rules=casino").status != 0


def test_a_name_stays_text_in_latex():
    rows = [{"name": name} for name in ("a", r"\input{x}_%", "[1] & *", "* b")]
    lines = as_latex(Table("A\ntitle", rows, {"name": str})).splitlines()
    assert lines[0] == r"% A\ntitle" and r"\textbackslash{}input\{x\}\_\%" in lines[-5]
    assert lines[-4].startswith(r" {}[1] \& *") and lines[-3].startswith(" {}* b")


def test_records_under_moves_are_paired_with_first_once(compared):
    for name in ("a", "b"):
        evaluate("random", encoding="moves", games=20, name=name, out=f"{name}.jsonl")
    report = compared("a.jsonl", "b.jsonl")
    first = evaluate("first", games=20).win_rate
    assert [row["baseline_win_rate"] for row in report["results"]] == [first, first]
    pairs = [{pair["agent"], pair["against"]} for pair in report["pairs"]]
    assert pairs == [{"a", "b"}, {"a", "first"}, {"b", "first"}]
    assert len(compared("a.jsonl", "first")["pairs"]) == 1


STOPS = """
class Agent:
    view, stock, batch_size = "memory", "reach", 2
    chunks = 0

    def act(self, turn):
        self.chunks += turn.steps.max() == 0
        if self.chunks == 3:
            raise KeyboardInterrupt
        return turn.masks.argmax(axis=1)
"""


def test_ctrl_c_shows_the_games_so_far_and_writes_no_report(command):
    Path("stops.py").write_text(STOPS)
    ran = command("compare", "greedy", "stops.py:Agent", "tips", "--games=6", "--out=report")
    rows = [line.split()[:3] for line in ran.out.splitlines()]
    assert ["stops.py:Agent", "(partial)", "4"] in rows and "tips" not in ran.out
    assert any(row[:2] == ["greedy", "6"] for row in rows)
    assert ran.status == 130 and "--resume" in ran.err
    assert not list(Path("report").glob("comparison.*"))


def test_a_report_that_is_stopped_between_its_files_is_still_replaced(compared, monkeypatch):
    compared("greedy", "tips", "--games=2")
    rename, renamed = os.replace, []

    def stop_at_the_second(source, target):
        if not Path(target).name.startswith("."):
            renamed.append(target)
            if len(renamed) == 2:
                raise KeyboardInterrupt
        rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(AssertionError, match="interrupted"):
        patch.setattr(os, "replace", stop_at_the_second)
        compared("random", "--games=2")
    assert not Path("report/pairs.csv").exists()
    assert compared("tips", "--games=2")["results"][0]["agent"] == "tips"


def test_deals_that_were_asked_for_and_are_missing_are_an_error(command, records_of):
    records = records_of("tips", games=20)
    write("wins.jsonl", [record for record in records if record["won"]])
    ran = command("compare", "wins.jsonl", "--split=test", "--games=20")
    lost = sum(not record["won"] for record in records)
    assert ran.status == 1 and f"on {lost} of the 20 deals" in ran.err
    assert "suite" not in command("compare", "wins.jsonl", "greedy").out
    evaluate("tips", games=20, winnable_only=True, out="winnable.jsonl")
    assert command("compare", "winnable.jsonl", "--games=20").status == 0


def test_late_starts_are_counted_apart(compared, command):
    env, records = gym.make("Canfield-v0"), []
    for deal in load_deals("test", 3):
        line = solve(deal).moves or ["draw"] * 14
        _, info = env.reset(options={"deal": deal, "moves": line[: len(line) * 3 // 4]})
        env.step(info["action_mask"].argmax())
        records.append(env.unwrapped.record())
    write("late.jsonl", records)
    report = compared("late.jsonl", "greedy")
    late = report["results"][0]
    assert (late["deals"], late["p_above_1_in_14"], late["ceiling_low"]) == (
        "late starts",
        None,
        None,
    )
    assert late["label"] == "late (late starts)"
    assert late["label"] not in [
        pair[side] for pair in report["pairs"] for side in ("agent", "against")
    ]
    table = command("compare", "late.jsonl", "greedy").out.partition("Win rates on late starts")[2]
    assert table and "quoted" not in table and "greedy" not in table


def test_namesakes_are_told_apart(compared, records_of):
    write("table.jsonl", records_of("greedy", games=2, view="table"))
    write("memory.jsonl", records_of("greedy", games=2))
    assert [
        row["label"] for row in compared("table.jsonl", "memory.jsonl", "greedy")["results"]
    ] == [
        "greedy (table, press)",
        "greedy (memory, reach) (#2)",
        "greedy (memory, reach) (#3)",
    ]


def test_the_report_is_written_though_nobody_reads_the_tables(command, compared):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed, redirect_stdout(closed):
        assert command("compare", "greedy", "--games=2", "--out=report").status == 1
    (result,) = json.loads(Path("report/comparison.json").read_text())["results"]
    assert result["games"] == 2
