"""The OpenAPI description, made from the routes and the types of their bodies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from reticent import __version__
from reticent.service.calls import Handler
from reticent.service.inference_protocol import VERSION
from reticent.service.messages import MOST_BYTES, MOST_ROWS, Error

REFUSALS = {
    400: "A wrong shape, type or column. Nothing is charged.",
    401: "No valid key.",
    403: "Not an operator's key, or one that may not see scores.",
    404: "No such model or version.",
    408: "The body did not arrive in time.",
    409: "The idempotency key was used for another request.",
    413: f"Over {MOST_ROWS:,} rows or {MOST_BYTES // 2**20} MiB, too many values, or too long a cell.",
    415: "A compressed body.",
    429: "The key's rate limit; see Retry-After. An exhausted budget is a 200 whose statuses say `exhausted`.",
    503: "The ledger cannot be used, so nothing is answered.",
}
_RETRY = {"name": "Idempotency-Key", "in": "header", "description": "A retry gets the stored reply."}


@dataclass(frozen=True)
class Operation:
    path: str
    handler: Handler
    summary: str
    refusals: Sequence[int] = ()
    request: type | None = None
    response: type | None = dict  # None if it is not JSON

    @property
    def method(self) -> str:
        return "post" if self.request else "get"


def describe_api(operations: Sequence[Operation], models: list[str]) -> dict[str, Any]:
    types = [Error, *(body for one in operations for body in (one.request, one.response) if body)]
    schemas, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    bodies = {body: {"content": {"application/json": {"schema": s}}} for body, s in zip(types, schemas, strict=True)}

    def describe(operation: Operation) -> dict[str, Any]:
        parameters = [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string", "enum": values}}
            for name, values in (("model", models), ("version", [VERSION]))
            if f"{{{name}}}" in operation.path
        ]
        responses = {"200": {"description": "Done.", **(bodies[operation.response] if operation.response else {})}}
        responses |= {str(status): {"description": REFUSALS[status], **bodies[Error]} for status in operation.refusals}
        described: dict[str, Any] = {"summary": operation.summary, "parameters": parameters, "responses": responses}
        if operation.request:
            parameters.append({**_RETRY, "schema": {"type": "string"}})
            described["requestBody"] = {"required": True, **bodies[operation.request]}
        if 401 in operation.refusals:
            described["security"] = [{"key": []}, {}]
        return described

    return {
        "openapi": "3.1.0",
        "info": {"title": "reticent", "version": __version__},
        "paths": {operation.path: {operation.method: describe(operation)} for operation in operations},
        "components": {"schemas": components, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    }
