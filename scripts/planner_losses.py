"""Count the reasons why the planner lost deals that could have been won.

Give it the records of `canfield eval planner --out FILE`. In each such game it finds the plan that
threw the win away, and tries that plan and its rivals on fresh orders of the hidden cards.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import islice, pairwise

from canfield_agents.network.weights import read_shipped, shipped_name
from canfield_agents.planner.search import LineSearch, hidden_cards, sample_deals
from canfield_env import CanfieldError, Game, Rules, solve
from canfield_env.cards import deal_text
from canfield_env.engine.state import Position
from canfield_env.engine.stock import draws_per_pass
from canfield_env.game.game import engine_state, replay
from canfield_env.game.records import Record, read_records
from canfield_env.solver.solving import Solver

WIDER = 5  # times the budget
CLEARLY_BETTER = 0.03
NODES_PER_SAMPLE = 20_000
NODES_FOR_THE_TRUTH = 1_000_000
# Keys of samples that the planner never used. The best rival is picked on one set, and scored on
# another.
PICKING, SCORING = range(10**6, 10**6 + 50), range(10**7, 10**7 + 400)


SOLVER = Solver(NODES_PER_SAMPLE)


@cache
def line_search(rules: Rules, budget: int) -> LineSearch:
    return LineSearch(read_shipped(shipped_name(rules)).network(), rules, budget)


def turning_points(record: Record) -> Iterator[Game]:
    """Yield the game at the start of each plan."""
    look = draws_per_pass(record.rules.draw)
    game = replay(deal_text(record.deal), record.rules, record.moves[:look])
    yield game.clone()
    for move in record.moves[look:]:
        reserve = len(game.layout().reserve)
        game.play(move)
        if len(game.layout().reserve) < reserve and hidden_cards(reserve, record.rules):
            yield game.clone()


def is_winnable(game: Game) -> bool:
    return solve(game, max_nodes=NODES_FOR_THE_TRUTH).verdict == "won"


def share_won(before: Game, after: Position, keys: range) -> float:
    deals = sample_deals(*engine_state(before), keys)
    return sum(SOLVER.wins(after, deal, before.rules) for deal in deals) / len(deals)


def best_share(before: Game, budget: int) -> float:
    lines = line_search(before.rules, budget).network_lines(*engine_state(before.sample_hidden(0)))
    ends = [each.end for each in lines]
    best = max(ends, key=lambda end: share_won(before, end, PICKING), default=None)
    return 0 if best is None else share_won(before, best, SCORING)


def cause_of_loss(record: Record) -> str:
    if record.rules.auto_fill and record.rules.auto_home:
        raise CanfieldError("under these rules a plan may end in another position in each order")
    games = list(turning_points(record))
    if not is_winnable(games[0]):
        return "no win is known"
    for before, after in pairwise(games):
        if not is_winnable(after):
            bar = share_won(before, engine_state(after)[0], SCORING) + CLEARLY_BETTER
            if best_share(before, record.fields["budget"]) > bar:
                return "value: a clearly better line was found, and passed over"
            if best_share(before, record.fields["budget"] * WIDER) > bar:
                return "search: a wider one finds a clearly better line"
            return "guess: no line found was clearly better"
    return "search: no way on was found"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records")
    parser.add_argument("--games", type=int, help="only the first so many")
    args = parser.parse_args()
    try:
        records = islice(read_records(args.records), args.games)
        causes = Counter("won" if each.won else cause_of_loss(each) for each in records)
    except CanfieldError as error:
        parser.error(str(error))
    for cause, games in causes.most_common():
        print(f"{games:6}  {cause}")


if __name__ == "__main__":
    main()
