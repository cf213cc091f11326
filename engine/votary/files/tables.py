"""Rows from a CSV or JSON Lines file, as people and spreadsheets save them.

A row that cannot be read is set aside in `Notices`, with its line. A fault that puts the rows after
it in doubt, such as an unclosed quote, stops the reading.
"""

import csv
import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from math import inf
from pathlib import Path
from typing import Any

import msgspec

from votary.errors import InputError
from votary.files import columns as names
from votary.files.paths import WORKBOOK_SUFFIXES, read_lines
from votary.messages import Reject
from votary.messages.codec import check_size

Columns = tuple[str, ...]
Row = tuple[int, Columns, Sequence[Any]]

MAX_NAMED_ROWS = 50
_HEADER_WITHIN_LINES = 50
_MALFORMED = "JSON is malformed: "
_SEPARATORS = ",;\t|"
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_KNOWN = {*names.TASK, *names.AGENT, *names.MODEL, *names.ANSWER, *names.CONFIDENCE, *names.TRUTH}


class Notices:
    """What the user should know about how a file was read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.rejected = 0
        self._rejections: list[tuple[float, str]] = []
        self._notes: dict[str, None] = {}

    def note(self, text: str) -> None:
        self._notes[f"{self.path}: {text}"] = None

    def reject(self, line: int, problem: object) -> None:
        self._leave_out(line, f"{self.path}, line {line}: left out: {problem}")

    def refuse(self, reject: Reject) -> None:
        """A vote that was read, and that the engine then refused."""
        vote = f"vote of {reject.agent!r} on task {reject.task!r}"
        self._leave_out(inf, f"{self.path}: left out: {vote}: {reject.detail}")

    def require_most(self, accepted: int, what: str) -> None:
        """When most of a file is rejected, the rest was probably misunderstood too."""
        if self.rejected > accepted:
            summary = f"{self.path}: {self.rejected:,} rejected, and only {accepted:,} {what} read"
            raise InputError("\n".join([summary, *(text for _, text in self._rejections[:5])]))
        if not accepted:
            raise InputError(f"{self.path} has no {what}")

    def lines(self) -> list[str]:
        lines = [*self._notes, *(text for _, text in sorted(self._rejections))]
        if self.rejected > MAX_NAMED_ROWS:
            lines.append(f"{self.path}: {self.rejected - MAX_NAMED_ROWS:,} more were left out")
        return lines

    def _leave_out(self, line: float, text: str) -> None:
        self.rejected += 1
        if self.rejected <= MAX_NAMED_ROWS:
            self._rejections.append((line, text))


class Table:
    """Iterates once over `(line, columns, cells)`. Cells are text, or JSON values.

    The header is the row near the top that has one of `key_names`, so titles above it do no harm.
    """

    def __init__(self, path: Path, key_names: Sequence[str] = names.TASK) -> None:
        self.path = path
        self.notices = Notices(path)
        self.separator: str | None = None
        self._key_names = key_names

    def __iter__(self) -> Iterator[Row]:
        suffix = self.path.suffix.lower()
        if suffix in WORKBOOK_SUFFIXES:
            raise InputError(f"{self.path} is a workbook; save the sheet as 'CSV UTF-8'")
        lines = read_lines(self.path)
        head = list(islice(lines, _HEADER_WITHIN_LINES))
        first = next((line.strip() for line in head if line.strip()), None)
        if first is None:
            raise InputError(f"{self.path} is empty")
        if suffix in _JSON_SUFFIXES or first.startswith("{"):
            if first.startswith("[") or first == "{":
                raise InputError(f"{self.path} is one JSON document; write one object a line")
            return self._json_rows(chain(head, lines))
        above, self.separator = self._find_header(head, first)
        return self._csv_rows(chain(head[above:], lines), above, self.separator)

    def find(self, columns: Columns, role: str, accepted: Sequence[str]) -> int | None:
        """The position of the column for `role`. The user is told of a choice between several."""
        found = names.matching(columns, accepted)
        if len(found) > 1:
            chosen, other = columns[found[0]], columns[found[1]]
            if names.key_of(chosen) == names.key_of(other):
                raise InputError(f"{self.path}: two columns are named {chosen!r}; remove one")
            if role != "task" or names.key_of(chosen) != "task":
                self.notices.note(f"the {role} is read from the column {chosen!r}, not {other!r}")
        return found[0] if found else None

    def _find_header(self, head: Sequence[str], first: str) -> tuple[int, str]:
        best: tuple[tuple[int, int], int, str] | None = None
        for above, line in enumerate(head):
            for separator in _SEPARATORS:
                cells = next(csv.reader([line[:100_000]], delimiter=separator))
                keys = [names.key_of(cell) for cell in cells if cell.strip()]
                if not (found := {key for key in keys if key in self._key_names}):
                    continue
                merit = (len(_KNOWN.intersection(keys)), len(keys))
                if best and found.issubset(names.EVERYDAY_WORDS) and len(keys) <= best[0][1]:
                    continue  # a row of answers under the header
                if best is None or merit > best[0]:
                    best = (merit, above, separator)
        if best is None:
            raise InputError(
                f"{self.path}: no header row with a column named {self._key_names[0]!r}"
                f" (or {', '.join(self._key_names[1:5])}, ...); the file starts with {first[:80]!r}"
            )
        return best[1:]

    def _csv_rows(self, lines: Iterator[str], above: int, separator: str) -> Iterator[Row]:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        line = above + 1
        try:
            header = next(reader)
            while not header[-1].strip():
                header.pop()
            columns, width = tuple(cell.strip() for cell in header), len(header)
            line = above + reader.line_num + 1
            for cells in reader:
                if len(cells) > width and not "".join(cells[width:]).strip():
                    del cells[width:]
                if cells == header or not "".join(cells).strip():
                    pass  # files that were joined end to end repeat their header
                elif len(cells) == width:
                    yield line, columns, cells
                else:
                    self.notices.reject(line, f"{len(cells)} cells, but the header has {width}")
                line = above + reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{self.path}, line {line}: {error}; is a quotation mark unclosed or out of place?"
            ) from None

    def _json_rows(self, lines: Iterator[str]) -> Iterator[Row]:
        for line, text in enumerate(lines, 1):
            if not text.strip():
                continue
            try:
                record = _parse_json(text)
            except (ValueError, msgspec.DecodeError) as error:
                self.notices.reject(line, f"not JSON: {str(error).removeprefix(_MALFORMED)}")
            else:
                if isinstance(record, dict):
                    yield line, tuple(record), tuple(record.values())
                else:
                    self.notices.reject(line, "not a JSON object")


def read_records(
    table: Table, fields: Mapping[str, Sequence[str]]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row's line and its cells by field. `fields` gives the column names that each may have.

    A field that has no column is left out. Text is stripped.
    """
    known: Columns = ()
    positions: dict[str, int | None] = {}
    for line, columns, cells in table:
        if columns != known:
            known = columns
            positions = {field: table.find(columns, field, fields[field]) for field in fields}
        found = {field: cells[at] for field, at in positions.items() if at is not None}
        yield (
            line,
            {f: cell.strip() if isinstance(cell, str) else cell for f, cell in found.items()},
        )


def _parse_json(text: str) -> object:
    value = text.encode()
    check_size(value)
    if b"NaN" in value or b"Infinity" in value:
        # Python writes these, though JSON has neither. They are read so that their vote is named.
        record = json.loads(text)
        json.dumps(record, ensure_ascii=False).encode()  # refuses half a character
        return record
    return msgspec.json.decode(value)
