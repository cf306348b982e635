"""The rules in play, in words for someone who has never played."""

from dataclasses import fields

from canfield_env.rules import CASINO_PAYOUT_PER_CARD, CASINO_STAKE, Rules, dollars

FOUNDATIONS_BUILD_UP = "a foundation builds up in suit from the base rank"

# What holds under all rules. Each rule field adds its words to the paragraph of its topic.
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


def rules_text(rules: Rules) -> str:
    """A title, and then a paragraph a line."""
    paragraphs = {topic: [*clauses] for topic, clauses in _PARAGRAPHS.items()}
    for name, about in _FIELDS.items():
        paragraphs[about["topic"]].append(about["words"][getattr(rules, name)])
    if dollars(rules, 0) is not None:
        paragraphs["goal"].append(
            f"you pay ${CASINO_STAKE}, and get ${CASINO_PAYOUT_PER_CARD} for each card home"
        )
    lines = (" ".join(map(sentence, filter(None, each))) for each in paragraphs.values())
    return "\n\n".join([f"Canfield under {rules.name or 'house'} rules", *lines])


def cite(rules: Rules, name: str) -> str:
    """The words of one rule field, with the setting that brings them."""
    value = getattr(rules, name)
    return f"{_FIELDS[name]['words'][value]} ({name} = {str(value).lower()})"


def sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:].removesuffix('.')}."
