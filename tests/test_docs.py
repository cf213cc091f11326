"""The manual's examples run, page by page, and its reference is complete.

A `python` block is executed and a `console` block's `$` lines are run; the output shown under them
must appear, apart from its numbers and any line with an ellipsis. A block with a title is a file.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
from typer.testing import CliRunner

from votary.cli import _COMMANDS, app
from votary.messages import Decision, Limits, Policy, Review, Task, Verdict, Vote
from votary.messages.codec import json_schemas
from votary.messages.outcomes import Cause, Reason, Status

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_A_SERVICE = ("recipes.md",)
BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def blocks_of(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def has_examples(page):
    return any(kind in ("python", "console") and not title for kind, title, _ in blocks_of(page))


def without_numbers(text):
    return " ".join(re.sub(r"[-+]?\d[\d.,]*|[─━]+", "#", text).split())


def run_command(command):
    """A plain `votary` command runs in this process: its imports take longer than its work."""
    if command.startswith("votary ") and not set(command) & set("|<>&;$*`~"):
        arguments = shlex.split(command, comments=True)[1:]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False, prog_name="votary")
        return result.exit_code, result.output
    ran = subprocess.run(
        command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8"
    )
    return ran.returncode, ran.stdout


def run_session(text):
    for session in re.split(r"^\$ ", text.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        command, *shown = session.splitlines()
        status, output = run_command(command)
        assert status == int(command.endswith("# exits 1")), output
        for line in shown:
            if "…" not in line and "..." not in line:
                assert without_numbers(line) in without_numbers(output), output


@pytest.mark.parametrize("page", [p for p in PAGES if has_examples(p)], ids=lambda page: page.name)
def test_a_pages_examples_run(page, tmp_path, monkeypatch, request):
    if page.name in WITH_A_SERVICE:
        monkeypatch.setenv("VOTARY_URL", request.getfixturevalue("service_url"))
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("COLUMNS", "100")
    namespace = {"__name__": "__main__"}
    for kind, title, text in blocks_of(page):
        if title:
            Path(title).write_text(text, encoding="utf-8")
        elif kind == "python":
            exec(compile(text, page.name, "exec"), namespace)
        elif kind == "console":
            run_session(text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_reference_names_every_message_field_setting_and_command():
    text = "".join((ROOT / "docs" / n).read_text("utf-8") for n in ("reference.md", "concepts.md"))
    structs = (Policy, Limits, Task, Vote, Decision, Review, Verdict)
    names = {
        *json_schemas(),
        *_COMMANDS,
        *(field for struct in structs for field in struct.__struct_fields__),
        *(value for choice in (Status, Reason, Cause) for value in get_args(choice)),
    }
    assert sorted(name for name in names if f"`{name}`" not in text) == []
