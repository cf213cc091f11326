"""The examples of docs/service.md that need a running service."""

import json
import re
import shlex
from pathlib import Path

import httpx

PAGE = (Path(__file__).parents[2] / "docs" / "service.md").read_text(encoding="utf-8")


def test_the_client_example_runs(service_url, monkeypatch, capsys):
    monkeypatch.setenv("VOTARY_URL", service_url)
    exec(re.search(r'title="client.py"\n(.*?)```', PAGE, re.DOTALL)[1])
    printed = capsys.readouterr().out
    assert "A person is needed: " in printed
    assert printed.endswith("person\n")


def test_the_curl_examples_end_in_a_final_answer(service_url):
    for line in re.findall(r"^curl -s .*", PAGE.replace("\\\n", ""), re.MULTILINE):
        _, _, address, *data = shlex.split(line)
        url = address.replace("localhost:8000", service_url)
        response = httpx.post(url, content=data[1]) if data else httpx.get(url)
        assert response.is_success, response.text
    assert json.loads(response.text)["answer"]["answer"] == "no"


def test_the_one_call_example_runs(service_url, monkeypatch, capsys):
    monkeypatch.setenv("VOTARY_URL", service_url)
    exec(re.search(r'title="one_call.py"\n(.*?)```', PAGE, re.DOTALL)[1])
    assert "The answer" in capsys.readouterr().out
