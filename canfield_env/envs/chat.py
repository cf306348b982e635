"""Canfield in words, for a language model: the prompt, and what a reply plays.

`CanfieldText-v1`, `ChatAgent` and the export of demonstrations all use this. Models that were
trained on these words rely on them, so a change to the prompt needs a new id.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from canfield_env.cards import RANKS, SUITS
from canfield_env.engine.stock import draws_per_pass
from canfield_env.envs.batch import EpisodeBatch
from canfield_env.errors import CanfieldError
from canfield_env.game.notation import move_names
from canfield_env.game.piles import FACE_DOWN, KnownCards, Layout
from canfield_env.game.replies import HOW_TO_ANSWER, read_reply
from canfield_env.game.rules_text import explain_illegal_move, rules_text, sentence
from canfield_env.rules import dollars, dollars_text

Message = dict[str, str]

REACH = "you need not draw: a card that draws can bring to the top may be played at once"
ENDINGS = {
    "won": "You have won.",
    "no_move": "The game is lost: there is no move.",
    "dead_end": "The game is lost: no more progress is possible.",
    "stalled": "The game is lost: too many steps went by without progress.",
}

_SUIT_NAMES = "Clubs", "Diamonds", "Hearts", "Spades"
_OPENINGS = {
    "goal": [
        "this is a card game for one player",
        "a card is a rank of A23456789TJQK and a suit: C and S are black, and D and H are red",
        "you win by sending all 52 cards home, to the four foundations",
        "each foundation takes one suit, from the deal's base rank upwards",
        "an ace follows a king",
    ],
    "columns": [
        "there are four columns, each listed with its top card last",
        "a card goes on a top card that is one rank higher and of the other colour",
        "a king goes on an ace",
        "only the top card of a column can go home",
    ],
    "stock": [
        "the other cards are in three piles: the reserve, the stock and the waste",
        "the top card of the reserve and of the waste can go home or to a column",
        "the card under it is then the top, and no card ever goes back to those piles",
    ],
    "spaces": ["a space is an empty column"],
    "foundations": [],
}
_NOTATION = (
    "A move is written 7H-home, 7H-space, or 7H-8S, which puts 7H on 8S. The game is lost after "
    "{stall_limit} steps in a row without progress. Progress is a card leaving the reserve, the "
    "stock or the waste, or more cards at home than since one last did."
)
_BY_STOCK = {
    "press": "The move draw turns cards from the stock, and is a step too.",
    "reach": f"{sentence(REACH)} The draws are then made for you, so the cards before it end up in "
    "the waste.",
}
_NO_REPEATS = "A move that would lead back to an earlier position is left out of the legal moves."
_DRAWS = (
    "The stock is shown in brackets, one for each draw, and only the last card of a draw comes to "
    "the top. Playing the top of the waste uncovers the card before it. It also shifts all later "
    "cards by one place in the next pass, and so changes which of them can be reached. So of two "
    "cards that you want from the stock, it is often better to play the later one first."
)
_ADVICE = (
    "Most games are lost because the reserve is never emptied. So look for moves that let its top "
    "card be played, or that empty a column. Do not play a card only because you can: a card at "
    "home cannot be built on, and a card on a column covers another."
)


def instructions(episodes: EpisodeBatch, row: int) -> str:
    """Return the rules of a row's game, and how to reply."""
    settings, rules = episodes.settings, episodes.rules_of(row)
    moves = [_NOTATION.format(stall_limit=settings.stall_limit), _BY_STOCK[settings.stock]]
    moves += [_NO_REPEATS] * (settings.repeats == "mask")
    paragraphs = [rules_text(rules, _OPENINGS), " ".join(moves)]
    if rules.draw > 1:
        paragraphs.append(_DRAWS if settings.view != "table" else _DRAWS.partition(". ")[2])
    return "\n\n".join([*paragraphs, _ADVICE, f"You may think first. {HOW_TO_ANSWER}."])


def position_text(episodes: EpisodeBatch, row: int, refusal: str | None = None) -> str:
    """Return all that the view knows of a row's game, and its legal moves or how it ended."""
    layout, known, settings = episodes.layout(row), episodes.known_cards(row), episodes.settings
    stall = f"Steps without progress: {episodes.field('stall')[row]} of {settings.stall_limit}"
    piles = [*_face_up_lines(layout), *_covered_lines(layout, known, settings.view), stall]
    listed = (
        f"[{number}] {move}" + ("" if move == "draw" else f" (from {_pile_of(move[:2], layout)})")
        for number, move in enumerate(episodes.legal_moves(row), 1)
    )
    last = ENDINGS.get(episodes.ending(row) or "") or "\n".join(["Legal moves:", *listed])
    refused = [f"Your last reply was refused. {refusal}"] if refusal else []
    return "\n\n".join([*refused, "\n".join(piles), last])


def messages(episodes: EpisodeBatch, row: int, refusal: str | None = None) -> list[Message]:
    """Return the prompt for a row's next move, as a system message and a user's."""
    return [
        {"role": "system", "content": instructions(episodes, row)},
        {"role": "user", "content": position_text(episodes, row, refusal)},
    ]


def _face_up_lines(layout: Layout) -> Iterator[str]:
    first = RANKS.index(layout.base_rank)
    ranks, home = RANKS[first:] + RANKS[:first], sum(map(len, layout.foundations))
    yield f"Base rank: {layout.base_rank}, so each foundation goes {' '.join(ranks)}"
    gain = dollars(layout.rules, home)
    yield f"Cards home: {home} of 52" + ("" if gain is None else f", for {dollars_text(gain)}")
    for name, suit, pile in zip(_SUIT_NAMES, SUITS, layout.foundations, strict=True):
        needs = f"needs {ranks[len(pile)]}{suit}" if len(pile) < len(ranks) else "complete"
        yield f"{name} foundation: {f'{pile[-1]} on top' if pile else 'empty'}, {needs}"
    for number, column in enumerate(layout.columns, 1):
        yield f"Column {number}: " + (_with_guests(column, layout) if column else "empty")


def _with_guests(column: Sequence[str], layout: Layout) -> str:
    top = column[-1]
    guests = [move[:2] for move in move_names(0) if move.endswith(f"-{top}")]
    is_closed = top[0] == layout.base_rank and not layout.rules.build_on_base
    return f"{' '.join(column)} (takes {'no card' if is_closed else ' or '.join(guests)})"


def _covered_lines(layout: Layout, known: KnownCards, view: str) -> Iterator[str]:
    rules, reserve = layout.rules, layout.reserve
    yield f"Reserve: {_size(reserve)}" + (f", with {reserve[-1]} on top" if reserve else "")
    if len(reserve) > 1 and FACE_DOWN not in reserve:
        yield f"Under it, in order: {' '.join(reserve[-2::-1])}"
    elif known.face_down and not known.unplaced:
        yield f"Under it, in an unknown order: {' '.join(known.face_down)}"

    waste = [card for card in known.waste if card != FACE_DOWN]
    shown = "with its top card last" if len(waste) == len(known.waste) else "of which the last are"
    yield f"Waste: {_size(known.waste)}" + (f", {shown}: {' '.join(waste)}" if waste else "")
    is_seen, draws = set(known.stock) - {FACE_DOWN}, _by_draws(known.stock, rules.draw)
    yield f"Stock: {_size(known.stock)}" + (f", by draws: {draws}" if is_seen else "")
    if view != "table" and layout.passes_left != 1 and waste:
        yield f"Next pass, if none is played: {_by_draws(known.waste + known.stock, rules.draw)}"
    if view != "table" and known.unplaced:
        yield f"Not seen yet: {' '.join(known.unplaced)}"
    if rules.passes:
        yield f"Pass: {rules.passes + 1 - layout.passes_left} of {rules.passes}"


def _size(pile: Sequence[str]) -> str:
    return {0: "empty", 1: "1 card"}.get(len(pile), f"{len(pile)} cards")


def _by_draws(cards: Sequence[str], draw: int) -> str:
    return " ".join(f"({' '.join(cards[at : at + draw])})" for at in range(0, len(cards), draw))


def _pile_of(card: str, layout: Layout) -> str:
    piles = {f"column {number}": pile for number, pile in enumerate(layout.columns, 1)}
    piles |= {"the reserve": layout.reserve, "the waste": layout.waste[-1:]}
    piles["home"] = sum(layout.foundations, ())
    return next((name for name, pile in piles.items() if card in pile), "the stock or waste")


# --- Replies ---


class Choice(NamedTuple):
    """What a reply comes to."""

    actions: list[int]
    """One for each step. A refused reply has one masked action, which changes nothing."""
    move: str | None
    """The last move that was read, even if it is illegal."""
    refusal: str | None = None


def choice_in(reply: str, episodes: EpisodeBatch, row: int) -> Choice:
    """Read a reply to a row's unfinished game, and check all of its moves without making any."""
    legal, moves = episodes.legal_moves(row), []
    try:
        moves = read_reply(reply, legal, episodes.layout(row))
        moves = moves[-1:] if episodes.settings.stock == "reach" else moves
        if moves[0] not in legal:
            raise CanfieldError(
                f"{moves[0]} is not on offer: {_why_illegal(moves[0], episodes, row)}"
            )
        if len(moves) > 1:
            _check_after_draws(moves, episodes, row)
    except CanfieldError as error:
        refusal = sentence(str(error)) + f" {HOW_TO_ANSWER}." * (not moves)
        masked = int(episodes.observe_all(np.array([row])).masks[row].argmin())
        # It may quote the reply, and the observation space holds only ASCII.
        refusal = refusal.encode("ascii", "backslashreplace").decode()
        return Choice([masked], moves[-1] if moves else None, refusal)
    return Choice([episodes.action_of(row, move) for move in moves], moves[-1])


def _check_after_draws(moves: list[str], episodes: EpisodeBatch, row: int) -> None:
    """Raise unless the view can tell that several draws, and any last move, can all be made.

    Trying them out would let a player ask where a hidden card lies, at the cost of one step.
    """
    known, card = episodes.known_cards(row), moves[-1][:2]
    if moves[-1] != "draw" and card not in known.waste + known.stock:
        raise CanfieldError(f"{card} is not shown in the stock or the waste, so draw first")
    game = episodes.game(row)
    for move in moves:
        if move not in game.legal_moves():
            why = explain_illegal_move(move, game.layout(), game.rules)
            raise CanfieldError(f"{move} cannot follow those draws: {why}")
        game.play(move)


def _why_illegal(move: str, episodes: EpisodeBatch, row: int) -> str:
    """Explain why a move is masked, from only what the view knows."""
    if episodes.is_repeat(row, episodes.action_of(row, move)):
        return "it leads back to a position that you have already met"
    game = episodes.game(row)
    if episodes.settings.stock == "reach":
        if move == "draw":
            return REACH
        card, piles = move[:2], game.layout(reveal=True)  # the look has shown the whole stock
        if card in piles.stock + piles.waste:
            for _ in range(2 * draws_per_pass(game.rules.draw)):
                if card in game.layout().waste[-1:]:
                    break
                game.play("draw")
            else:
                return f"draws cannot bring {card} to the top of the waste"
    return explain_illegal_move(move, game.layout(), game.rules)
