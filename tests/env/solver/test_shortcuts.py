"""Each shortcut against the search without it."""

import random
from collections import Counter
from dataclasses import dataclass
from functools import cache

import pytest

from canfield_env import Game, Rules, solve
from canfield_env.engine.actions import DRAW
from canfield_env.engine.legal import card_moves
from canfield_env.engine.state import rule_flags
from canfield_env.game.game import engine_state, play_action, replay
from canfield_env.rules import PRESETS
from canfield_env.solver import shortcuts
from canfield_env.solver.relaxation import is_lost_in_relaxation, lock_talon, relax
from canfield_env.solver.search import new_workspace
from canfield_env.solver.shortcuts import ALL_SHORTCUTS, proved_shortcuts, runs_out_of_passes
from canfield_env.solver.solving import Solver
from canfield_env.solver.transpositions import clear_table
from games import LATER_MIXES, RULE_MIXES, STANDARD_WINS, deal_with, easy_deal, random_deal

LIMIT = 4000
USED_UNDER = {
    "standard": "REACH TWINS LATE_SPLIT RELAXATION LOCKS",
    "strict": "REACH SAFE_HOME EARLY_FILL KNOTS RELAXATION LOCKS",
    "published": "REACH SAFE_HOME TWINS LATE_SPLIT RELAXATION LOCKS",
    "published-whole": "REACH SAFE_HOME RELAXATION LOCKS",
    "draw-one": "REACH TWINS LATE_SPLIT RELAXATION",
    "classic": "REACH SAFE_HOME RELAXATION LOCKS RUNS",
    "rainfall": "REACH SAFE_HOME DEADLINE RUNS",
    "casino": "REACH SAFE_HOME DEADLINE RUNS",
    "superior": "REACH SAFE_HOME RELAXATION LOCKS RUNS",
}


def blunder(game, rng):
    """Make a random card move, if there is one."""
    moves = card_moves(*engine_state(game), rule_flags(game.rules), True)
    actions = [a for a in range(DRAW) if moves[a % 4] >> a // 4 & 1]
    if actions:
        play_action(game, rng.choice(actions))


@cache
def close_calls(rules, count):
    """Return games after part of a win and then random moves, which may have lost them."""
    rng, games, solver = random.Random(str(rules)), [], Solver(1000)
    while len(games) < count:
        seed = rng.random()
        deal = easy_deal(seed, swaps=3 + 4 * rules.passes) if rules.passes else random_deal(seed)
        moves = solver.solve(Game(deal, rules)).moves
        if not moves and rules.passes and rng.random() < 0.7:  # or there would be few wins
            continue
        game = replay(deal, rules, moves[: int(len(moves) * rng.random() ** 2)])
        for _ in range(rng.randrange(40 if rules.name == "draw-one" else 8) if moves else 0):
            blunder(game, rng)
        games.append(game)
    return games


@cache
def verdicts_and_nodes(rules, count, wanted):
    solver = Solver(LIMIT, shortcuts=wanted)
    return [(solver.decide(game), solver.nodes) for game in close_calls(rules, count)]


def agreements(rules, count, fewer_shortcuts):
    """Count how often both searches gave each verdict, and how often their work differed."""
    full = verdicts_and_nodes(rules, count, ALL_SHORTCUTS)
    reduced = verdicts_and_nodes(rules, count, fewer_shortcuts)
    counts = Counter()
    for game, one, other in zip(close_calls(rules, count), full, reduced, strict=True):
        verdicts, nodes = map(set, zip(one, other, strict=True))
        assert verdicts != {"won", "lost"}, game.record()
        if len(verdicts) == 1:
            counts.update(verdicts)
        counts["differed"] += len(nodes) == 2
    return counts


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "name"), [(p, name) for p, names in USED_UNDER.items() for name in names.split()]
)
def test_a_shortcut_changes_the_work_but_no_verdict(preset, name):
    counts = agreements(PRESETS[preset], 200, ALL_SHORTCUTS & ~getattr(shortcuts, name))
    assert counts["won"] >= 50
    assert counts["lost"] >= (5 if preset == "draw-one" else 15)  # which forgives most blunders
    assert counts["differed"] > 0


@pytest.mark.parametrize("preset", PRESETS)
def test_no_other_shortcut_is_used(preset):
    used = sum(getattr(shortcuts, name) for name in USED_UNDER[preset].split())
    assert proved_shortcuts(PRESETS[preset]) == used


@pytest.mark.slow
@pytest.mark.parametrize("mixes", [RULE_MIXES, LATER_MIXES], ids=["first", "later"])
def test_all_shortcuts_agree_with_none_under_every_mix_of_rules(mixes):
    counts = sum((agreements(rules, 10, 0) for rules in mixes), Counter())
    assert counts["won"] >= 100
    assert counts["lost"] >= 50


def moves_called_lost(game, moves, workspace):
    """Return the moves, by number, before which the relaxation or the deadline proves a loss."""
    state, rules, found = workspace.search[0].relaxation, rule_flags(game.rules), []
    relaxed_stack, buckets = workspace.relaxed_stack, workspace.relaxed_buckets
    sweep = workspace.search[0].sweep
    clear_table(state.transpositions, buckets)
    for number, move in enumerate(moves):
        if move != "draw":
            position, deal = engine_state(game)
            relax(relaxed_stack[0], position, deal, rules)
            lock_talon(relaxed_stack[0], position, deal, rules)
            found += [number] * is_lost_in_relaxation(
                state, relaxed_stack, buckets, deal, rules, LIMIT
            )
            if game.rules.passes and runs_out_of_passes(sweep, position, deal, rules):
                found.append(number)
        game.play(move)
    assert game.won
    return found


@pytest.mark.slow
def test_no_position_on_a_known_win_is_proved_lost():
    workspace = new_workspace(LIMIT)
    for record in STANDARD_WINS[::4]:
        assert moves_called_lost(Game(record["deal"]), record["moves"], workspace) == []
    plain = Solver(LIMIT, shortcuts=shortcuts.REACH | shortcuts.TWINS)
    solved = [
        (game, plain.solve(game))
        for rules in RULE_MIXES + LATER_MIXES
        for game in close_calls(rules, 10)[:5]
    ]
    wins = [(game, solution.moves) for game, solution in solved if solution.verdict == "won"]
    assert len(wins) >= 100
    for game, moves in wins:
        assert moves_called_lost(game.clone(), moves, workspace) == [], game.record()


@pytest.mark.parametrize(
    "deal",
    [
        "9H JH 5C 9C KD TS TC AC QS 3S 7D 4D QC 7H JS QH 2H AD KS 6H 8D AH 7S 5D 6S 9D "
        "6C KH 6D 3H KC 8C JC TH 5S 2D 5H 4C QD JD 8H 3D 9S 4H AS TD 3C 2S 7C 2C 8S 4S",
        "4H 6S 4D 5H JD AC 5C KH 6D KS 8C 3S QH 3D 8H 8S 9C AS 6C 2H 4C 7H TS 7C 7D 2D "
        "QC 9H 7S 3H 3C 5D TC KC 9D TD KD 8D QD 9S 5S JS 6H QS 4S TH AH 2C JH AD 2S JC",
    ],
)
def test_a_reserve_card_that_fits_home_may_be_needed_at_the_head_of_a_column(deal):
    assert solve(deal, "standard").verdict == "won"


def test_a_card_over_the_base_of_its_own_suit_is_a_knot():
    game = Game(deal_with(base="7C", columns="7H 6S 5H", reserve="KC"), "strict")
    game.play("6S-7H")
    game.play("5H-6S")
    solution = solve(game)
    assert (solution.verdict, solution.nodes) == ("lost", 1)


def test_an_automatic_move_that_waits_at_the_deal_is_made_first():
    rules = Rules(worry_back=False, auto_home=True, build_on_base=False)
    deals = (random_deal(seed) for seed in range(300))
    waiting = [deal for deal in deals if deal[39] in deal[42:54:3]]
    wins = [found for deal in waiting if (found := solve(deal, rules, max_nodes=LIMIT)).moves]
    assert len(wins) >= 20
    for solution in wins:
        assert solution.moves[0] == "draw"
        assert replay(solution.record()["deal"], rules, solution.moves).won


@pytest.mark.slow
def test_twins_swap_within_columns_of_a_full_turn_and_more():
    """Such columns hold both twins, which cannot swap without the help of another column."""
    solver, tried = Solver(10_000), 0
    for record in STANDARD_WINS:
        game = Game(record["deal"])
        for move in record["moves"] if record["longest_column"] > 26 else []:
            game.play(move)
            columns = engine_state(game)[0].columns
            if move != "draw" and max(int(c).bit_count() for c in columns) >= 26 and tried < 1500:
                solution, after = solver.solve(game), game.clone()
                for later in solution.moves if tried % 10 == 0 else []:
                    after.play(later)
                assert solution.verdict == "won"
                assert after.won or tried % 10
                tried += 1
    assert tried >= 200


def test_no_shortcut_is_taken_under_a_rule_that_the_proofs_do_not_cover():
    @dataclass(frozen=True, kw_only=True)
    class WithANewField(Rules):
        jokers: int = 0

    assert all(map(proved_shortcuts, RULE_MIXES + LATER_MIXES))
    assert proved_shortcuts(WithANewField()) == proved_shortcuts(Rules())
    assert proved_shortcuts(WithANewField(jokers=1)) == 0


@pytest.mark.parametrize("size", ["columns", "reserve_size", "ranks", "suits"])
def test_no_shortcut_is_taken_under_a_layout_that_the_proofs_do_not_cover(monkeypatch, size):
    monkeypatch.setitem(shortcuts.PROVED_FOR, size, (5,))
    assert proved_shortcuts(Rules()) == 0


def test_the_most_cards_home_are_those_of_the_search_with_no_shortcut():
    pruned, plain = Solver(LIMIT, shortcuts=shortcuts.FOR_BEST_SCORE), Solver(LIMIT, shortcuts=0)
    games = (Game(random_deal(seed), "casino") for seed in range(150))
    scores = [
        (pruned.most_home, plain.most_home)
        for game in games
        if plain.decide(game) == "lost" and pruned.decide(game) == "lost"
    ]
    assert len(set(scores)) > 5
    assert all(ours == theirs for ours, theirs in scores)
