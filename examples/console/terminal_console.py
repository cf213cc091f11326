"""A review console of one's own, in plain HTTP: follow the feed, ask a person, post the verdict.

    python examples/console/terminal_console.py reviewer-1

It reads VOTARY_URL and, if the service has keys, an operator's key from VOTARY_KEY.
"""

import argparse
import json
import os
import uuid
from urllib.parse import quote

import httpx


def cases(http):
    """Reviews and audits, from the oldest that is retained, and then as they come."""
    request = {"params": {"type": ["review", "audit"]}, "headers": {"Last-Event-ID": "0"}}
    with http.stream("GET", "/v1/events", timeout=None, **request) as response:
        response.raise_for_status()
        pending = b""
        for chunk in response.iter_bytes():
            # Not iter_lines(), which would also break a question at a Unicode line separator.
            *lines, pending = (pending + chunk).split(b"\n")
            yield from (json.loads(line[5:]) for line in lines if line.startswith(b"data:"))


def waits_for(http, task, reviewer):
    """Somebody else may have settled it, and a second opinion must come from another person."""
    response = http.get(f"/v1/tasks/{quote(task, safe='')}")
    if response.status_code == 404:
        return False
    story = response.raise_for_status().json()
    answered = {each["verdict"].get("reviewer") for each in story["verdicts"]}
    return (story["waiting"] is not None or story["outcome"] is None) and reviewer not in answered


def ask(case):
    """Shows the question alone. A console that shows the votes must send `saw_votes`."""
    print(f"\n{case['task']!r}: {case['question']!r}")
    options = {str(number): option for number, option in enumerate(case["options"], 1)}
    for number, option in options.items():
        print(f"  {number}  {option!r}")
    typed = input("Answer (? if it cannot be determined, nothing to pass): ").strip()
    return None if typed == "?" else options.get(typed, typed)


def main():
    parser = argparse.ArgumentParser(description="Review Votary's cases in a terminal.")
    parser.add_argument("reviewer", help="the name on your verdicts")
    parser.add_argument("--count", type=int, help="stop after this many verdicts")
    arguments = parser.parse_args()
    key = os.environ.get("VOTARY_KEY")
    with httpx.Client(
        base_url=os.environ.get("VOTARY_URL", "http://127.0.0.1:8000"),
        headers={"Authorization": f"Bearer {key}"} if key else {},
        timeout=60,
    ) as http:
        given = 0
        for case in cases(http):
            if not waits_for(http, case["task"], arguments.reviewer) or (answer := ask(case)) == "":
                continue
            verdict = {
                "type": "verdict",
                "id": uuid.uuid4().hex,
                "task": case["task"],
                "answer": answer,
                "reviewer": arguments.reviewer,
            }
            response = http.post("/v1/verdicts", json=verdict)
            if response.status_code == 409:
                print("Not recorded:", response.json()["rejected"][0]["detail"])
                continue
            response.raise_for_status()
            given += 1
            if given == arguments.count:
                return


if __name__ == "__main__":
    main()
