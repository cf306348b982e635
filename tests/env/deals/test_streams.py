import hashlib

import pytest

from canfield_env import CanfieldError
from canfield_env.deals import choose_deals, split_deals, suite_index


def test_version_1_of_the_suite_never_changes():
    text = "".join(f"{deal}\n" for deal in choose_deals())
    assert text.count("\n") == 20_000
    digest = hashlib.sha256(text.encode()).hexdigest()
    assert digest == "0e7a5c75b4391270fc37e4db2f8c91d7b793a0129a27e98b823daa27d9f11f5a"


def test_every_deal_has_its_own_place_and_no_validation_deal_has_any():
    assert list(map(suite_index, split_deals("test", 20_001))) == [*range(20_000), None]
    assert set(map(suite_index, split_deals("validation", 2000))) == {None}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"games": 0}, "from 1 to 10,000,000"),
        ({"games": 10**12}, "from 1 to 10,000,000"),
        ({"deals": []}, "empty"),
        ({"deals": 5}, "a file or a list"),
        ({"deals": [*split_deals("test", 1), "7H"]}, "deal 2: "),
        ({"deals": split_deals("test", 1), "games": 1}, "not both"),
        ({"deals": "absent.txt"}, "cannot read absent.txt"),
    ],
)
def test_a_bad_choice_of_deals_names_the_cause(options, message):
    with pytest.raises(CanfieldError, match=message):
        choose_deals(**options)
