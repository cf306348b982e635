"""The rules in words: a description for a new player, and the reason why a move is illegal."""

from collections.abc import Mapping
from dataclasses import fields

from canfield_env.cards import RANKS, SUITS
from canfield_env.game.piles import Layout, Pile
from canfield_env.rules import CASINO_PAYOUT_PER_CARD, CASINO_STAKE, Rules, dollars

FOUNDATIONS_BUILD_UP = "a foundation builds up in suit from the base rank"

# These hold under all rules. Each rule field adds its description to the paragraph of its topic.
_PARAGRAPHS = {
    "goal": [
        "send all 52 cards home, to the four foundations at the top right",
        f"{FOUNDATIONS_BUILD_UP}, the rank of the card that began there",
        "an ace follows a king",
    ],
    "columns": [
        "the four columns below them build down in alternating colours",
        "a king goes on an ace",
    ],
    "stock": ["the top card of the reserve and of the waste can go home or to a column"],
    "spaces": ["a space is an empty column"],
    "foundations": [],
}
_FIELDS = {each.name: each.metadata for each in fields(Rules)}


def rules_text(rules: Rules, openings: Mapping[str, list[str]] = _PARAGRAPHS) -> str:
    """Describe `rules` in a title and a few paragraphs, each on one line.

    `openings` holds the clauses with which each topic's paragraph begins.
    """
    paragraphs = {topic: [*clauses] for topic, clauses in openings.items()}
    for name, about in _FIELDS.items():
        paragraphs[about["topic"]].append(about["words"][getattr(rules, name)])
    if dollars(rules, 0) is not None:
        paragraphs["goal"].append(
            f"you pay ${CASINO_STAKE}, and get ${CASINO_PAYOUT_PER_CARD} for each card home"
        )
    lines = (" ".join(map(sentence, filter(None, each))) for each in paragraphs.values())
    return "\n\n".join([f"Canfield under {rules.name or 'house'} rules", *lines])


def rule_with_setting(rules: Rules, name: str) -> str:
    """Return the description of the rule field `name`, followed by `(name = value)`."""
    value = getattr(rules, name)
    return f"{_FIELDS[name]['words'][value]} ({name} = {str(value).lower()})"


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:].removesuffix('.')}."


# --- Explaining illegal moves ---


def explain_illegal_move(move: str, layout: Layout, rules: Rules) -> str:
    """Return the rule that `move` breaks. The engine must already have found it illegal.

    This reads only `layout`, so given a person's view it cannot reveal a hidden card.
    """
    if not any((layout.stock, layout.waste, layout.reserve, *layout.columns)):
        return "the game is won"
    if move == "draw":
        if layout.waste:
            return f"the last pass through the stock is over (passes = {rules.passes})"
        return "the stock and the waste are both empty"
    card, _, target = move.partition("-")
    column = next((pile for pile in layout.columns if card in pile), ())
    if not column and (why := _why_not_movable(card, target, layout, rules)):
        return why
    if target == "home":
        return _why_not_home(card, column, layout)
    if target == "space":
        return _why_not_into_a_space(card, column, layout, rules)
    return _why_not_onto(card, target, column, layout, rules)


def _why_not_movable(card: str, target: str, layout: Layout, rules: Rules) -> str | None:
    """Return why a card outside the columns cannot leave its pile, or None if it can."""
    foundation = layout.foundations[SUITS.index(card[1])]
    if card in foundation:
        if target == "home":
            return f"{card} is home already"
        if not rules.worry_back:
            return rule_with_setting(rules, "worry_back")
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
        return rule_with_setting(rules, "reserve_first")
    if card in column[:1]:
        return "a whole column does not move into a space"
    return rule_with_setting(
        rules, "spaces" if rules.spaces == "waste" and not layout.reserve else "groups"
    )


def _why_not_onto(card: str, target: str, column: Pile, layout: Layout, rules: Rules) -> str:
    if not any(target in pile[-1:] for pile in layout.columns):
        return f"{target} is not the top card of a column"
    if target in column:
        return "a card does not move within its own column"
    is_base = target[0] == layout.base_rank
    return rule_with_setting(
        rules, "build_on_base" if is_base and not rules.build_on_base else "groups"
    )
