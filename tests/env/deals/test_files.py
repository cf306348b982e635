import itertools
import json
import os
import threading
import tracemalloc

import pytest

from canfield_env import CanfieldError
from canfield_env.deals import choose_deals, split_deals
from canfield_env.game.records import read_records
from games import DATA

DEALS = A, B = list(split_deals("test", 2))
SYMBOLS = str.maketrans("CDHS", "♣♦♥♠")


def record(deal=A, **changes):
    fields = {"format": 1, "rules": "standard", "deal": deal, "moves": [], "won": False}
    return json.dumps(fields | changes)


def saved(tmp_path, content):
    path = tmp_path / "deals.txt"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


AS_PEOPLE_SAVE_THEM = {
    "no last newline": f"{A}\n{B}",
    "BOM and CRLF": f"\ufeff{A}\r\n{B}\r\n",
    "old Mac": f"{A}\r{B}\r",
    "UTF-16": f"{A}\r\n{B}".encode("utf-16"),
    "UTF-16 with no mark": f"{A}\n{B}".encode("utf-16-be"),
    "UTF-16 with symbols and no mark": f"{A}\n{B}".translate(SYMBOLS).encode("utf-16-le"),
    "Windows title": f"Donnes préférées\n{A}\n{B}".encode("cp1252"),
    "symbols after a long start": f"# {'x' * 997}\n" * 400 + f"{A}\n{B}".translate(SYMBOLS),
    "Windows with no-break spaces": f"{A}\n{B}".replace(" ", "\xa0").encode("cp1252"),
    "joined by DOS": f"{A}\r\n\ufeff{B}\r\n\x1a",
    "JSON lists of cards": f"{json.dumps(A.split())}\n{json.dumps(B.split())}",
    "an indented JSON list of deals": json.dumps(DEALS, indent=2),
    "commas": f"{A}\n{B}".replace(" ", ", "),
    "tens in lower case": f"{A}\n{B}".replace("T", "10").lower(),
    "suit symbols": f"{A}\n{B}".translate(SYMBOLS).replace("♥", "♥\ufe0f"),
    "comments and blanks": f"# mine\n\n{A}  # easy\n   \n{B}\n",
    "title with a card": f"Deals that start on 7H\n{A}\n{B}",
    "a card a cell": f"{A}\n;;;\n{B}".replace(" ", ";"),
    "semicolons": f"My deals;;\n;;\nNo;DEAL;Note\n1;{A};x\n;;\n2;{B};\n",
    "quoted cells": f'note,Deal\n"two\nlines","{A.replace(" ", ",")}"\n,{B}\n',
    "joined tables": f"deal\tms\n{A}\t1\n\ufeffdeal\tms\n{B}\t2\n",
    "indented records": json.dumps([*map(json.loads, (record(A), record(B)))], indent=2),
    "records end to end": json.dumps(json.loads(record(A)), indent=2) + record(B),
    "records from a data frame": f"{record(A, format=1.0)}\n{record(B)}",
    "a comment in a table": f"n,deal\n1,{A}\n# the hard ones, from May\n2,{B}\n",
    "a deal commented out": f"{A}\n# {A}\n{B}",
    "records": f"{record(A)}\n{record(B, unknown_key=1)}\n",
}


@pytest.mark.parametrize("content", AS_PEOPLE_SAVE_THEM.values(), ids=AS_PEOPLE_SAVE_THEM)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    assert list(choose_deals(saved(tmp_path, content))) == DEALS


@pytest.mark.parametrize("cell", ["#N/A", "#2"])
def test_a_row_with_a_deal_is_data_though_it_starts_like_a_comment(tmp_path, cell):
    with pytest.warns(UserWarning, match="1 row starting with #"):
        assert list(choose_deals(saved(tmp_path, f"n,deal\n1,{A}\n{cell},{B}\n"))) == DEALS


@pytest.mark.parametrize(("name", "count"), [("published.tsv", 1000), ("standard-wins.jsonl", 107)])
def test_the_reference_files_are_deals_files(name, count):
    assert len(choose_deals(DATA / name)) == count


FAULTS = {
    "mistyped first deal": (f"1X{A[2:]}\n{B}", "line 1: '1X' is not a card"),
    "short first deal": (f"{A[:14]}\n{B}", "line 1: .* has 5 cards"),
    "cards run together": (f"{A.replace(' ', '')}\n{B}", "line 1"),
    "doubled card": (f"{A}\n{B[3:5]}{B[2:]}", f"line 2: .*doubled: {B[3:5]}; missing: {B[:2]}"),
    "second title": (f"My deals\nof today\n{A}", "line 2: 'of' is not a card"),
    "suits first": (f"{A[::-1]}\n{B}", "line 1: .* is not a card"),
    "another header": (f"id,deals\n1,{A}", "line 2: .*no column named deal"),
    "another solver's JSON": ('{\n"stock": ["9C"],\n"reserve": []\n}', "no game record.*stock"),
    "an error for a deal": (f"deal,n\n{A},1\n#N/A,2", "line 3: '#N/A' is not a card"),
    "cut short": (f"{A}\n{B[:-6]}", "line 2: .* has 50 cards"),
    "empty cell": (f"n,deal\n1,{A}\n2,\n", "line 3: .*nothing in its deal column"),
    "open quote": (f'n,deal\n1,"{A}\n', "line 2: .*quotes"),
    "two columns": (f"deal,Deal\n{A},{B}", "line 1: more than one column"),
    "empty": ("", "holds no deal"),
    "title alone": ("My deals\n", "holds no deal"),
    "header alone": ("deal,verdict\n", "holds no deal"),
    "workbook": (b"PK\x03\x04\x14\0\0\0", "workbook"),
    "binary": (b"\x01\x02\0\0\x03\x04", "is not text"),
    "a list cut short": (f"[\n{record(A)},\n{record(B)},\n", "its list of records is cut short"),
    "a record cut short": (f"{record(A)[:-17]}\n{record(B)}\n{record(B)}", "line 1: .*cut short"),
    "a fault in indented JSON": (f'{record(A)}\n{{\n"a": 1\n"b": 2}}', "line 4: not valid JSON"),
    "a bad record in a list": (f"[{{\n{record(A)[1:]},\n{record(B, won=1)}]", "line 3: .*true or"),
}


@pytest.mark.parametrize(("content", "message"), FAULTS.values(), ids=FAULTS)
def test_a_fault_names_the_file_the_line_and_the_cause(tmp_path, content, message):
    with pytest.raises(CanfieldError, match=f"deals.txt.*{message}"):
        choose_deals(saved(tmp_path, content))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (record()[:-20], "cut short"),
        (record(format=2), "upgrade"),
        (record(format=None), "format"),
        (record(rules="stict"), "Did you mean 'strict'"),
        (record(rules="house.toml"), "unknown preset"),
        (record(won="yes"), "true or false"),
        (record(moves=[1]), "text only"),
        (record(deal=A[3:]), "missing"),
        ('{"format": 1}', 'no "rules"'),
        ('{"a":' * 100_000, "too deep"),
        (A, "expected a game record"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_faulty_record_names_its_line(tmp_path, line, message):
    with pytest.raises(CanfieldError, match=f"deals.txt, line 2: .*{message}"):
        list(read_records(saved(tmp_path, f"{record()}\n{line}\n")))


def test_a_record_from_a_data_frame_or_typed_by_hand_reads_like_a_clean_one(tmp_path):
    clean = record(moves=["draw", "TH-JS", "7H-home", "pass"], seed=13, env={"stall_limit": 2})
    untidy = record(
        moves=[" Draw", "10h - j♠", "7h-HOME", "pass"],
        seed=13.0,
        env={"stall_limit": 2.0, "view": None},
        verdict=None,
        attempt=float("nan"),
    )
    first, second = read_records(saved(tmp_path, f"{clean}\n{untidy}"))
    assert first.moves == second.moves == json.loads(clean)["moves"]
    assert json.dumps(second.fields | {"moves": second.moves}) == clean


def test_too_many_deals_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("canfield_env.deals.MAX_DEALS", 2)
    assert len(choose_deals(saved(tmp_path, f"{A}\n" * 2))) == 2
    for deals in (saved(tmp_path, f"{A}\n" * 3), itertools.repeat(A)):
        with pytest.raises(CanfieldError, match="over the limit of 2"):
            choose_deals(deals)


def test_the_limit_of_size_is_for_a_line_or_a_document_and_not_for_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr("canfield_env.io.MAX_CHARACTERS", 1000)
    assert len(choose_deals(saved(tmp_path, f"{record()}\n" * 100))) == 100
    for too_long in ("x" * 1001, json.dumps([json.loads(record())] * 100, indent=1)[2:]):
        with pytest.raises(CanfieldError, match="line 2: over the limit of 1,000 characters"):
            choose_deals(saved(tmp_path, f"{A}\n{too_long}"))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_deals_from_a_pipe_can_be_gone_through_twice(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_text, args=(f"{A}\n{B}\n",), daemon=True).start()
    deals = choose_deals(pipe)
    assert list(deals) == list(deals) == DEALS


@pytest.mark.slow
def test_a_files_deals_are_not_held_in_memory(tmp_path):
    path = saved(tmp_path, f"{A}\n" * 2000)
    tracemalloc.start()
    count = sum(1 for _ in choose_deals(path))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 2000
    assert peak < count * len(A)
