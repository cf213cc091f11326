"""The readers and reports give their advice as flags. A notebook needs it as arguments."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from votary.errors import InputError
from votary.report.document import Document, Grid, Part, Section

_COLUMNS = re.compile(r"--columns (\w+=[^\s,;`]*(?:,\w+=[^\s,;`]*)*)")
_MISSING = re.compile(r"--missing[ =]('[^']*'|[^\s;`]+?)(?=[.,;`]?(?:\s|$))")
_WITH_NUMBER = re.compile(r"--(max-error|history|tasks-per-day|reviews-per-day) (?=\d|N\b)")
_FLAG = re.compile(r"--(columns|missing|max-error|history|tasks-per-day|reviews-per-day)\b")


def in_python(text: str) -> str:
    """
    >>> in_python("use --columns task=NAME,agent=NAME, or --max-error 0.1")
    "use columns={'task': 'NAME', 'agent': 'NAME'}, or max_error=0.1"
    """
    text = _COLUMNS.sub(lambda m: f"columns={dict(p.split('=', 1) for p in m[1].split(','))}", text)
    text = text.replace("give --policy a file", "give `policy` a Policy or a file")
    text = text.replace("--audit-rate", "`audit_rate` in the policy")
    text = _MISSING.sub(lambda m: f"missing={[_unquoted(m[1])]}", text)
    text = _WITH_NUMBER.sub(lambda m: m[1].replace("-", "_") + "=", text)
    text = _FLAG.sub(lambda m: f"`{m[1].replace('-', '_')}`", text).replace("``", "`")
    return text.replace("choose with --domain from", "give the rows of one of")


@contextmanager
def errors_in_python() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(in_python(str(error))) from None


def document_in_python(document: Document) -> Document:
    return replace(document, sections=list(map(_section, document.sections)))


def _section(section: Section) -> Section:
    parts, folded = list(map(_part, section.parts)), list(map(_section, section.folded))
    return replace(section, parts=parts, folded=folded)


def _part(part: Part) -> Part:
    if isinstance(part, Grid):
        return replace(part, rows=[list(map(in_python, row)) for row in part.rows])
    return in_python(part) if isinstance(part, str) else part


def _unquoted(word: str) -> str:
    try:
        return "".join(shlex.split(word))
    except ValueError:
        return word
