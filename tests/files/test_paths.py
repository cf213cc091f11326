import pytest

from votary.errors import InputError
from votary.files.paths import check_outputs, read_lines, replacing


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_an_output_cannot_be_an_input_under_another_name(tmp_path, link):
    (tmp_path / "votes").write_text("precious")
    getattr(tmp_path / "out", link)(tmp_path / "votes")
    with pytest.raises(InputError, match="also an input"):
        check_outputs([tmp_path / "out"], [tmp_path / "votes"])


def test_two_outputs_cannot_be_one_file(tmp_path):
    with pytest.raises(InputError, match="also another output"):
        check_outputs([tmp_path / "out", tmp_path / "x" / ".." / "out"], [])


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def fail_midway():
        with replacing(tmp_path / "out") as file:
            file.write(b"half")
            raise KeyboardInterrupt

    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        fail_midway()
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out": "old"}


def test_a_bad_byte_deep_in_a_file_is_named_by_its_line(tmp_path):
    (tmp_path / "long").write_bytes(b"some text\n" * 5000 + b"caf\xe9\n")
    with pytest.raises(InputError, match="line 5001: not UTF-8"):
        list(read_lines(tmp_path / "long"))
