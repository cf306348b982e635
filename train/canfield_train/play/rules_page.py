"""The rules in play, in words for someone who has never played."""

from canfield_env.game import refusals
from canfield_env.rules import Rules


def rules_page(rules: Rules) -> str:
    """A title, and then a paragraph a line."""
    whole, waste_only = rules.groups == "whole", rules.spaces == "waste"
    paragraphs = [
        [
            "send all 52 cards home, to the four foundations at the top right",
            f"{refusals.FOUNDATIONS_BUILD_UP}, the rank of the card that began there",
            "an ace follows a king",
        ],
        [
            "the four columns below them build down in alternating colours",
            "a king goes on an ace",
            refusals.WHOLE_COLUMNS if whole else "a card moves with all that lies on it",
            "" if rules.build_on_base else refusals.NOTHING_ON_THE_BASE,
        ],
        [
            "the top card of the reserve and of the waste can go home or to a column",
            "a draw turns three cards from the stock onto the waste",
            "on an empty stock it turns the waste back, as often as you like",
        ],
        [
            "a space is an empty column",
            refusals.RESERVE_FIRST + (", and it does so by itself" if rules.auto_fill else ""),
            refusals.WASTE_INTO_SPACES if waste_only else "after the reserve, you choose the card",
        ],
        [
            "a foundation's top card may come back to a column"
            if rules.worry_back
            else refusals.NO_WORRYING_BACK,
            "a column's top card goes home by itself once it fits there and every card that "
            "could be built on it is home"
            if rules.auto_home
            else "",
        ],
    ]
    lines = (" ".join(map(sentence, filter(None, paragraph))) for paragraph in paragraphs)
    return "\n\n".join([f"Canfield under {rules.name or 'house'} rules", *lines])


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:].removesuffix('.')}."
