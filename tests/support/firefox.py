"""A real Firefox, driven over WebDriver BiDi. Playwright drives only its own build of it."""

import asyncio
import itertools
import json
import os
import re

import pytest_asyncio

from tests.support.browser import program
from tests.support.kafka import PATIENCE_S

_KEYS = {"Enter": "\ue006", "Escape": "\ue00c", "Shift": "\ue008"}
# Keeps it from calling home.
_PREFERENCES = {"network.dns.disabled": True, "network.captive-portal-service.enabled": False}


class Firefox:
    def __init__(self, socket):
        self._socket, self._numbers = socket, itertools.count()
        self.tab = None

    async def call(self, method, **params):
        number = next(self._numbers)
        await self._socket.send_json({"id": number, "method": method, "params": params})
        while (reply := await self._socket.receive_json()).get("id") != number:
            pass
        if reply["type"] != "success":
            raise ConnectionError(reply["message"])
        return reply["result"]

    async def new_tab(self):
        return (await self.call("browsingContext.create", type="tab"))["context"]

    async def open(self, url):
        self.tab = await self.new_tab()
        await self.call("browsingContext.navigate", context=self.tab, url=url, wait="complete")

    async def until(self, expression):
        """Waits for the expression to be true in the tab, whatever pages it goes through."""
        script = {"expression": f"document.readyState == 'complete' && Boolean({expression})"}
        script |= {"target": {"context": self.tab}, "awaitPromise": False}
        async with asyncio.timeout(PATIENCE_S):
            while True:
                try:
                    if (await self.call("script.evaluate", **script))["result"]["value"]:
                        return
                except (ConnectionError, KeyError):
                    pass  # the page was on its way out, or is not the one yet
                await asyncio.sleep(0.05)

    async def press(self, *chords):
        actions = []
        for chord in chords:
            keys = [_KEYS.get(key, key) for key in chord.split("+")]
            actions += [{"type": "keyDown", "value": key} for key in keys]
            actions += [{"type": "keyUp", "value": key} for key in reversed(keys)]
        keyboard = {"type": "key", "id": "keyboard", "actions": actions}
        await self.call("input.performActions", context=self.tab, actions=[keyboard])


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def firefox(tmp_path_factory):
    import aiohttp

    profile = tmp_path_factory.mktemp("firefox")
    lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    process = await asyncio.create_subprocess_exec(
        program("firefox-esr", "firefox"),
        *("--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"),
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
        env=os.environ | {"HOME": str(profile)},
    )
    try:
        async with asyncio.timeout(PATIENCE_S):
            await process.stderr.readuntil(b"BiDi listening on ")
            address = re.match(r"\S+", (await process.stderr.readline()).decode())[0]
        async with aiohttp.ClientSession() as http, http.ws_connect(f"{address}/session") as socket:
            driver = Firefox(socket)
            await driver.call("session.new", capabilities={})
            yield driver
    finally:
        process.terminate()
        await process.communicate()
