"""Faust as its guide has it: an agent, a Table, and the default of at least once."""

import asyncio
import logging
import sys
from typing import Any

import faust
import uvloop

from benchmarks.speed.peers.judging import Judge

address, inbox, prefix, weights_file = sys.argv[1:]
judge = Judge(weights_file)
loop = uvloop.new_event_loop()
asyncio.set_event_loop(loop)

app = faust.App(
    prefix, broker=f"kafka://{address}", topic_partitions=4, web_enabled=False, loop=loop
)
votes = app.topic(inbox, key_type=str, key_serializer="raw")
outputs = {
    "decision": app.topic(f"{prefix}.decisions"),
    "review": app.topic(f"{prefix}.human-review"),
}
cases = app.Table("cases", default=dict)


@app.agent(votes)
async def weigh(stream: Any) -> None:
    async for event in stream.events():
        vote = event.value
        if vote["type"] != "vote" or (held := cases[vote["task"]]) == "closed":
            continue
        if judge.add(held, vote):
            outcome = judge.outcome(vote, held, event.message.timestamp)
            await outputs[outcome["type"]].send(key=vote["task"], value=outcome)
            held = "closed"
        cases[vote["task"]] = held


faust.Worker(app, loglevel=logging.WARNING, loop=loop).execute_from_commandline()
