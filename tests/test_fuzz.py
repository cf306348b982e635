"""Whatever a parser is given, the only failure allowed is a `CanfieldError`.

Each test damages a sound input. With `FUZZ_SECONDS=600` it goes on for that much CPU time.
"""

import json
import os
import shutil
import time
import warnings
from contextlib import suppress
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from canfield_agents.network.weights import FORMAT, LAST, read_weights
from canfield_agents.runs import History
from canfield_env import CanfieldError, Game, Rules, load_deals
from canfield_env.cards import NAMES, parse_card, parse_deal
from canfield_env.game.notation import move_names, parse_typed_moves
from canfield_env.rules import load_rules
from canfield_train.benchmark.records import results_in
from canfield_train.benchmark.result import results_table
from canfield_train.training.ppo import RecipePPO
from canfield_train.training.recipe import Recipe, load_recipe, parse_setting, shipped_recipes
from canfield_train.training.run import train
from games import random_deal
from processes import ROOT

pytestmark = pytest.mark.heavy

SECONDS = float(os.environ.get("FUZZ_SECONDS", 0))
STORED = ROOT / "tests/release/0.1.0"
A, B = random_deal(1), random_deal(2)

TOKENS = [
    *"\0\r\n\t\"'\\#,;|[]{}=:.- ♥️\ufeff\u2028\x1a\x85²ßİ",
    *("10", "7H", "home", "space", "draw", "deal", "#N/A", "true", "null", "\\u0000", "\\ud800"),
    *("nan", "inf", "NaN", "Infinity", "1e999", "9" * 5000, "0x" + "f" * 5000, "1979-05-27"),
]
TEXT = st.one_of(st.sampled_from(TOKENS), st.text(max_size=4), st.just(""))
VALUES = st.recursive(
    st.one_of(
        st.none(),
        st.booleans(),
        st.integers(),
        st.sampled_from([-1, 0, 1, 2, 2**63, 10**400, "standard", "table", "moves", "person"]),
        st.floats(),
        TEXT,
    ),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)


@st.composite
def damaged(draw, *samples):
    text = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(0, 4))):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(TEXT) + text[at + draw(st.sampled_from([0, 0, 1, 3, 40, 999])) :]
    return text


@st.composite
def saved(draw, texts):
    encoding = draw(st.sampled_from(["utf-8"] * 4 + ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"]))
    data = draw(texts).encode(encoding, "replace")
    at = draw(st.integers(0, len(data)))
    return data[:at] + draw(st.just(b"") | st.binary(max_size=3)) + data[at:]


@st.composite
def changed(draw, value, more_keys=()):
    """JSON with one value replaced or left out, at any depth."""
    if not (value and isinstance(value, dict | list)) or draw(st.integers(0, 9)) == 9:
        return draw(VALUES)
    copy = value.copy()
    keys = [*value, *more_keys] if isinstance(value, dict) else range(len(value))
    key = draw(st.sampled_from(keys))
    if key in more_keys:
        copy[key] = draw(VALUES)
    elif draw(st.integers(0, 5)) == 5:
        del copy[key]
    else:
        copy[key] = draw(changed(value[key]))
    return copy


def fuzz(parse, inputs, examples=100):
    tried, refused, deadline = 0, 0, time.process_time() + SECONDS

    def check(value):
        nonlocal tried, refused
        tried, refused = tried + 1, refused + 1
        with suppress(CanfieldError), warnings.catch_warnings(action="ignore"):
            parse(value)
            refused -= 1

    options = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
    while not tried or time.process_time() < deadline:
        size = examples * (20 if SECONDS else 1)
        seed(tried)(settings(max_examples=size, **options)(given(inputs)(check)))()
    print(f"{tried:,} inputs, of which {refused:,} were refused")
    assert 0 < refused < 0.99 * tried  # a parser that refuses everything would pass too easily


def from_file(path, read):
    def parse(content):
        if not isinstance(content, bytes):
            return read(content)
        path.write_bytes(content)
        return read(path)

    return parse


def test_cards():
    def parse(text):
        assert 0 <= parse_card(text) < len(NAMES)

    fuzz(parse, damaged("7H", "10d", "A♠") | st.text())


def test_deals(tmp_path):
    def read(source):
        for deal in [source] if isinstance(source, str) else load_deals(source):
            assert sorted(parse_deal(deal)) == list(range(52))

    record = json.dumps([Game(A).record()], indent=1)
    files = damaged(f"Mine\n# x\n{A}\n{B}\n", f'n,deal\n#1,{A}\n"a\nb","{B}"\n', record)
    fuzz(from_file(tmp_path / "deals", read), saved(files) | damaged(A))


def test_moves(easy):
    envs = [gym.make(name).unwrapped for name in ("Canfield-v0", "CanfieldMoves-v0")]

    def parse(moves):
        for env in envs:
            env.reset(options={"deal": easy["deal"]})
            with suppress(CanfieldError):
                env.step(env.action_of(moves))
            with suppress(CanfieldError):
                env.reset(options={"deal": easy["deal"], "moves": moves})
        Game(easy["deal"]).play(moves)

    samples = "draw", "2C-home", "3D-2C", "2C-space", "10c-Jd"
    fuzz(parse, damaged(*samples) | changed(easy["moves"][:20]) | st.lists(damaged(*samples)))


def test_typed_moves(easy):
    game = Game(easy["deal"])

    def parse(text):
        for move in parse_typed_moves(text, game.legal_moves(), game.layout()):
            assert move in move_names(0)

    fuzz(parse, damaged("d 9", "draw 2 times, then 2C-home", "2", "2c 3d", "2c"))


def test_records(tmp_path):
    lines = [(STORED / f"{kind}.jsonl").read_text().split("\n")[0] for kind in ("eval", "play")]
    records = [*map(json.loads, lines), Game(A, Rules(draw=2, passes=2)).record()]
    optional = ("verdict", "budget", "error")
    objects = st.one_of(changed(each, optional) for each in records).map(json.dumps)
    texts = damaged("\n".join(lines), json.dumps(records[1:], indent=1))
    read = from_file(tmp_path / "games", lambda path: results_table(results_in(path)))
    fuzz(read, saved(objects | texts))


def test_house_rules(tmp_path):
    sample = (ROOT / "configs/canfield_configs/house-rules.toml").read_text()
    texts = damaged(sample, 'format = 1\npreset = "strict"\nspaces = "any"', "auto_fill = false")
    given_in_python = changed(vars(Rules()), ("format", "preset")) | damaged("strict", "a.toml")
    fuzz(from_file(tmp_path / "rules.toml", load_rules), saved(texts) | given_in_python)


def test_recipes(tmp_path):
    def read(source):
        if isinstance(source, str):
            source = dict([parse_setting(source)])
        recipe = load_recipe(None, source) if isinstance(source, dict) else load_recipe(source)
        (tmp_path / "again.toml").write_bytes(recipe.to_toml().encode())

    own = 'policy = "a.py:B"\nsteps = 5\nrules = "a.toml"\n[policy_kwargs]\nx = [1, 2]'
    texts = damaged(shipped_recipes()["strict"].read_text(), own, "gamma = 1")
    keys = st.sampled_from(Recipe.__struct_fields__)
    flags = st.builds("{}={}".format, keys, damaged("1", "[0.1, 0]", "a.py:B", "{a = 1}"))
    overrides = st.dictionaries(keys, VALUES, max_size=2)
    fuzz(from_file(tmp_path / "recipe.toml", read), saved(texts) | flags | overrides)


@st.composite
def damaged_state(draw, state):
    names = sorted(state)
    name = draw(st.sampled_from(names + [each for each in names if "games" in each] * 3))
    array, state = state[name].copy(), dict(state)
    match draw(st.sampled_from(["number"] * 4 + ["array", "missing", "renamed"])):
        case "number" if array.size:
            at = draw(st.integers(0, array.size - 1))
            array.flat[at], state[name] = draw(arrays.from_dtype(array.dtype)), array
        case "array":
            kinds = st.sampled_from([array.dtype, np.uint8, np.int64, np.float32, np.bool_])
            shapes = arrays.array_shapes(min_dims=0, min_side=0, max_side=8) | st.just(array.shape)
            state[name] = np.full(draw(shapes), draw(st.integers(0, 100)), draw(kinds))
        case "renamed":
            state[draw(damaged(name))] = state.pop(name)
        case _:
            del state[name]
    return state


def test_the_state_in_a_checkpoint(tmp_path):
    folder = shutil.copytree(STORED / "run", tmp_path / "run")
    old = read_weights(folder / LAST)
    train(None, folder, resume=True, overrides={"steps": old.about["steps"] + 1})
    new, recipe = read_weights(folder / LAST), load_recipe(folder / "config.toml")
    model = RecipePPO(recipe)
    model.load_weights(old)
    assert (old.format, new.format) == (1, FORMAT)

    def parse(checkpoint):
        if checkpoint.about is not new.about and checkpoint.format == new.format:
            checkpoint.write()  # with a checksum that fits
            checkpoint = read_weights(checkpoint.path)
            checkpoint.network()
        history = History.from_json(checkpoint.about, checkpoint.path)
        model.restore(checkpoint, history.steps)
        for _ in range(3):
            model.games.step(model.games.action_masks().argmax(axis=1))

    def with_state(checkpoint):
        return damaged_state(checkpoint.state).map(lambda state: replace(checkpoint, state=state))

    with_about = changed(new.about).map(lambda about: replace(new, about=about))
    fuzz(parse, with_state(old) | with_state(new) | with_about, examples=40)


def test_the_fuzzer_finds_a_careless_parser():
    with pytest.raises(KeyError):
        fuzz(lambda text: {"7H": 0}[text], damaged("7H"))
