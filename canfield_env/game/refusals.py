"""Which rule forbids a move. The engine alone decides that one does; this only finds the words."""

from canfield_env.cards import RANKS, SUITS
from canfield_env.game.piles import Layout, Pile
from canfield_env.game.rules_text import FOUNDATIONS_BUILD_UP, cite
from canfield_env.rules import Rules


def why_refused(move: str, layout: Layout, rules: Rules) -> str:
    """The rule that a refused move breaks. Given what a person sees, it can give no card away."""
    if not any((layout.stock, layout.waste, layout.reserve, *layout.columns)):
        return "the game is won"
    if move == "draw":
        if layout.waste:
            return f"the last pass through the stock is over (passes = {rules.passes})"
        return "the stock and the waste are both empty"
    card, _, target = move.partition("-")
    column = next((pile for pile in layout.columns if card in pile), ())
    if not column and (why := _why_it_stays(card, target, layout, rules)):
        return why
    if target == "home":
        return _why_not_home(card, column, layout)
    if target == "space":
        return _why_not_into_a_space(card, column, layout, rules)
    return _why_not_onto(card, target, column, layout, rules)


def _why_it_stays(card: str, target: str, layout: Layout, rules: Rules) -> str | None:
    """For a card outside the columns; None if it is free to leave its pile."""
    foundation = layout.foundations[SUITS.index(card[1])]
    if card in foundation:
        if target == "home":
            return f"{card} is home already"
        if not rules.worry_back:
            return cite(rules, "worry_back")
        return None if card == foundation[-1] else "only the top card of a foundation comes back"
    if card in layout.reserve[-1:] + layout.waste[-1:]:
        return None
    if card in layout.reserve + layout.waste:
        return f"only the top card of the {'waste' if card in layout.waste else 'reserve'} plays"
    return f"{card} is not face up"


def _why_not_home(card: str, column: Pile, layout: Layout) -> str:
    if card in column[:-1]:
        return f"a foundation takes one card at a time, and {card} is covered"
    height = len(layout.foundations[SUITS.index(card[1])])
    rank = RANKS[(RANKS.index(layout.base_rank) + height) % len(RANKS)]
    return f"{FOUNDATIONS_BUILD_UP}, and {rank}{card[1]} is next"


def _why_not_into_a_space(card: str, column: Pile, layout: Layout, rules: Rules) -> str:
    if all(layout.columns):
        return "no column is empty"
    if layout.reserve and rules.reserve_first:
        return cite(rules, "reserve_first")
    if card in column[:1]:
        return "a whole column does not move into a space"
    return cite(rules, "spaces" if rules.spaces == "waste" and not layout.reserve else "groups")


def _why_not_onto(card: str, target: str, column: Pile, layout: Layout, rules: Rules) -> str:
    if not any(target in pile[-1:] for pile in layout.columns):
        return f"{target} is not the top card of a column"
    if target in column:
        return "a card does not move within its own column"
    is_base = target[0] == layout.base_rank
    return cite(rules, "build_on_base" if is_base and not rules.build_on_base else "groups")
