"""What the files of earlier releases need."""

import json
from dataclasses import replace

import numpy as np
import pytest

from canfield_agents.migrations import ADDED_KEYS, REMOVED_KEYS
from canfield_agents.network.spec import NetworkSpec
from canfield_agents.network.weights import BEST, FORMAT, find_weights, read_weights
from canfield_train.training.recipe import Recipe
from processes import ROOT

RELEASES = ROOT / "tests/release"


@pytest.mark.parametrize("run", sorted(RELEASES.glob("*/run")), ids=lambda run: run.parent.name)
def test_the_tables_hold_every_key_that_recipes_gained_or_lost(run):
    stored = read_weights(run / BEST).about["config"]
    assert (ADDED_KEYS | stored).keys() - REMOVED_KEYS.keys() == Recipe().to_json().keys()


def test_an_added_key_has_the_value_that_a_recipe_without_it_gets():
    assert ADDED_KEYS.items() <= json.loads(json.dumps(Recipe().to_json())).items()


@pytest.mark.parametrize(
    ("source", "spec"),
    [
        (RELEASES / "0.1.0/run", NetworkSpec(32, 1, False, False, inputs_version=1)),
        (RELEASES / "0.2.0/run", NetworkSpec(32, 1, True, False, inputs_version=1)),
        ("standard-table", NetworkSpec(32, 6, False, False, inputs_version=1)),
        ("general", NetworkSpec(32, 6, True, True, inputs_version=2)),
    ],
    ids=["0.1.0", "0.2.0", "standard-table", "general"],
)
def test_a_spec_is_inferred_for_old_weights_and_stored_with_new_ones(source, spec, tmp_path):
    old = find_weights(source)
    assert old.format < FORMAT and old.card_tensors()[0] == spec

    extended = old.extended()
    with_a_slope = extended.tensors | {"network.negative_slope": np.array(0.5, np.float32)}
    replace(extended, path=tmp_path / BEST, tensors=with_a_slope).write()
    new = find_weights(tmp_path)
    assert new.format == FORMAT
    assert new.card_tensors()[0].inputs_version == spec.inputs_version
