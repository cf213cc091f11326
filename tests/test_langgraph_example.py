import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from votary import SyncClient

EXAMPLE = Path(__file__).parents[1] / "examples" / "langgraph" / "refunds.py"


def test_the_graph_acts_on_a_decision_and_waits_for_a_person(service_url, monkeypatch, capsys):
    monkeypatch.setenv("VOTARY_URL", service_url)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")

    def review(client, reviews):
        client.verdict(next(reviews).task, "decline")

    with (
        ThreadPoolExecutor(1) as pool,
        SyncClient() as client,
        client.subscribe("review") as reviews,
    ):
        reviewing = pool.submit(review, client, reviews)
        runpy.run_path(str(EXAMPLE))["main"]()
        reviewing.result()
    first, pause, last = capsys.readouterr().out.splitlines()[-3:]
    assert first == "I was charged twice. The graph paid the refund."
    assert pause.startswith("The parcel came late. Paused")
    assert last == "The parcel came late. The graph sent a polite no."
