"""The service behind a proxy, with subscribers that never read, and near a limit."""

import asyncio
import logging
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack

import httpx
import pytest

from tests.support.service import serving
from tools.broker import free_port
from votary.client import Client
from votary.client.http import HttpTransport
from votary.messages import Limits, RulesChange, Task, Vote
from votary.service import streams

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server { listen 127.0.0.1:%d; location / { proxy_pass %s/; } }
}
"""
IDS = ["a", "a/b", "a/b/c", "a/", "/a", "a//b", "a/../b", "..", "a/b?q=1#f", "5%2F6"]


@pytest.fixture
def proxy(service, tmp_path):
    if not (nginx := shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("nginx is not installed")
    port = free_port()
    (tmp_path / "nginx.conf").write_text(NGINX % (port, service.url))
    with subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as process:
        yield f"http://127.0.0.1:{port}"
        process.kill()


async def test_any_id_is_found_behind_an_nginx_that_rewrites_paths(proxy):
    transport = HttpTransport(proxy)
    transport._patience_s = 60  # for nginx to start
    await transport.open()
    async with transport.tasks("team/a") as tasks, asyncio.timeout(60):
        await transport.send([Task(task=task, panel=("team/a",)) for task in IDS])
        assert [(await anext(tasks)).task for _ in IDS] == IDS
        await transport.send([Vote(task=task, agent="team/a", model="m", answer=1) for task in IDS])
        assert [(await transport.outcome(task)).task for task in IDS] == IDS
    await transport.close()
    async with httpx.AsyncClient() as http:
        assert (await http.get(f"{proxy}/v1/tasks/a%2Fb")).json()["task"] == "a/b"


async def test_subscribers_that_never_read_hold_little_and_do_not_spoil_a_stop(
    tmp_path, monkeypatch, caplog
):
    sizes, event_stream = [], streams.event_stream

    async def measured(frames):
        async for chunk in frames:
            sizes.append(len(chunk))
            yield chunk

    monkeypatch.setattr(streams, "event_stream", lambda frames: event_stream(measured(frames)))
    with ExitStack() as sockets:
        async with serving(tmp_path) as service, Client(service.url) as client:
            tasks = [Task(task=str(n), question="?" * 60_000, deadline_s=600) for n in range(200)]
            await service.deployment.submit(tasks, None)
            for path in (b"events?type=task", b"agents/a/tasks"):
                deaf = sockets.enter_context(socket.socket())
                deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
                deaf.connect(("127.0.0.1", httpx.URL(service.url).port))
                deaf.send(b"GET /v1/%b HTTP/1.1\r\nHost: localhost\r\n" % path)
                deaf.send(b"Last-Event-ID: 0\r\n\r\n")
            # One that reads gets everything, and by then the others are stuck.
            async with client.subscribe("task", from_start=True) as heard:
                assert [(await anext(heard)).task for _ in tasks] == [each.task for each in tasks]
    assert max(sizes) < 200_000
    assert [each.message for each in caplog.records if each.levelno >= logging.ERROR] == []


async def test_doctor_warns_well_before_remembered_ids_refuse_tasks(service, shell):
    async def close(*tasks):
        for task in tasks:
            asked = [Task(task=task, panel=("a",)), Vote(task=task, agent="a", model="m", answer=1)]
            assert await service.deployment.submit(asked, None) == []

    await service.deployment.submit([RulesChange(id="r", limits=Limits(remembered_ids=10))], None)
    await close(*"12345")
    assert service.deployment.concerns() == []
    await close("6")
    doctor = await asyncio.to_thread(shell.run, "doctor", "--url", service.url)
    assert "remembers 6 closed ids, and refuses new tasks at 10" in doctor.output
    assert "fix: lower `remember_s`, or raise `remembered_ids`" in doctor.output
    assert "votary_remembered_ids 6.0" in (await service.http.get("/metrics")).text
