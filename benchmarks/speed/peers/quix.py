"""Quix Streams with exactly-once processing and its own state store, otherwise on its defaults."""

import sys
from typing import Any

from quixstreams import Application, State

from benchmarks.speed.peers.judging import Json, Judge

address, inbox, prefix, weights_file = sys.argv[1:]
judge = Judge(weights_file)

app = Application(
    broker_address=address,
    consumer_group=prefix,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    loglevel="WARNING",
)


def weigh(vote: Json, key: Any, timestamp_ms: int, headers: Any, state: State) -> Json | None:
    held = state.get("votes", {})
    if held == "closed":
        return None
    is_complete = judge.add(held, vote)
    state.set("votes", "closed" if is_complete else held)
    return judge.outcome(vote, held, timestamp_ms / 1000) if is_complete else None


topics = {
    "decision": app.topic(f"{prefix}.decisions"),
    "review": app.topic(f"{prefix}.human-review"),
}
frame = app.dataframe(app.topic(inbox)).filter(lambda record: record["type"] == "vote")
frame = frame.apply(weigh, stateful=True, metadata=True).filter(bool)
frame.to_topic(lambda outcome, *_: topics[outcome["type"]])
app.run()
