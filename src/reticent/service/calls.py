"""One HTTP exchange, on bare ASGI. A framework's request objects would cost more than answering a row does."""

import asyncio
import json
import logging
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
import numpy as np
import orjson

from reticent.errors import InputError
from reticent.service.messages import MOST_BYTES, MOST_ROWS, Refusal, Reply, Signature, unauthorised

log = logging.getLogger("uvicorn.error")

_SECONDS_FOR_A_BODY = 60


class Call:
    def __init__(self, scope: Any, receive: Any) -> None:
        self.path: str = scope["path"]
        self.path_params: dict[str, str] = scope.get("path_params", {})
        self._headers, self._receive = dict(scope["headers"]), receive

    def header(self, name: str) -> str | None:
        value = self._headers.get(name.encode())
        return None if value is None else str(value.decode("latin-1"))

    @property
    def token(self) -> str:
        scheme, _, token = (self.header("authorization") or "").partition(" ")
        if found := token.strip() if scheme.lower() == "bearer" else self.header("x-api-key"):
            return found
        raise unauthorised()

    async def body(self) -> bytes:
        _require_small(int(self.header("content-length") or 0))
        if self.header("content-encoding") not in (None, "identity"):
            raise Refusal(415, "Compressed requests are not accepted.")
        body = bytearray()
        try:
            async with asyncio.timeout(_SECONDS_FOR_A_BODY):
                while (message := await self._receive())["type"] == "http.request":
                    body += message.get("body", b"")
                    _require_small(len(body))
                    if not message.get("more_body"):
                        return bytes(body)
        except TimeoutError:
            pass
        raise Refusal(408, "The request's body did not arrive in time.")


Handler = Callable[[Call], Awaitable[Reply]]


class Endpoint:
    """A handler as an ASGI application."""

    def __init__(self, handler: Handler) -> None:
        self._handler = handler

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        reply = await replying(self._handler(Call(scope, receive)))
        headers = [(name.encode(), value.encode()) for name, value in reply.headers]
        headers.append((b"content-length", b"%d" % len(reply.body)))
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        await send({"type": "http.response.body", "body": reply.body})


async def replying(work: Awaitable[Reply]) -> Reply:
    """Whatever goes wrong becomes a reply, and none holds a traceback."""
    try:
        return await work
    except Refusal as refusal:
        return refusal.reply
    except InputError as error:  # past the parsing, only the ledger raises these
        log.error("%s", error)
        message = "The ledger cannot be used, so nothing is answered. Retry with the same idempotency key."
        return Refusal(503, message, ("retry-after", "1")).reply
    except Exception as error:
        log.error("A request failed with %s.", type(error).__name__)  # its message might quote a row
        return Refusal(500, "The server failed, and released nothing.").reply


def _require_small(size: int) -> None:
    if size > MOST_BYTES:
        raise Refusal(413, f"A request may hold {MOST_BYTES // 2**20} MiB at most. Split it.")


# Parsing a request's JSON, at a cost that the largest valid request bounds.

_SPARE_VALUES, _SPARE_LISTS, _OBJECTS = 64, 10, 4  # for each row; they leave room for columns that are ignored
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"{[,'))

Request = TypeVar("Request")


def parse(signature: Signature, body: bytes, form: type[Request]) -> Request:
    if len(body) > _OBJECTS * MOST_ROWS:
        _require_few_parts(signature, body)
    try:
        content = orjson.loads(body)  # unlike msgspec's parser, it gives no integer that a double cannot hold
    except orjson.JSONDecodeError as error:
        if (content := _with_nulls(body)) is None:
            raise Refusal(400, f"The body is not valid JSON: {error.msg}.") from error
    try:
        return msgspec.convert(content, form)
    except msgspec.ValidationError as error:
        raise Refusal(400, f"{error}. See /openapi.json for the form of a request.") from error


def require_few_values(signature: Signature, count: int) -> None:
    if count > MOST_ROWS * (sum(map(math.prod, signature.shapes.values())) + _SPARE_VALUES):
        raise _too_many("values")


def _require_few_parts(signature: Signature, body: bytes) -> None:
    """Parsed, the three bytes of `{},` take thirty times the room, so marks outside strings are counted first."""
    marks = np.frombuffer(body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE), np.uint8)
    is_outside = ~np.logical_xor.accumulate(marks == ord('"'))
    objects, lists, commas = (int(np.count_nonzero(is_outside & (marks == mark))) for mark in b"{[,")
    lists_a_row = sum(max(1, len(shape)) * math.prod(shape[:-1]) for shape in signature.shapes.values())
    if objects > MOST_ROWS * _OBJECTS or lists > MOST_ROWS * (lists_a_row + _SPARE_LISTS):
        raise _too_many("objects or lists")
    require_few_values(signature, commas)


def _too_many(parts: str) -> Refusal:
    return Refusal(413, f"The request holds more {parts} than {MOST_ROWS:,} rows need. Split it.")


def _with_nulls(body: bytes) -> Any:
    """Python's clients send NaN and Infinity, which JSON lacks. `json` reads them, and orjson writes them as null."""
    with suppress(ValueError, TypeError, RecursionError):
        if b"NaN" in body or b"Infinity" in body:
            return orjson.loads(orjson.dumps(json.loads(body)))
    return None
