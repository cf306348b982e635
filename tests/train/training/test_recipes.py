import re
import tomllib
from pathlib import Path

import numpy as np
import pytest

from canfield_env import CanfieldError, Rules
from canfield_train.training.plan import starting_weights
from canfield_train.training.recipe import Recipe, load_recipe, parse_setting, shipped_recipes

RELEASED = Path(__file__).parent / "recipes-0.2.0"


def loaded(tmp_path, text, overrides=None, encoding="utf-8"):
    path = tmp_path / "mine.toml"
    path.write_bytes(text.encode(encoding))
    return load_recipe(path, overrides)


@pytest.mark.parametrize("name", shipped_recipes())
def test_a_shipped_recipe_lists_only_what_differs_from_the_defaults(name):
    written, defaults = tomllib.loads(shipped_recipes()[name].read_text()), Recipe().to_json()
    loaded = load_recipe(name).to_json()
    assert [key for key in written.keys() - {"format", "env"} if loaded[key] == defaults[key]] == []


@pytest.mark.parametrize("name", shipped_recipes())
def test_a_shipped_recipe_has_a_learning_curve(name):
    recipe = load_recipe(name)
    assert recipe.steps // recipe.validate_every >= 4


@pytest.mark.parametrize("path", sorted(RELEASED.iterdir()), ids=lambda path: path.stem)
def test_a_copy_of_a_released_recipe_loads_and_each_change_is_said(path, recwarn):
    written, loaded = tomllib.loads(path.read_text()), load_recipe(path).to_json()
    del written["format"]
    changed = {key for key, value in written.items() if loaded.get(key, False) != value}
    assert changed <= {"start_from", "control_variate"} and len(recwarn) == len(changed)
    assert loaded["start_from"] == re.sub(r"-\d$", "", written["start_from"])
    if loaded["start_from"]:
        assert starting_weights(load_recipe(path)).tensors


def test_a_numbered_name_in_code_is_an_error_that_gives_the_new_one():
    with pytest.raises(CanfieldError, match=r"'strict-4'.*'strict'"):
        load_recipe("strict-4")
    with pytest.raises(CanfieldError, match=r"'strict-4'.*'strict'"):
        starting_weights(load_recipe({"start_from": "strict-4"}))


def test_a_removed_method_in_code_is_an_error():
    with pytest.raises(CanfieldError, match="unknown key 'control_variate'"):
        load_recipe("quick", {"control_variate": True})


def test_a_folder_with_a_shipped_name_does_not_change_a_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("strict-table").mkdir()
    assert starting_weights(load_recipe({"start_from": "strict-table", "layers": 6})).tensors
    Path("mine.toml").write_text('start_from = "./strict-table"')
    for recipe in (
        {"start_from": "./strict-table"},
        {"start_from": Path("strict-table")},
        "mine.toml",
    ):
        with pytest.raises(CanfieldError, match="not the folder of a trained run"):
            starting_weights(load_recipe(recipe))


def test_a_dict_is_a_recipe_and_may_hold_numpy_numbers_and_paths():
    given = {"steps": np.int64(5), "learning_rate": np.linspace(1, 0, 2), "start_from": Path("a")}
    assert load_recipe(given) == Recipe(steps=5, learning_rate=(1, 0), start_from="./a")


def test_the_default_recipe_is_quick():
    tuned = Recipe(
        steps=340_000,
        threads=2,
        step_cost=0.004,
        adjudicate_at=0.82,
        plan_features=True,
        envs=128,
        keep=0.5,
        minibatch=96,
        gae_lambda=0.78,
        solver_weight=(0.15,),
        validate_every=85_000,
        validation_games=100,
    )
    assert load_recipe(None) == load_recipe("quick") == tuned


def test_a_resolved_recipe_reads_back_the_same(tmp_path):
    recipe = Recipe(rules=Rules(groups="whole"), start_from='a "b"\\ü.safetensors', step_cost=1e-7)
    assert loaded(tmp_path, recipe.to_toml()) == recipe


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_as_people_write_it(tmp_path, encoding):
    text = 'Steps = 2e6\r\n\r\nlearning-rate = 1e-3\r\nVIEW = "Table"\r\ngamma = 1\r\n'
    assert loaded(tmp_path, text, encoding=encoding) == Recipe(
        steps=2_000_000,
        learning_rate=(0.001,),
        view="table",
        stock="press",
        repeats="allow",
        stall_limit=96,
    )


def test_house_rules_are_found_beside_the_config(tmp_path):
    (tmp_path / "house.toml").write_text("worry_back = false")
    assert loaded(tmp_path, 'rules = "house.toml"').rules == Rules(worry_back=False)


def test_settings_override_the_file(tmp_path):
    settings = ["steps=1_000", "rules=strict", "learning_rate=[0.1, 0]", "skip_forced=False"]
    assert loaded(tmp_path, "steps = 5", dict(map(parse_setting, settings))) == Recipe(
        steps=1000, rules=load_recipe("strict").rules, learning_rate=(0.1, 0), skip_forced=False
    )


def test_a_view_that_is_set_brings_its_own_stock_mode():
    recipe = load_recipe("quick", {"view": "table"})
    assert (recipe.stock, recipe.repeats) == ("press", "allow")


def test_a_key_that_the_user_wrote_stays_when_the_view_changes(tmp_path):
    text = 'view = "memory"\nstock = "press"'
    assert loaded(tmp_path, text, {"view": "oracle"}).stock == "press"
    with pytest.raises(CanfieldError, match="as overridden: stock 'reach' needs a view with"):
        loaded(tmp_path, 'stock = "reach"', {"view": "table"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 1\nlearning_rat = 0.1", r"line 2: unknown key .*Did you mean 'learning_rate'"),
        ("seed = 1\nn_epochs = 2", r"line 2: unknown key .*Did you mean 'epochs'"),
        ("seed = 1\nent_coef = 0.1", r"line 2: unknown key .*Did you mean 'entropy_weight'"),
        ("\n\nsteps = -5", "line 3: steps must be a whole number"),
        pytest.param("steps = 0x" + "f" * 5000, "not valid TOML", id="a long number"),
        ("steps = true", "line 1: steps must be a whole number"),
        ("gamma = nan", "line 1: gamma must be a number"),
        ("learning_rate = []", "line 1: learning_rate must be a number"),
        ('policy = "card"', "line 1: .*Did you mean 'cards'"),
        ('rules = "standart"', "line 1: .*Did you mean 'standard'"),
        ("skip_forced = 2", "line 1: skip_forced must be true or false"),
        ("seed = 1\nSEED = 2", "line 2: seed is given twice"),
        ("seed = 1\n[ppo]\ngamma = 1", "line 2: unknown key 'ppo'"),
        ("seed = 1\nlearning_rate = [0.1,", "line 2"),
        ("format = 2", "upgrade"),
        ('format = "1"', 'line 1: .*needs a "format" number'),
        ("gae_lambda = 0,7", r"Expected newline or end of document after a statement \(at line 1"),
        ('rules = "a\\u0000.toml"', "line 1: .*no file has such a name"),
        ("# nothing", "sets nothing"),
        ("width = 40", "multiple of 32"),
        ('view = "table"\nstock = "reach"', "needs a view with memory"),
        ("envs = 100_000\nrollout_steps = 1000", "over the limit"),
    ],
)
def test_a_wrong_config_names_the_file_and_the_cause(tmp_path, text, message):
    with pytest.raises(CanfieldError, match=f"mine.toml.*{message}"):
        loaded(tmp_path, text)


def test_wrong_names_and_settings():
    with pytest.raises(CanfieldError, match="Did you mean 'quick'"):
        load_recipe("quik")
    with pytest.raises(CanfieldError, match="Did you mean 'gamma'"):
        load_recipe(None, {"gama": 1})
    with pytest.raises(CanfieldError, match="gamma must be a number"):
        load_recipe(None, {"gamma": "\udcff"})  # a byte that the shell could not decode
    with pytest.raises(CanfieldError, match="KEY=VALUE"):
        parse_setting("steps")
