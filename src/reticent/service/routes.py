"""The HTTP routes."""

import asyncio
import hashlib
import os
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict
from functools import partial
from types import SimpleNamespace
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, exposition, multiprocess, values
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from reticent import __version__
from reticent.ledger.accounts import Ledger
from reticent.ledger.database import transaction
from reticent.ledger.keys import Key, digest_of, find_key
from reticent.service import inference_protocol, plain_json
from reticent.service.calls import Call, Endpoint, Handler, replying
from reticent.service.inference_protocol import JSON_LENGTH, VERSION, InferenceRequest, InferenceResponse
from reticent.service.messages import Refusal, Reply, RequestRows, Signature, Write, require_short_cells, unauthorised
from reticent.service.openapi import REFUSALS, Operation, describe_api
from reticent.service.worker import Batcher, Job, ModelWorker

# Prometheus metrics. They count requests and their time, and no rows or answers.

_SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"


def pool_counts_in(folder: str) -> None:
    """For one of several worker processes. The library takes this setting only from the environment."""
    os.environ[_SHARED_FOLDER] = folder
    values.ValueClass = values.get_value_class()  # which it chose when it was imported


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._requests = Counter("reticent_requests", "Inference requests.", ["model", "code"], registry=self._registry)
        self._seconds = Histogram("reticent_request_seconds", "Time to answer.", ["model"], registry=self._registry)
        self._series: dict[tuple[str, int], tuple[Counter, Histogram]] = {}

    def record(self, model: str, status: int, seconds: float) -> None:
        if (series := self._series.get((model, status))) is None:
            series = self._series[model, status] = self._requests.labels(model, status), self._seconds.labels(model)
        series[0].inc()
        series[1].observe(seconds)

    def page(self, hidden: set[str]) -> Reply:
        registry = self._registry
        if _SHARED_FOLDER in os.environ:
            multiprocess.MultiProcessCollector(registry := CollectorRegistry())
        families = list(registry.collect())
        for family in families:
            family.samples = [sample for sample in family.samples if sample.labels.get("model") not in hidden]
        shown: Any = SimpleNamespace(collect=lambda: families)
        return Reply(200, exposition.generate_latest(shown), (("content-type", exposition.CONTENT_TYPE_LATEST),))


# The HTTP routes.

_PARSED_IN_LINE = 20_000  # bytes; a larger body is parsed in a thread, so that it holds up nobody

Read = Callable[[Signature, bytes, str | None], tuple[RequestRows, Write]]

_MODELS = ("/v2/models/{model}", "/v2/models/{model}/versions/{version}")
_V2 = inference_protocol.read_request, InferenceRequest, InferenceResponse
_INFERENCE: dict[str, tuple[Read, type, type]] = {
    **{f"{path}/infer": _V2 for path in _MODELS},
    "/predict/{model}": (plain_json.read_request, plain_json.PredictRequest, plain_json.PredictResponse),
}


class Service:
    """An ASGI application."""

    def __init__(self, workers: Sequence[ModelWorker], ledger: Ledger) -> None:
        self._batchers = {worker.signature.name: Batcher(worker) for worker in workers}
        self._ledger, self._metrics = ledger, Metrics()
        self._seen_keys: set[str] = set()  # only to turn strangers away early; the transaction has the last word
        self._router = self._build_router()
        # Inference is nearly all of the traffic, so its paths are looked up at once and skip the router.
        self._shortcuts = {
            path.format(model=name, version=VERSION): Endpoint(partial(self._infer, read, batcher))
            for path, (read, _, _) in _INFERENCE.items()
            for name, batcher in self._batchers.items()
        }

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        shortcut = self._shortcuts.get(scope["path"]) if scope.get("method") == "POST" else None
        await (shortcut or self._router)(scope, receive, send)

    def _build_router(self) -> Starlette:
        about = {"name": "reticent", "version": __version__, "extensions": ["binary_tensor_data"]}
        operations = [
            Operation("/v2", _constant(about), "The server's name, version and extensions."),
            Operation("/v2/health/live", _constant({"live": True}), "Whether the server runs."),
            Operation("/v2/health/ready", self._ready, "Whether it can answer.", [503]),
            Operation("/budget/{model}", self._budget, "What the model has used.", [401, 403, 404, 503]),
            Operation("/metrics", self._metrics_page, "Prometheus metrics, as text.", [401], response=None),
        ]
        for path in _MODELS:
            operations += [
                Operation(path, self._metadata, "The model's inputs, outputs and classes.", [401, 404, 503]),
                Operation(f"{path}/ready", self._model_ready, "Whether the model can answer.", [404, 503]),
            ]
        for path, (read, *bodies) in _INFERENCE.items():
            operations.append(Operation(path, partial(self._infer, read, None), "Label rows.", [*REFUSALS], *bodies))
        description = Endpoint(_constant(describe_api(operations, list(self._batchers))))
        routes = [Route(one.path, Endpoint(one.handler), methods=[one.method]) for one in operations]
        routes.append(Route("/openapi.json", description, methods=["get"]))
        return Starlette(routes=routes, exception_handlers={HTTPException: _no_route}, lifespan=self._lifespan)

    @asynccontextmanager
    async def _lifespan(self, app: Starlette) -> AsyncIterator[None]:
        yield
        for batcher in self._batchers.values():
            await batcher.close()

    async def _infer(self, read: Read, batcher: Batcher | None, request: Call) -> Reply:
        batcher, started = batcher or self._batcher(request), time.perf_counter()
        reply = await replying(self._answer(request, read, batcher))
        self._metrics.record(batcher.worker.signature.name, reply.status, time.perf_counter() - started)
        return reply

    async def _answer(self, request: Call, read: Read, batcher: Batcher) -> Reply:
        worker, digest, retry = batcher.worker, None, None
        if worker.needs_key and (digest := digest_of(request.token)) not in self._seen_keys:
            self._seen_keys.add((await self._key(request)).digest)
        body = await request.body()
        arguments = worker.signature, body, request.header(JSON_LENGTH)
        rows, write = (
            read(*arguments) if len(body) < _PARSED_IN_LINE else await asyncio.to_thread(_read_large, read, *arguments)
        )
        rows = worker.checked(rows)
        if digest and (idempotency_key := request.header("idempotency-key")):
            # Keyed by the caller's own key, which the ledger does not hold, so stored hashes give away no row.
            secret = hashlib.blake2b(request.token.encode()).digest()
            parts = idempotency_key.encode(), request.path.encode() + b"\0" + body
            name, content = (hashlib.blake2b(part, key=secret, digest_size=24).digest() for part in parts)
            retry = name, content
        reply = await batcher.submit(Job(rows, write, digest, retry))
        if reply.status == 401:
            self._seen_keys.discard(digest or "")
        return reply

    async def _metadata(self, request: Call) -> Reply:
        worker = self._batcher(request).worker
        if worker.needs_key:
            await self._key(request)
        return Reply.of(inference_protocol.metadata(worker.signature))

    async def _budget(self, request: Call) -> Reply:
        model = self._batcher(request).worker.model
        if not (await self._key(request)).is_operator:
            raise Refusal(403, "Only an operator's key sees what has been spent.")
        usage = await asyncio.to_thread(model.usage)
        return Reply.of(asdict(usage) if usage else dict.fromkeys(["used", "allowed", "counting"]))

    async def _metrics_page(self, request: Call) -> Reply:
        """Counting a model's requests tells roughly what it has spent, so only an operator sees those with keys."""
        has_key = request.header("authorization") or request.header("x-api-key")
        is_operator = has_key and (await self._key(request)).is_operator
        hidden = {name for name, batcher in self._batchers.items() if batcher.worker.needs_key and not is_operator}
        return await asyncio.to_thread(self._metrics.page, hidden)

    async def _ready(self, request: Call) -> Reply:
        if any(batcher.worker.needs_key for batcher in self._batchers.values()):
            await asyncio.to_thread(self._look_up, "")
        return Reply.of({"ready": True})

    async def _model_ready(self, request: Call) -> Reply:
        worker = self._batcher(request).worker
        if worker.needs_key:
            await asyncio.to_thread(self._look_up, "")
        return Reply.of({"name": worker.signature.name, "ready": True})

    def _batcher(self, request: Call) -> Batcher:
        batcher = self._batchers.get(request.path_params["model"])
        if batcher is None or request.path_params.get("version", VERSION) != VERSION:
            raise Refusal(404, "There is no such model or version.")
        return batcher

    async def _key(self, request: Call) -> Key:
        key = await asyncio.to_thread(self._look_up, digest_of(request.token))
        if key is None:
            raise unauthorised()
        return key

    def _look_up(self, digest: str) -> Key | None:
        with transaction(self._ledger.location) as session:
            return find_key(session, digest)


def _read_large(read: Read, signature: Signature, body: bytes, json_length: str | None) -> tuple[RequestRows, Write]:
    rows, write = read(signature, body, json_length)
    require_short_cells(rows)
    return rows, write


def _constant(content: object) -> Handler:
    async def handler(request: Call) -> Reply:
        return Reply.of(content)

    return handler


def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return Response(Reply.of({"error": error.detail}).body, error.status_code, error.headers, "application/json")
