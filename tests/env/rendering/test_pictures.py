import copy
import pickle
import sys
from dataclasses import replace
from itertools import combinations

import gymnasium as gym
import numpy as np
import pygame
import pytest

from canfield_env import Game, Rules
from canfield_env.cards import NAMES, RANKS
from canfield_env.engine.state import STOCK_AT
from canfield_env.game.game import replay
from canfield_env.game.piles import Layout
from canfield_env.rendering import places, window
from canfield_env.rendering.canvas import GOLD
from canfield_env.rendering.cards import card_picture, tab
from canfield_env.rendering.scene import base_suit_of, moved, pixels, render_scene
from games import deal_with


@pytest.fixture(autouse=True)
def no_screen(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")


def picture(deal, moves=(), **options):
    env = gym.make("Canfield-v0", render_mode="rgb_array", **options)
    env.reset(options={"deal": deal, "moves": list(moves)})
    return env.render()


def swapped(deal, first, second):
    cards = deal.split()
    cards[first], cards[second] = cards[second], cards[first]
    return " ".join(cards)


def part(image, rect):
    return image[rect.top : rect.bottom, rect.left : rect.right]


def test_a_picture_is_a_new_array_of_bytes(easy):
    image = picture(easy["deal"])
    assert (image.shape, image.dtype) == ((720, 960, 3), np.uint8)
    kept, image[:] = image.copy(), 0
    assert np.array_equal(picture(easy["deal"]), kept)


@pytest.mark.parametrize("view", ["table", "memory", "oracle"])
@pytest.mark.parametrize(
    "hidden",
    [(0, 11), (3, 40), (30, 51), (18, 19)],
    ids=["reserve", "reserve and stock", "stock", "under the fan"],
)
def test_only_the_oracle_shows_covered_cards(easy, view, hidden):
    deals = easy["deal"], swapped(easy["deal"], *hidden)
    first, second = (picture(deal, ["draw"] * 2, view=view, stock="press") for deal in deals)
    assert np.array_equal(first, second) == (view != "oracle")


@pytest.mark.parametrize("draw", [1, 2, 3])
def test_the_fan_shows_as_many_cards_as_a_draw_turns(easy, draw):
    def shows(depth):
        deals = easy["deal"], swapped(easy["deal"], STOCK_AT + 3 * draw - depth, 51)
        pictures = (
            picture(deal, ["draw"] * 3, rules={"draw": draw}, view="table") for deal in deals
        )
        return not np.array_equal(*pictures)

    assert shows(draw) and not shows(draw + 1)


def test_every_card_of_an_open_reserve_can_be_read_beside_the_messages(easy):
    game = Game(easy["deal"], "superior")
    image, spots = pixels(render_scene(game.layout())), places.spots_of(game.layout())
    ink = pygame.Rect(6, 3, places.INDEX_WIDTH - 6, places.INDEX_HEIGHT - 9)
    for card in easy["deal"].split()[:13]:
        rect = places.run_from(spots, card)[0].rect
        seen = part(image, ink.move(rect.topleft)).astype(int)
        assert np.abs(seen - part(pixels(card_picture(card)), ink)).mean() < 3
        assert not rect.colliderect(places.message_area(game.rules))


def test_the_pass_is_shown_and_the_last_has_no_arrow_to_turn_back(easy):
    layout = replay(easy["deal"], Rules(passes=3), ["draw"] * 12).layout()
    first, second, last = (pixels(render_scene(replace(layout, passes_left=n))) for n in (3, 2, 1))
    assert not np.array_equal(first, second)
    stocks = [part(image, places.STOCK.rect) for image in (first, second, last)]
    assert np.array_equal(*stocks[:2]) and not np.array_equal(*stocks[1:])


@pytest.mark.parametrize("rules", ["casino", "rainfall"])
def test_only_casino_shows_dollars(easy, rules):
    before, after = (picture(easy["deal"], moves, rules=rules) for moves in ([], ["2C-home"]))
    beside_the_waste = pygame.Rect(240, 24, 110, 130)
    same = np.array_equal(part(before, beside_the_waste), part(after, beside_the_waste))
    assert same == (rules != "casino")


def test_no_two_cards_have_the_same_corner():
    corner = pygame.Rect(0, 0, places.INDEX_WIDTH, places.INDEX_HEIGHT)
    assert len({part(pixels(card_picture(card)), corner).tobytes() for card in NAMES}) == 52
    assert len({pixels(tab(card, 1)).tobytes() for card in NAMES}) == 52


@pytest.mark.parametrize("suit", "CDHS")
def test_the_base_card_starts_the_leftmost_foundation(suit):
    game = Game(deal_with(base=f"7{suit}"))
    image = pixels(render_scene(game.layout(), None, base_suit_of(game)))
    face = pygame.Rect(8, 8, 76, 114)
    leftmost = part(image, face.move(places.FOUNDATIONS[0].rect.topleft))
    assert np.array_equal(leftmost, part(pixels(card_picture(f"7{suit}")), face))
    assert len({place.suit for place in places.foundations(suit)}) == 4


def test_the_reserve_is_a_vertical_pile(easy):
    rects = [
        s.rect for s in places.spots_of(Game(easy["deal"]).layout()) if s.place == places.RESERVE
    ]
    assert (len({rect.left for rect in rects}), len({rect.top for rect in rects})) == (1, 13)


@pytest.mark.slow
def test_a_large_picture_is_the_same_picture_with_sharper_edges(easy):
    def steepest(surface):
        return np.sort(np.abs(np.diff(pixels(surface).astype(int), axis=1)), None)[-5000:].mean()

    layout = Game(easy["deal"]).layout()
    small, large = render_scene(layout), render_scene(layout, scale=2.5)
    shrunk = pygame.transform.smoothscale(large, places.SIZE)
    assert (np.abs(pixels(shrunk).astype(int) - pixels(small)) > 60).mean() < 0.01
    enlarged = pygame.transform.smoothscale(small, large.get_size())
    assert steepest(large) > 1.5 * steepest(enlarged)


@pytest.mark.parametrize("scale", [1, 1.37, 1.5, 2.3])
def test_cards_are_opaque_at_any_scale(scale):
    card = card_picture("KH", scale)
    assert pygame.surfarray.array_alpha(card)[20:-20, 20:-20].min() == 255


def test_a_picture_drawn_for_a_large_window_is_shown_as_it_is(easy):
    pygame.display.set_mode((1600, 1200))
    scene = render_scene(Game(easy["deal"]).layout(), scale=window.scale_to_fill())
    window.show_unattended([scene])
    shown = pixels(pygame.display.get_surface())
    window.close()
    assert np.array_equal(shown, pixels(scene))


def test_empty_foundations_show_the_base_rank(easy):
    layout = Game(easy["deal"]).layout()
    images = [pixels(render_scene(replace(layout, base_rank=rank))) for rank in RANKS]
    for place in places.FOUNDATIONS[1:]:
        assert len({part(image, place.rect).tobytes() for image in images}) == len(RANKS)


def test_every_card_of_a_column_of_52_can_be_read_and_hit(longest):
    game = Game(longest["deal"])
    moves = iter(longest["moves"])
    while max(map(len, game.layout().columns)) < 52:
        game.play(next(moves))
    image = picture(longest["deal"], game.moves, view="table")
    spots = places.spots_of(game.layout())
    cards = [spot for spot in spots if spot.card]
    assert len(cards) == 52
    *covered, top = cards
    assert len({spot.rect.left for spot in cards}) == 1  # one pile
    assert places.spot_at(spots, top.rect.center) == top
    ink = pygame.Rect(2, 2, places.TAB_WIDTH - 4, places.TAB_HEIGHT - 4)
    for spot in covered:
        assert places.spot_at(spots, spot.tab.center) == spot
        assert places.spot_at(spots, spot.rect.move(0, 3).midtop) == spot
        seen = part(image, ink.move(spot.tab.topleft)).astype(int)
        assert np.abs(seen - part(pixels(tab(spot.card, 1)), ink)).mean() < 2


def test_columns_of_any_lengths_stay_in_the_picture_and_apart():
    whole = pygame.Rect((0, 0), places.SIZE)
    for length in range(1, 52):
        for gap in range(3):
            columns = ((),) * gap + (NAMES[:length], NAMES[length:]) + ((),) * (2 - gap)
            spots = places.spots_of(Layout("A", ((),) * 4, columns, NAMES[:13], (), ()))
            rects = [
                [s.rect.union(s.tab or s.rect) for s in spots if s.place == place]
                for place in places.PLACES
            ]
            areas = [first.unionall(rest) for first, *rest in rects]
            assert all(whole.contains(area) for area in areas)
            areas += [places.SIDE, places.NOTEPAD]
            assert not any(a.colliderect(b) for a, b in combinations(areas, 2))


@pytest.mark.parametrize("stock", ["press", "reach"])
def test_the_last_move_is_marked(easy, stock):
    env = gym.make("Canfield-v0", render_mode="rgb_array", stock=stock)
    env.reset(options={"deal": easy["deal"]})
    x, y = places.FOUNDATIONS[0].rect.move(-2, 0).midleft
    assert tuple(env.render()[y, x]) != pytest.approx(GOLD, abs=40)
    env.step(env.unwrapped.action_of("2C-home"))
    assert tuple(env.render()[y, x]) == pytest.approx(GOLD, abs=8)


def test_every_move_of_a_game_marks_its_card(longest):
    game = Game(longest["deal"])
    for move in longest["moves"]:
        game.play(move)
        first, *_ = moved(places.spots_of(game.layout()), move)
        if move == "draw":
            assert first.place == (places.WASTE if game.layout().waste else places.STOCK)
        else:
            assert first.card == move[:2]


def test_a_card_buried_at_home_marks_its_foundation(easy):
    layout = replay(easy["deal"], "standard", easy["moves"][:5]).layout()
    assert [spot.card for spot in moved(places.spots_of(layout), "2C-home")] == ["6C"]


def test_a_batch_draws_what_single_envs_draw():
    batch = gym.make_vec("Canfield-v0", 2, render_mode="rgb_array")
    singles = gym.make_vec("Canfield-v0", 2, "sync", render_mode="rgb_array")
    for envs in (batch, singles):
        _, infos = envs.reset(seed=3)
        envs.step(infos["action_mask"].argmax(axis=1))
    assert np.array_equal(batch.render(), singles.render())


def test_human_mode_draws_on_reset_and_step_and_survives_copying(easy, monkeypatch):
    env = gym.make("Canfield-v0", render_mode="human").unwrapped
    monkeypatch.setitem(env.metadata, "render_fps", 1000)
    env.reset(options={"deal": easy["deal"]})
    at_reset = pixels(pygame.display.get_surface())
    twins = copy.deepcopy(env), pickle.loads(pickle.dumps(env))
    env.step(env.action_of("2C-home"))
    after_step = pixels(pygame.display.get_surface())
    assert not np.array_equal(at_reset, after_step)
    assert env.render() is None
    for twin in twins:
        pygame.quit()  # as another environment's `close` may
        twin.step(twin.action_of("2C-home"))
        assert np.array_equal(pixels(pygame.display.get_surface()), after_step)
    env.close()
    env.close()
    assert pygame.display.get_surface() is None


def test_a_batch_shows_its_games_in_one_window():
    envs = gym.make_vec("Canfield-v0", 12, render_mode="human")
    _, infos = envs.reset(seed=1)
    at_reset = pixels(pygame.display.get_surface())
    envs.step(infos["action_mask"].argmax(axis=1))
    assert not np.array_equal(pixels(pygame.display.get_surface()), at_reset)
    envs.close()
    assert pygame.display.get_surface() is None


@pytest.mark.slow
def test_record_video(easy, tmp_path):
    moviepy = pytest.importorskip("moviepy")
    env = gym.wrappers.RecordVideo(gym.make("Canfield-v0", render_mode="rgb_array"), tmp_path / "v")
    env.reset(options={"deal": easy["deal"]})
    first = env.render()
    for move in easy["moves"][:3]:
        env.step(env.unwrapped.action_of(move))
    env.close()
    (video,) = (tmp_path / "v").glob("*.mp4")
    with moviepy.VideoFileClip(video) as clip:
        assert np.abs(clip.get_frame(0).astype(int) - first).mean() < 5


def test_a_picture_without_pygame_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", None)
    monkeypatch.delitem(sys.modules, "canfield_env.rendering.scene")
    monkeypatch.delattr("canfield_env.rendering.scene")
    env = gym.make("Canfield-v0", render_mode="rgb_array")
    env.reset(seed=1)
    with pytest.raises(gym.error.DependencyNotInstalled, match=r'pip install "\.\[render\]"'):
        env.render()
    env.close()
