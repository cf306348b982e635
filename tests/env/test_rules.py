import json
from importlib.resources import files

import numpy as np
import pytest

from canfield_env import CanfieldError, Game, Rules
from canfield_env.game.rules_text import rules_text
from canfield_env.rules import dollars, dollars_text, load_rules
from games import LATER_MIXES, RULE_MIXES, random_deal

FIELDS = ("groups", "auto_fill", "spaces", "worry_back", "auto_home", "build_on_base")
PRESETS = {
    "standard": ("any", True, "any", True, False, True),
    "strict": ("whole", False, "waste", False, True, True),
    "published": ("any", True, "any", False, False, False),
    "published-whole": ("whole", True, "waste", False, False, False),
    "draw-one": ("any", True, "any", True, False, True),
    "classic": ("top-or-whole", True, "any", False, False, True),
    "rainfall": ("top-or-whole", True, "any", False, False, True),
    "casino": ("top-or-whole", True, "any", False, False, True),
    "superior": ("top-or-whole", False, "any", False, False, True),
}
LATER_FIELDS = {
    "draw-one": {"draw": 1},
    "rainfall": {"draw": 1, "passes": 3},
    "casino": {"draw": 1, "passes": 1},
    "superior": {"open_reserve": True, "reserve_first": False},
}


@pytest.mark.parametrize(("name", "values"), PRESETS.items())
def test_presets_have_their_fields_and_records_name_them(name, values):
    fields = dict(zip(FIELDS, values, strict=True)) | LATER_FIELDS.get(name, {})
    assert load_rules(name) == Rules(**fields)
    assert Game(random_deal(0), fields).record()["rules"] == name


def test_the_example_of_house_rules_is_recorded_by_its_fields():
    game = Game(random_deal(0), str(files("canfield_configs") / "house-rules.toml"))
    assert tuple(game.record()["rules"]) == FIELDS
    assert load_rules(game.record()["rules"]) == game.rules


def test_a_later_field_is_recorded_only_where_it_is_used():
    rules = load_rules({"draw": np.int64(2), "worry_back": np.False_, "spaces": np.str_("any")})
    assert json.dumps(rules.to_json()).endswith('"build_on_base": true, "draw": 2}')
    assert all(load_rules(each.to_json()) == each for each in LATER_MIXES)


def test_any_two_games_have_different_words():
    mixes = {*RULE_MIXES, *LATER_MIXES}
    assert len({rules_text(rules).partition("\n")[2] for rules in mixes}) == len(mixes)


def test_only_casino_is_played_for_money():
    casino = load_rules("casino")
    gains = [dollars_text(dollars(casino, home)) for home in (1, 8.95, 10.4, 52)]
    assert gains == ["-$47", "-$7.25", "$0", "$208"]
    assert dollars(load_rules("rainfall"), 52) is None
    assert "-$47" in str(Game(random_deal(0), casino)) and "$52" in rules_text(casino)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_it(tmp_path, encoding):
    path = tmp_path / "mine.toml"
    path.write_bytes('\r\nPreset = "Published"\r\n\r\nWORRY_BACK = true\r\n'.encode(encoding))
    assert load_rules(path) == Rules(build_on_base=False)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("worry_bak = true", "Did you mean 'worry_back'"),
        ("auto_home = true", "bounce straight back"),
        ("reserve_first = false", "the reserve would fill every space"),
        ("draw = 4", "draw must be a whole number from 1 to 3"),
        ("draw = true", "draw must be a whole number"),
        ("passes = 16", "passes must be a whole number from 0 to 15"),
        ("auto_fill = 1", "auto_fill must be true or false"),
        ('groups = "some"', "groups must be 'any' or 'whole'"),
        ('preset = "storm"', "unknown rules preset 'storm'"),
        ('format = "1"', 'needs a "format" number such as 1'),
        ("format = 2\nworry_back = false", "format 2"),
        ('\ngroups = "any', "line 2"),
        ("", "no rule is given"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, cause):
    path = tmp_path / "mine.toml"
    path.write_text(text)
    with pytest.raises(CanfieldError, match=rf"mine\.toml.*{cause}"):
        load_rules(path)


def test_an_unknown_preset_gets_the_nearest():
    with pytest.raises(CanfieldError, match="Did you mean 'strict'"):
        load_rules("strikt")
