"""Cuts labelled cases into histories that each fit one record."""

from collections.abc import Iterable, Iterator

from votary.messages.codec import MAX_RECORD_BYTES, encode
from votary.messages.verdicts import History, LabelledCase

_PART_BYTES = MAX_RECORD_BYTES // 2


def histories(history_id: str, domain: str, cases: Iterable[LabelledCase]) -> Iterator[History]:
    """The last part has `history_id` itself, which `Calibrations.includes` will then list."""
    part: list[LabelledCase] = []
    size_bytes = parts = 0
    for case in cases:
        case_bytes = len(encode(case))
        if part and size_bytes + case_bytes > _PART_BYTES:
            parts += 1
            yield History(id=f"{history_id}.{parts}", domain=domain, cases=tuple(part), more=True)
            part, size_bytes = [], 0
        part.append(case)
        size_bytes += case_bytes
    if part:
        yield History(id=history_id, domain=domain, cases=tuple(part))
