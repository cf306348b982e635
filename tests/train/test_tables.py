import pytest

from canfield_train.tables import TextTable, as_text


@pytest.mark.parametrize("folder", ["runs/of/a/long/sweep/", "runs\\of\\a\\long\\sweep\\"])
def test_the_folder_of_paired_runs_is_said_once(folder):
    row = {"agent": f"{folder}seed-10", "against": f"{folder}seed-11", "points ahead": "+1.9"}
    title, _, _, line = as_text(TextTable("Paired", [row], [])).splitlines()
    assert (title, line.split()) == (f"Paired, in {folder}", ["seed-10", "seed-11", "+1.9"])


def test_names_in_no_shared_folder_stay_whole():
    row = {"agent": "runs/of/a/long/sweep/a", "against": "random", "points ahead": "+1.9"}
    assert as_text(TextTable("Paired", [row], [])).splitlines()[-1].split() == [*row.values()]
