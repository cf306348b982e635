from importlib.resources import files

import pytest

from canfield_env import CanfieldError, Game, Rules
from canfield_env.rules import load_rules
from games import random_deal

FIELDS = ("groups", "auto_fill", "spaces", "worry_back", "auto_home", "build_on_base")
PRESETS = {
    "standard": ("any", True, "any", True, False, True),
    "strict": ("whole", False, "waste", False, True, True),
    "published": ("any", True, "any", False, False, False),
    "published-whole": ("whole", True, "waste", False, False, False),
}


@pytest.mark.parametrize(("name", "values"), PRESETS.items())
def test_presets_have_their_fields_and_records_name_them(name, values):
    fields = dict(zip(FIELDS, values, strict=True))
    assert load_rules(name) == Rules(**fields)
    assert Game(random_deal(0), fields).record()["rules"] == name


def test_the_example_of_house_rules_is_recorded_by_its_fields():
    game = Game(random_deal(0), str(files("canfield_configs") / "house-rules.toml"))
    assert tuple(game.record()["rules"]) == FIELDS
    assert load_rules(game.record()["rules"]) == game.rules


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
