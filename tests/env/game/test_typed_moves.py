import pytest

from canfield_env import CanfieldError, Game
from canfield_env.game.notation import parse_typed_moves
from canfield_env.game.replies import read_reply
from games import deal_with

GAME = Game(deal_with(base="7C", columns="9H 8S 9D 7H", reserve="8C 6S 2H"))
TYPED = {
    "draw": ["d", "DRAW", "draw once", "1", "[1]"],
    "draw draw draw": ["d 3", "d3", "draw 3", "draw x3", "Draw 3 times"],
    "draw draw AS-2H": ["draw 2 times, then AS-2H", "draw twice then AS 2H"],
    "7H-8S": ["7H-8S", "7h 8s", "7♥ 8♠", "7h, 8s", "7H -> 8S", "7h on 8s"],
    "AS-2H": ["as 2h"],
    "TD-JS": ["10d js"],
    "7H-home": ["7h", "7H home", "7h to home"],
    "9D-space": ["9d space", "9D into a space"],
}


def meant(text, parse=parse_typed_moves):
    return " ".join(parse(text, GAME.legal_moves(), GAME.layout()))


@pytest.mark.parametrize(("moves", "forms"), TYPED.items())
def test_each_form_counts_when_typed_and_at_the_end_of_a_reply(moves, forms):
    for form in forms:
        replies = [form, f"8C-9H is worse.\r\n**Move:** `{form}`.\n\n", f"<answer>{form}</answer>"]
        assert {meant(form), *(meant(reply, read_reply) for reply in replies)} == {moves}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0", "no move 0"),
        ("99", "no move 99"),
        ("d 101", "from 1 to 100"),
        ("8s", "say which: 8S-9"),
        ("9h", "9H has no move now"),
        ("7h 9s", "never goes on"),
        ("7h there", "not a card"),
    ],
)
def test_a_bad_move_says_why(text, cause):
    with pytest.raises(CanfieldError, match=cause):
        meant(text)


@pytest.mark.parametrize("text", ["", "undo", "-", "drawn", "9" * 5000])
def test_other_text_is_no_move(text):
    assert meant(text) == ""
