"""The quoted human win rates, and the tracks on which each is a proper reference."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Quoted:
    """A win rate that others state for the standard rules, with no sample size."""

    who: str
    rate: float
    source: str
    views: tuple[str, ...]


PEOPLE = Quoted("people, 1 in 14", 1 / 14, "solitairebliss.com/canfield", ("table", "memory"))
SKILLED_PEOPLE = Quoted("skilled people", 0.35, "politaire.com/article/canfield.html", ("memory",))
QUOTED = (PEOPLE, SKILLED_PEOPLE)
