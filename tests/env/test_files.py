import pytest

from canfield_env.files import read_lines


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
@pytest.mark.parametrize("shift", range(3))
def test_a_long_file_reads_wherever_its_sample_ends(tmp_path, encoding, shift):
    lines = ["x" * shift, *["7♥ 8♠♠"] * 30_000]
    (tmp_path / "file").write_text("\n".join(lines), encoding)
    assert [line for _, line in read_lines(tmp_path / "file")] == lines
