"""The windows, with real clicks on a virtual screen."""

import json
import os
import shutil
import signal
import subprocess
import time

import numpy as np
import pygame
import pytest
from PIL import ImageGrab

from canfield_env import Game
from canfield_env.rendering import places
from canfield_env.rendering.canvas import Page
from canfield_env.rendering.places import COLUMNS, FOUNDATIONS, RESERVE, SIDE, STOCK
from canfield_env.rendering.scene import base_suit_of, pixels, write
from canfield_train.play import advice
from canfield_train.play.play_window import BOARD_COLOUR, HINTED, PICKED
from canfield_train.play.screen import button_rect
from processes import PATIENCE, complaints

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(
        not (shutil.which("Xvfb") and shutil.which("xdotool")),
        reason="real clicks need Xvfb and xdotool: apt-get install xvfb xdotool",
    ),
]

UNDO, HINT, WINNABLE, SCORE, AGAIN, NEW = (button_rect(at).center for at in range(6))
BACK, NEXT, START, END, PLAY = (button_rect(at).center for at in range(5))


@pytest.fixture(scope="module")
def display():
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1100x850x24", "-nolisten", "tcp"]
    with subprocess.Popen([*command, "-noreset"], stdout=subprocess.PIPE, text=True) as server:
        yield f":{int(server.stdout.readline())}"
        server.terminate()


class Window:
    def __init__(self, process, display):
        self.process, self.display, self.scale = process, display, 1
        self.id = self.until(self.titled_window)
        self.xdotool("windowmove", "--sync", self.id, 0, 0, "windowfocus", self.id)

    def xdotool(self, *words):
        env = os.environ | {"DISPLAY": self.display}
        done = subprocess.run(["xdotool", *map(str, words)], env=env, capture_output=True)
        return done.stdout.decode().strip()

    def titled_window(self):
        """SDL may show a window and replace it at once. Only the one that stays gets a title."""
        found = self.xdotool("search", "--onlyvisible", "--pid", self.process.pid)
        return found and "Canfield" in self.xdotool("getwindowname", found) and found

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (found := condition()):
            assert self.process.poll() is None, self.process.stderr.read()
            assert time.monotonic() < deadline
            time.sleep(0.1)
        return found

    def to(self, point):
        return "mousemove", *(round(at * self.scale) for at in point)

    def click(self, *points, button=1):
        press = "mousedown", button, "mouseup", button
        self.xdotool(*(word for point in points for word in (*self.to(point), *press)))

    def drag(self, start, end):
        self.xdotool(*self.to(start), "mousedown", 1, *self.to(end), "mouseup", 1)

    def until_title(self, part):
        self.until(lambda: part in self.xdotool("getwindowname", self.id))

    def grab(self):
        return ImageGrab.grab((0, 0, *places.SIZE), xdisplay=self.display)

    def until_message(self, text):
        page = Page(pygame.Surface(places.SIZE, depth=32), 1)
        write(page, text, SIDE, (255, 255, 255))
        letters = pixels(page.surface).min(axis=2) > 250
        self.until(lambda: np.asarray(self.grab())[letters].min() > 200)

    def until_colour(self, point, colour):
        self.until(lambda: self.grab().getpixel(point) == pytest.approx(colour, abs=8))


@pytest.fixture
def play(start, display, records):
    def open_window(deal):
        words = "play", "--deal", deal, "--records", records, "--against", "greedy"
        return Window(start(*words, display=display), display)

    return open_window


def clicks_for(game, move):
    if move == "draw":
        return [STOCK.rect.center]
    spots = places.spots_of(game.layout(), base_suit_of(game))
    card, target = move.split("-")
    corners = {spot.card: spot.rect.move(20, 3).topleft for spot in spots}
    corners["home"] = places.home_of(spots, card).rect.center
    corners["space"] = next((s.rect.center for s in spots[::-1] if s.card is None), None)
    return [corners[card], corners[target]]


def glow_of(rect):
    return rect.move(-2, 0).midleft


def test_a_game_with_a_column_of_52_is_won_by_clicks(play, saved, longest):
    window, game, clicks = play(longest["deal"]), Game(longest["deal"]), []
    for move in longest["moves"]:
        clicks += clicks_for(game, move)
        game.play(move)
    window.click(*clicks, NEW)
    window.until_title("Test deal 1")
    window.xdotool("key", "q")
    out, errors = window.process.communicate(timeout=PATIENCE)
    assert (window.process.returncode, complaints(errors)) == (0, "")
    assert "100.0%" in out
    (record,) = saved()
    assert (record["moves"], record["won"], record["assisted"]) == (longest["moves"], True, False)


def test_picking_dragging_undo_and_dealing(play, saved, easy):
    window = play(easy["deal"])
    reserve, home = RESERVE.rect.center, FOUNDATIONS[0].rect.center
    window.click(COLUMNS[0].rect.center)
    window.until_colour(glow_of(COLUMNS[0].rect), PICKED)
    window.click(home)
    window.until_message("2D-home is not a legal move: a foundation builds up in suit")
    window.click(COLUMNS[0].rect.center, reserve, COLUMNS[1].rect.move(0, 300).center)  # 2C on 3D
    window.click(UNDO)
    window.click(reserve, (340, 300), COLUMNS[1].rect.center)  # put down on the felt before 3D
    window.drag(reserve, (340, 300))
    window.drag(reserve, home)
    window.click(reserve, button=3)
    window.xdotool("key", "space")
    window.click(AGAIN)
    window.until_title("try 2")

    window.xdotool("windowsize", "--sync", window.id, 480, 360)
    window.until_colour((700, 500), (0, 0, 0))
    window.scale = 0.5
    window.click(reserve, COLUMNS[1].rect.center, NEW)
    window.until_title("Test deal 1")
    assert [(game["moves"], game["help"], game["attempt"]) for game in saved()] == [
        (["2C-home", "3C-home", "draw"], {"undo": 1}, 1),
        (["2C-3D"], {}, 2),
    ]


def test_questions_are_answered_while_the_window_stays_alive(play, records, saved, easy):
    records.write_text(json.dumps(easy | {"agent": "person"}))  # a deal for the score's agents
    window = play(easy["deal"])
    window.click(HINT, COLUMNS[0].rect.center)
    window.until_colour(glow_of(COLUMNS[0].rect), PICKED)
    window.until_colour(STOCK.rect.move(13, 0).midright, HINTED)
    window.click(WINNABLE)
    window.until_message(advice.can_be_won(Game(easy["deal"])).text)
    window.click(SCORE)
    window.until_colour((940, 690), BOARD_COLOUR)

    # As Ctrl-C does. The score's process is killed, and must leave no semaphore to warn of.
    os.killpg(window.process.pid, signal.SIGINT)
    _, errors = window.process.communicate(timeout=PATIENCE)
    assert complaints(errors) == "canfield: interrupted\n"
    assert saved()[1]["help"] == {"hint": 1, "solver": 1}


def test_a_window_destroyed_from_outside_loses_no_game(play, records, saved, easy):
    window = play(easy["deal"])
    window.click(STOCK.rect.center)
    window.until(records.exists)
    window.xdotool("windowkill", window.id)
    window.process.communicate(timeout=PATIENCE)
    assert [(game["moves"], game["won"]) for game in saved()] == [(["draw"], False)]


def test_replay_steps_by_buttons_and_keys(start, display, records, easy):
    records.write_text(json.dumps(easy))
    window = Window(start("replay", records, "--speed", 50, display=display), display)
    window.click(NEXT, NEXT, NEXT, BACK)
    window.until_title("Move 2 of 63: 3C-home")
    window.click(END)
    window.xdotool("key", "Left", "Page_Up")
    window.until_title("Move 52 of 63")
    window.click(PLAY)
    window.until_title("Move 63 of 63")
    window.click(START)
    window.until_title("Move 0 of 63")
    window.xdotool("key", "q")
    assert window.process.wait(PATIENCE) == 0
