import pytest

from canfield_env.io import read_lines


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("shift", range(3))
def test_a_long_file_reads_wherever_its_buffer_ends(tmp_path, encoding, shift):
    lines = ["#" + "x" * shift, *["7♥ 8♠♠"] * 30_000]
    (tmp_path / "file").write_text("\n".join(lines), encoding)
    assert [line for _, line in read_lines(tmp_path / "file")] == lines


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("text", ["# ±§¶", "a=1 # é", "# coding: cp437 é"])
def test_a_very_short_file_is_not_mistaken(tmp_path, encoding, text):
    (tmp_path / "file").write_text(text, encoding)
    assert list(read_lines(tmp_path / "file")) == [(1, text)]


def test_valid_utf_8_is_never_taken_for_another_encoding(tmp_path):
    text = '{"agent": "瓷败汲畴瓷败汲畴", "note": "première"}'
    (tmp_path / "file").write_text(text, "utf-8")
    assert list(read_lines(tmp_path / "file")) == [(1, text)]
