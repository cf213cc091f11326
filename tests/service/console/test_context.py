"""A task's images and metadata in a real browser."""

from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from playwright.async_api import expect

from tests.support.browser import Swarm, go
from tests.support.service import serving
from votary.errors import InputError
from votary.service.console.images import origin_of, read_origins

PICTURE = '<svg xmlns="http://www.w3.org/2000/svg" width="300" height="200"/>'


@asynccontextmanager
async def picture_host(fetched):
    async def answer(request):
        fetched.append((request.path, "Chrome" in request.headers["user-agent"]))
        assert "referer" not in request.headers
        return web.Response(text=PICTURE, content_type="image/svg+xml")

    await (runner := web.ServerRunner(web.Server(answer), shutdown_timeout=0.01)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    await runner.cleanup()


@pytest.mark.asyncio(loop_scope="module")
async def test_only_the_browser_loads_an_image_and_only_from_an_allowed_origin(open_tab, tmp_path):
    fetched = []
    async with (
        picture_host(fetched) as allowed,
        picture_host(fetched) as other,
        serving(tmp_path, image_origins=[allowed]) as site,
    ):
        images = (f"{allowed}/shown", f'{other}/"><b>linked')
        await Swarm(site.deployment).escalate("t", images=images, metadata={"by": "<i>Ann</i>"})
        tab = await open_tab(site.url)
        await go(tab, "r")
        await expect(tab.locator(".images img")).to_have_js_property("naturalWidth", 300)
        await expect(tab.locator(".linked a")).to_have_attribute("href", images[1])
        await expect(tab.locator(".metadata")).to_have_text("by <i>Ann</i>")
    assert fetched == [("/shown", True)]


def test_an_origin_is_a_scheme_a_host_and_a_port():
    assert read_origins(["HTTPS://Files.example.com:443/"]) == ("https://files.example.com",)
    assert origin_of("https://files.example.com:443/a?b") == "https://files.example.com"
    assert origin_of("https://files.example.com@example.org/a") is None
    for slip in ("files.example.com", "https://*.example.com", "https://a.com/b", "https://a; x"):
        with pytest.raises(InputError, match="--image-origin"):
            read_origins([slip])
