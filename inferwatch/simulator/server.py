"""Serves simulated targets over HTTP."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from yarl import URL

from streams.errors import InputError, describe_os_error


@asynccontextmanager
async def serve_bodies(
    body_of: Callable[[str], str | None], host: str = "127.0.0.1", port: int = 0
) -> AsyncIterator[str]:
    """Yields the base URL. Each target's metrics are at BASE/NAME/metrics, and a target without a body answers 503."""

    async def metrics(request: web.Request) -> web.Response:
        body = body_of(request.match_info["name"])
        return web.Response(status=503) if body is None else web.Response(text=body)

    app = web.Application()
    app.router.add_get("/{name}/metrics", metrics)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise InputError(f"cannot serve on port {port}: {describe_os_error(error)}") from None
        yield str(URL.build(scheme="http", host=host, port=runner.addresses[0][1]))
    finally:
        await runner.cleanup()
