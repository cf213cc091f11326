import pytest

from votary.errors import InputError
from votary.files.logs import is_log, log_writer, read_log
from votary.messages.log import LogEntry


def test_a_log_gives_back_the_exact_bytes(tmp_path):
    values = [b'{"type": "tick" }', '{"q":"é\u2028"}'.encode(), b"\xff\nnot json"]
    with log_writer(tmp_path / "log") as record:
        for value in values:
            record(LogEntry.of(value, 1.0))
    assert [entry.value for entry in read_log(tmp_path / "log")] == values
    assert is_log(tmp_path / "log")


@pytest.mark.parametrize("first", ["task,agent,answer", '{"task": "t", "at": 1}'])
def test_a_votes_file_is_no_log(tmp_path, first):
    (tmp_path / "votes").write_text(first)
    assert not is_log(tmp_path / "votes")


@pytest.mark.parametrize(
    ("line", "message"),
    [('{"at": 2, "rec', "truncated"), ('{"at": 2}', "no `record`"), ('{"v": 2}', "log version 1")],
)
def test_a_bad_line_is_named(tmp_path, line, message):
    (tmp_path / "log").write_text('{"at": 1, "record": {}}\n\n' + line)
    with pytest.raises(InputError, match=f"log, line 3: .*{message}"):
        list(read_log(tmp_path / "log"))
