"""A webhook receiver on a real port, which checks each delivery with the reference library."""

import asyncio
from contextlib import asynccontextmanager

SECRET = "whsec_" + "c2VjcmV0" * 4


class Receiver:
    """`reply` gives the status for a payload, or None to hang."""

    def __init__(self):
        self.attempts, self.taken, self.port = [], [], 0
        self.location = "/elsewhere"
        self.reply = lambda payload: 204

    @property
    def tasks(self):
        return [each["data"]["task"] for each in self.taken]

    @asynccontextmanager
    async def listening(self):
        from aiohttp import web
        from standardwebhooks import Webhook

        async def take(request):
            payload = Webhook(SECRET).verify(await request.read(), dict(request.headers))
            self.attempts.append(request.headers["webhook-id"])
            if (status := self.reply(payload)) is None:
                await asyncio.Event().wait()
            if status < 300:
                self.taken.append(payload)
            return web.Response(status=status, headers={"location": self.location})

        runner = web.ServerRunner(web.Server(take), shutdown_timeout=0.01)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", self.port).start()
        self.port = runner.addresses[0][1]
        try:
            yield self
        finally:
            await runner.cleanup()
