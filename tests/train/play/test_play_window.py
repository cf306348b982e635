"""What clicks and keys mean, with events handed to a window in memory."""

import subprocess
import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pygame
import pytest

from canfield_env.rendering import places, window
from canfield_env.rendering.places import COLUMNS, FOUNDATIONS, RESERVE, STOCK, WASTE
from canfield_env.rendering.scene import SHEET, pixels, write
from canfield_env.rules import PRESETS
from canfield_train.play import play_window
from canfield_train.play.advice import Advice
from canfield_train.play.play_window import HINTED, PICKED, PlayWindow
from canfield_train.play.session import Session
from games import deal_with
from processes import complaints

DEAL = deal_with(base="7H", columns="9D 8S TC 9H", reserve="8H 7D 2C")
WORDIEST = replace(
    PRESETS["strict"],
    auto_fill=True,
    build_on_base=False,
    groups="top-or-whole",
    passes=12,
    open_reserve=True,
)


class Person:
    def __init__(self, session, clock):
        self.session, self.clock, self.window = session, clock, PlayWindow(session, [])

    @property
    def moves(self):
        return self.session.game.moves

    def mouse(self, kind, point):
        self.window.handle(pygame.event.Event(kind, pos=point, button=pygame.BUTTON_LEFT))

    def click(self, *targets, pause=1):
        for target in targets:
            self.clock.now += pause
            point = self.point_at(target)
            self.mouse(pygame.MOUSEBUTTONDOWN, point)
            self.mouse(pygame.MOUSEBUTTONUP, point)

    def drag(self, card, target):
        self.clock.now += 1
        self.mouse(pygame.MOUSEBUTTONDOWN, self.point_at(card))
        for kind in (pygame.MOUSEMOTION, pygame.MOUSEBUTTONUP):
            self.mouse(kind, self.point_at(target))

    def point_at(self, target):
        if isinstance(target, places.Place):
            return target.rect.center
        return places.run_from(self.window.resting(), target)[0].rect.move(20, 3).topleft

    def key(self, key):
        self.window.handle(pygame.event.Event(pygame.KEYDOWN, key=key))

    def wait(self, seconds):
        for _ in range(seconds):
            self.clock.now += 1
            self.window.tick()

    def glowing(self, colour):
        return [spot.card for spot, glow in self.window.marks() if glow == colour]

    def sees(self, point):
        self.window.show()
        return pygame.display.get_surface().get_at(point)[:3]


@pytest.fixture
def sit_down(records, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(play_window, "time", clock)
    pygame.display.set_mode(places.SIZE)

    def sit_down(deal=DEAL, rules=PRESETS["standard"], moves=()):
        session = sessions.enter_context(closing(Session(rules, records, [("Deal", deal)])))
        for move in moves:
            session.play(move)
        return Person(session, clock)

    with ExitStack() as sessions:
        yield sit_down
    window.close()


def test_a_double_click_sends_a_card_home_and_two_slow_clicks_do_not(sit_down):
    person = sit_down()
    person.click(RESERVE, RESERVE)
    assert (person.moves, person.glowing(PICKED)) == ([], [])
    person.clock.now += 1
    person.click(RESERVE, RESERVE, RESERVE, pause=0.1)
    assert (person.moves, person.glowing(PICKED)) == (["8H-home"], ["7D"])
    person.click("TC", "TC", pause=0.1)
    assert "builds up in suit from the base rank, and 7C is next" in person.window.message


@pytest.mark.parametrize("card", ["9D", "8S"])
def test_under_strict_any_card_picks_its_whole_column(sit_down, card):
    person = sit_down(rules=PRESETS["strict"], moves=["8S-9D"])
    person.click(card)
    assert person.glowing(PICKED) == ["9D", "8S"]
    person.click("TC")
    assert person.moves[-1] == "9D-TC"
    person.drag("8S", "9H")
    assert "only a whole column moves" in person.window.message


def test_under_strict_a_top_card_still_goes_home_alone(sit_down):
    deal = deal_with(base="7H", columns="9S TD 2C 2S", reserve="8H")
    person = sit_down(deal, PRESETS["strict"], ["8H-9S"])
    person.click("8H")
    assert person.glowing(PICKED) == ["8H"]
    person.click("TD", "8H", FOUNDATIONS[0])
    assert person.moves[1:] == ["9S-TD", "8H-home"]


def test_under_classic_a_top_card_moves_alone_and_any_other_with_its_column(sit_down):
    person = sit_down(rules=PRESETS["classic"], moves=["8S-9D", "8H-home", "7D-8S"])
    for card, picked in [("8S", ["9D", "8S", "7D"]), ("7D", ["7D"])]:
        person.click(card)
        assert person.glowing(PICKED) == picked
        person.key(pygame.K_ESCAPE)
    person.click("8S", "TC")
    assert person.moves[-1] == "9D-TC"


def test_an_open_reserve_gives_its_top_card_wherever_it_is_clicked(sit_down):
    person = sit_down(rules=PRESETS["superior"])
    person.click("2C", FOUNDATIONS[0])
    assert person.moves == ["8H-home"]


def test_under_standard_a_card_picks_only_what_lies_on_it(sit_down):
    person = sit_down(moves=["8S-9D"])
    person.click("8S", "9H")
    assert person.moves[-1] == "8S-9H"


def test_refusals_name_the_rule_and_leave_a_hint_standing(sit_down):
    person = sit_down()
    person.session.hint = Advice("draw once, then 8S-9H", ("draw", "8S-9H"))
    person.click("9D", "9H")
    assert "columns build down in alternating colours" in person.window.message
    person.drag("8S", WASTE)
    assert "only to columns and foundations" in person.window.message
    person.click(STOCK)
    assert person.glowing(HINTED) == ["8S", "9H"]
    person.click("8S", "9H")
    assert person.glowing(HINTED) == []


def test_finish_plays_the_game_out_and_a_click_stops_it(sit_down, saved, easy):
    person = sit_down(easy["deal"], moves=["draw"] * 13 + easy["moves"][:12])
    person.key(pygame.K_f)
    person.wait(3)
    person.click(COLUMNS[0])
    person.wait(3)
    assert len(person.moves) == 13 + 12 + 3
    person.key(pygame.K_f)
    person.wait(100)
    assert [(game["won"], game["assisted"]) for game in saved()] == [(True, False)]


def test_the_rules_and_the_notes_are_one_key_away(sit_down):
    person = sit_down()
    for key, point, colour in [
        (pygame.K_r, (940, 690), play_window.BOARD_COLOUR),
        (pygame.K_m, places.NOTEPAD.move(2, 20).topleft, SHEET),
    ]:
        for shown in (True, False):
            person.key(key)
            assert (person.sees(point) == colour) == shown


@pytest.mark.parametrize("rules", [PRESETS["casino"], PRESETS["superior"], WORDIEST], ids=str)
def test_the_wordiest_rules_fit_their_board(sit_down, monkeypatch, rules):
    ends = []
    monkeypatch.setattr(play_window, "write", lambda *words: ends.append(write(*words)) or ends[-1])
    person = sit_down(rules=rules)
    person.key(pygame.K_r)
    person.window.show()
    assert ends[-1].top < play_window.BOARD.bottom


def test_a_large_window_is_drawn_at_its_size(sit_down):
    person = sit_down()
    screen = pygame.display.set_mode((1920, 1440))
    person.window.show()
    drawn = person.window.picture(2)
    assert np.array_equal(pixels(screen)[:1200], pixels(drawn.surface)[:1200])


@pytest.mark.slow
def test_nothing_compiles_once_the_window_is_open(sit_down, records):
    """Loading from numba's cache goes the same way, so this holds with a warm cache too."""
    script = f"""
import multiprocessing, pathlib, pygame
from numba.core.dispatcher import Dispatcher
from canfield_env import Rules
from canfield_env.rendering import window
from canfield_train.play.play_window import PlayWindow
from canfield_train.play.session import Session

def at_the_first_picture(*_):
    window.show, Dispatcher.compile = show, None
    print(len(multiprocessing.active_children()), "at work on hints")
    session.play("8S-9D")
    for key in "m" + "d" * 13 + "ufrrndq":
        pygame.event.post(pygame.event.Event(pygame.KEYDOWN, key=ord(key)))

show, window.show = window.show, at_the_first_picture
session = Session(Rules(), pathlib.Path({str(records)!r}), [("Deal", {DEAL!r})])
PlayWindow(session, []).run()
print(session.title, session.game.moves)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert complaints(done.stderr) == ""
    assert done.stdout.endswith("1 at work on hints\nTest deal 1, standard rules ['draw']\n")
