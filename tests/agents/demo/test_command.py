import re
import time

import httpx
import pytest

from tests.support.service import SECRET
from votary import Engine
from votary.messages import Decision, RecalibrationRequest
from votary_agents.demo.swarm import DRIFT_AFTER_S, DRIFTING_MODEL, demo_world


def test_the_drift_is_noticed_within_minutes_and_decisions_resume():
    world, engine = demo_world(seed=1), Engine(start=1.8e9)
    world.observe(engine.submit(*world.opening()), 0)
    alarms, last_decision_s = {}, 0
    for now_s in range(300):
        outputs = engine.submit(*world.step(now_s), at=1.8e9 + now_s)
        alarms |= {each.model: now_s for each in outputs if isinstance(each, RecalibrationRequest)}
        if any(isinstance(each, Decision) for each in world.observe(outputs, now_s)):
            last_decision_s = now_s
    assert list(alarms) == [DRIFTING_MODEL]
    assert DRIFT_AFTER_S < alarms[DRIFTING_MODEL] < DRIFT_AFTER_S + 90
    assert last_decision_s > 290


def test_the_demo_serves_decisions_and_a_queue_and_leaves_nothing_behind(shell, tmp_path):
    (tmp_path / "scratch").mkdir()
    demo = shell.start("demo", "--port", "0", env={"TMPDIR": str(tmp_path / "scratch")})
    url = re.search(r"console is at (\S+)", demo.wait_for("Ctrl+C").output)[1]
    wanted = (r'outcomes_total.*"decision"\} [1-9]', r"queue_depth.*\} [1-9]")
    give_up_at = time.monotonic() + 60
    while not all(re.search(each, httpx.get(f"{url}/metrics").text) for each in wanted):
        assert time.monotonic() < give_up_at
        time.sleep(0.1)
    assert "support-demo" in httpx.get(url, follow_redirects=True).text
    assert demo.stop() == 0
    assert "Traceback" not in demo.output
    assert not list((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize("service_url", [SECRET], indirect=True)
def test_the_swarm_alone_joins_a_deployment_with_keys(service_url, shell):
    demo = shell.start("demo", "--url", service_url, env={"VOTARY_SECRET": SECRET})
    assert f"console is at {service_url}" in demo.wait_for("Ctrl+C").output
    assert SECRET not in demo.output
    assert demo.stop() == 0
