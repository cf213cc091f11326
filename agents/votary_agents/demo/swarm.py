"""The demo's world: a burst of tickets, then a steady flow, with one model that comes and goes."""

from collections.abc import Iterator
from pathlib import Path
from random import Random
from time import time

from votary.messages.policy import DAY_S
from votary_agents.demo.tickets import as_ticket
from votary_agents.simulator.behaviour import Played, Script
from votary_agents.simulator.loading import read_scenario
from votary_agents.simulator.scenario import Change, Model
from votary_agents.simulator.timeline import phases_of
from votary_agents.simulator.world import World

DOMAIN = "support-demo"
DRIFTING_MODEL = "vendor-api"
DRIFT_AFTER_S = 60

_FILE = Path(__file__).with_name("swarm.toml")
# The tickets of this many seconds are sent at once, so that the first page is not empty.
_BURST_S = 60
_DRIFT_LASTS_S = 1800
_DRIFTS = 24


def demo_world(seed: int) -> World:
    scenario = read_scenario(_FILE)
    worse = {DRIFTING_MODEL: Model(accuracy=0.45, overconfidence=3.5)}
    starts_s = (_BURST_S + DRIFT_AFTER_S + 2 * _DRIFT_LASTS_S * turn for turn in range(_DRIFTS))
    changes = [
        Change(day=start_s / DAY_S, until_day=(start_s + _DRIFT_LASTS_S) / DAY_S, models=worse)
        for start_s in starts_s
    ]
    scenario = scenario.model_copy(update={"changes": changes})
    script = Script(scenario, phases_of(scenario, str(_FILE)), seed, DOMAIN, f"{seed:04x}-")
    return World(script, tasks=_tickets(script))


def _tickets(script: Script) -> Iterator[Played]:
    random = Random(script.seed)
    for played in script.tasks():
        yield as_ticket(played._replace(at_s=max(0, played.at_s - _BURST_S)), random, time())
