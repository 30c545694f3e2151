"""The HTTP interface: routes, limits and errors, as an ASGI application."""

import asyncio
import json
import re
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from tallybayes.errors import TallyBayesError
from tallybayes.serving.batching import Batcher
from tallybayes.serving.openapi import describe_api
from tallybayes.serving.reloading import ServedModel
from tallybayes.serving.rows import Json, RowError, parse_json
from tallybayes.serving.service import TooLargeError

# Up to here a request takes less time than handing it to a thread would.
_INLINE_BYTES = 16 << 10
_INLINE_ROWS = 16
_THREADS = 2
_MOST_WAITING = 64  # large requests, each of which holds its body in memory
# A web page can point its own domain at loopback, and so read a local server. It can't own any of these.
_LOCAL_HOST = re.compile(r"[^.]*|[0-9.]+|\[.*\]|.*\.(localhost|internal)")
_ENCODER = json.JSONEncoder(allow_nan=False, separators=(",", ":"))


class Limits(NamedTuple):
    """What the server takes of a request."""

    max_bytes: int
    timeout: float  # seconds for a body to arrive
    hosts: Collection[str] | None  # domain names that it answers to besides local ones, or None for any


class Endpoints:
    """The handlers of the routes."""

    def __init__(self, model: ServedModel, limits: Limits) -> None:
        self._model = model
        self._limits = limits
        self._threads = ThreadPoolExecutor(_THREADS, "request")
        self._waiting = 0
        self._last_host = ""  # that was allowed
        self._batcher = Batcher()

    async def predict(self, request: Request) -> Response:
        body = await self._body(request)
        service = self._model.state.service
        if (small := _if_small(body)) is None:
            return await self._on_thread(lambda: _json(service.predict(_parsed(body))))
        return _json(await self._batcher.predict(service, small))

    async def explain(self, request: Request) -> Response:
        body = await self._body(request)
        service = self._model.state.service
        if (small := _if_small(body)) is None:
            return await self._on_thread(lambda: _json(service.explain(_parsed(body))))
        return _json(service.explain(small))

    async def health(self, request: Request) -> Response:
        self._check_host(request)
        state = self._model.state
        return _json({"status": "ok", "loaded_at": state.loaded_at, "reload_error": state.reload_error})

    async def model(self, request: Request) -> Response:
        self._check_host(request)
        return await self._on_thread(lambda: _json(self._model.state.service.describe()))

    async def openapi(self, request: Request) -> Response:
        self._check_host(request)
        return await self._on_thread(lambda: _json(describe_api(self._model.state.service)))

    def _check_host(self, request: Request) -> None:
        if self._limits.hosts is None:
            return
        header = request.headers.get("host", "")
        if header == self._last_host:
            return
        host = re.sub(r":\d+$", "", header).lower()
        if host not in self._limits.hosts and not _LOCAL_HOST.fullmatch(host):
            raise HTTPException(
                421, f"this server does not answer to {host!r:.100}: start it with --allow-host NAME"
            )
        self._last_host = header

    async def _body(self, request: Request) -> bytearray:
        self._check_host(request)
        most = self._limits.max_bytes
        size = int(request.headers.get("content-length", 0))
        body = bytearray()
        try:
            async with asyncio.timeout(self._limits.timeout):
                while size <= most:
                    message = await request.receive()
                    if message["type"] == "http.disconnect":
                        raise ClientDisconnect
                    body += message.get("body", b"")
                    size = len(body)
                    if size <= most and not message.get("more_body"):
                        return body
        except TimeoutError:
            problem = f"the body did not arrive within {self._limits.timeout:g} seconds"
            raise HTTPException(408, problem, {"connection": "close"}) from None
        raise TooLargeError(f"the body is over the limit of {most:,} bytes")

    async def _on_thread(self, work: Callable[[], Response]) -> Response:
        """Do long work beside the event loop, which goes on answering small requests."""
        if self._waiting >= _MOST_WAITING:
            raise HTTPException(
                503, f"{_MOST_WAITING} large requests are waiting already", {"retry-after": "1"}
            )
        self._waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work)
        finally:
            self._waiting -= 1


def build_app(model: ServedModel, limits: Limits) -> Starlette:
    """Return the application. No route changes the model."""
    endpoints = Endpoints(model, limits)
    routes = [
        Route("/predict", endpoints.predict, methods=["POST"]),
        Route("/explain", endpoints.explain, methods=["POST"]),
        Route("/health", endpoints.health),
        Route("/model", endpoints.model),
        Route("/openapi.json", endpoints.openapi),
    ]
    listed = ", ".join(f"{min(route.methods or ())} {route.path}" for route in routes)
    refusal = partial(_refusal, listed)
    handled = (HTTPException, TallyBayesError, ClientDisconnect, Exception)
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(handled, refusal))


async def _refusal(routes: str, _: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        problem = (
            f"{error.detail}: this server has {routes}" if error.status_code in (404, 405) else error.detail
        )
        response = _json({"error": problem}, error.status_code)
        response.headers.update(error.headers or {})
        return response
    if isinstance(error, RowError):
        return _json({"error": str(error), "row": error.row, "column": error.column}, 422)
    if isinstance(error, TallyBayesError):
        return _json({"error": str(error)}, 413 if isinstance(error, TooLargeError) else 422)
    if isinstance(error, ClientDisconnect):
        return Response(status_code=400)
    return _json({"error": "the server failed, and has logged why"}, 500)


def _if_small(body: bytearray) -> dict[str, Json] | None:
    """Return the parsed request, if it is one to answer on the event loop."""
    request = _parsed(body) if len(body) <= _INLINE_BYTES else None
    rows = request.get("rows") if type(request) is dict else None
    return request if type(rows) is list and len(rows) <= _INLINE_ROWS else None


def _parsed(body: bytearray) -> Json:
    try:
        return parse_json(body.decode().removeprefix("\ufeff"))
    except UnicodeDecodeError as error:
        raise HTTPException(400, f"the body is not UTF-8, at byte {error.start + 1}") from None
    except TallyBayesError as error:
        raise HTTPException(400, str(error)) from None


def _json(content: Json, status: int = 200) -> Response:
    try:
        text = _ENCODER.encode(content)
    except ValueError, RecursionError:
        raise TallyBayesError("a kept cell is infinite or nested too deeply to be written as JSON") from None
    return Response(text, status, media_type="application/json")
