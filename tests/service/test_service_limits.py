"""Requests and connections that are too large, too slow or oddly written."""

import gc
import json
import os
import socket
import threading
import time
import tracemalloc
from contextlib import suppress
from unittest.mock import Mock

import numpy as np
import pytest
import uvicorn
from sample_tables import loans
from servers import free_port
from starlette.testclient import TestClient

import reticent
from reticent.progress import log
from reticent.service import server

PLAIN, V2 = "/predict/model", "/v2/models/model/infer"
ROW = {"income": 30000, "debt": 0.5, "home": "owns"}
HEALTH = b"GET /v2/health/live HTTP/1.1\r\nHost: x\r\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("limits")
    reticent.train(loans(1000, 0), target="repaid", epsilon=8, dataset="d", ledger=place / "l.db", out=place / "model")
    return place / "model"


@pytest.fixture(scope="module")
def client(folder):
    with TestClient(server.create_app([folder])) as client:
        yield client


def inputs(**cells):
    return [
        {"name": name, "shape": [1], "datatype": "BYTES" if name == "home" else "FP32", "data": [cell]}
        for name, cell in (ROW | cells).items()
    ]


@pytest.mark.parametrize(
    ("path", "before", "piece", "after"),
    [
        (PLAIN, '{"rows":[', "{},", "{}]}"),
        (PLAIN, '{"rows":[{"note":"\\\\"},', "[],", "[]]}"),
        (PLAIN, '{"rows":[', "0,", "NaN]}"),
        (V2, '{"inputs":[', "{},", "{}]}"),
        (V2, '{"inputs":[{"name":"x","datatype":"FP64","shape":[1,1],"data":[', "[0],", "[0]]}]}"),
        (V2, '{"inputs":[{"name":"x","datatype":"BYTES","shape":[1],"data":[', '"ab",', '""]}]}'),
    ],
)
def test_a_body_of_tiny_values_is_refused_before_it_is_parsed(client, path, before, piece, after):
    body = (before + piece * (31 * 2**20 // len(piece)) + after).encode()
    tracemalloc.start()
    try:
        response, peak = client.post(path, content=body), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (response.status_code, "than 50,000 rows need" in response.text) == (413, True)
    assert peak < 6 * len(body)


@pytest.mark.parametrize(("shape", "status", "cause"), [([1], 400, "more values than the 1"), ([50_000, 99], 413, "")])
def test_so_are_millions_of_binary_strings(client, shape, status, cause):
    tensor = {"name": "x", "datatype": "BYTES", "shape": shape, "parameters": {"binary_data_size": 4 * 4_950_000}}
    head = json.dumps({"inputs": [tensor]}).encode()
    headers = {"inference-header-content-length": str(len(head))}
    response = client.post(V2, content=head + bytes(4 * 4_950_000), headers=headers)
    assert (response.status_code, cause in response.text) == (status, True)


def test_the_most_rows_are_answered_whatever_marks_their_text_holds(client):
    rows = [ROW | {"note": '\\"' + "{[," * 20, "more": {"id": [1]}}] * 50_000
    assert len(client.post(PLAIN, json={"rows": rows}).json()["answers"]) == 50_000


@pytest.mark.parametrize(("length", "status"), [(1_000_000, 200), (2_000_000, 413)])
def test_a_cell_has_the_limit_that_it_has_in_a_file(client, length, status):
    assert client.post(PLAIN, json={"rows": [ROW | {"home": "a" * length}]}).status_code == status
    assert client.post(V2, json={"inputs": inputs(home="a" * length)}).status_code == status


@pytest.mark.parametrize("cell", [np.nan, np.inf, -np.inf])
def test_nan_and_infinity_are_missing_values(client, cell):
    for path, request in (
        (PLAIN, lambda debt: {"rows": [ROW | {"debt": debt, "home": "NaN"}], "scores": True}),
        (V2, lambda debt: {"inputs": inputs(debt=debt), "outputs": [{"name": "scores"}]}),
    ):
        given, missing = (client.post(path, content=json.dumps(request(debt))) for debt in (cell, None))
        assert (given.status_code, given.content) == (200, missing.content)


@pytest.mark.parametrize("depth", [100, 900, 100_000])
@pytest.mark.parametrize("innermost", ["1", "NaN"])
def test_deep_json_anywhere_is_a_bad_request(client, depth, innermost):
    first, *others = inputs()
    requests = [(PLAIN, {"rows": "@"}), (PLAIN, {"rows": [ROW | {"debt": "@"}]}), (PLAIN, {"rows": [], "scores": "@"})]
    requests += [(V2, {"inputs": [first | {key: "@"}, *others]}) for key in first]
    requests += [(V2, {"inputs": inputs(), key: "@"}) for key in ("inputs", "id", "outputs")]
    for deep in ("[" * depth + innermost + "]" * depth, '{"a":' * depth + innermost + "}" * depth):
        for path, request in requests:
            assert client.post(path, content=json.dumps(request).replace('"@"', deep)).status_code == 400, request


@pytest.mark.parametrize("workers", [1, 2])
def test_serving_leaves_the_environment_and_the_log_as_they_were(folder, monkeypatch, workers):
    monkeypatch.setattr(uvicorn, "run", lambda make_app, **options: make_app())
    monkeypatch.setattr(server, "Multiprocess", Mock())
    monkeypatch.setattr(gc, "freeze", Mock())
    before = dict(os.environ), list(log.filters)
    server.serve([folder], port=free_port(), workers=workers)
    assert (dict(os.environ), log.filters) == before


@pytest.fixture
def connection(folder, monkeypatch):
    """To what `serve` would run, in a thread of this process so that its waits can be short."""
    given = {}
    monkeypatch.setattr(uvicorn, "run", lambda app, **options: given.update(options))
    monkeypatch.setattr(server, "_require_free", lambda host, port: None)
    server.serve([folder])
    config = uvicorn.Config(server.create_app([folder]), **given | {"factory": False, "log_config": None})
    running = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=running.run, args=([listener],))
        thread.start()
        with socket.socket() as client:
            client.settimeout(30)
            yield lambda: client.connect(listener.getsockname()) or client
        running.should_exit = True
        thread.join()


@pytest.mark.parametrize(
    ("start", "drip"),
    [
        (b"", b""),
        (HEALTH + b"X-Slow: ", b"a"),
        (HEALTH + b"\r\n" + HEALTH + b"X-Slow: ", b"a"),
        (b"POST /predict/model HTTP/1.1\r\nHost: x\r\nContent-Length: 9999\r\n\r\n", b" "),
    ],
    ids=["silent", "slow headers", "slow headers after a reply", "slow body"],
)
def test_a_silent_or_slow_connection_is_closed(connection, monkeypatch, start, drip):
    monkeypatch.setattr("reticent.service.server._SECONDS_FOR_HEADERS", 0.2)
    monkeypatch.setattr("reticent.service.calls._SECONDS_FOR_A_BODY", 0.2)
    client, is_open = connection(), True
    client.sendall(start)
    client.settimeout(0.05)
    for _ in range(600):
        try:
            client.sendall(drip)
            is_open = bool(client.recv(1000))
        except OSError as error:
            is_open = isinstance(error, TimeoutError)
        if not is_open:
            break
    assert not is_open


def test_a_request_in_hand_outlasts_the_wait_for_headers(connection, monkeypatch):
    monkeypatch.setattr("reticent.service.server._SECONDS_FOR_HEADERS", 0.5)
    client, body = connection(), json.dumps({"rows": [ROW] * 5000}).encode()
    client.sendall(b"POST /predict/model HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n" % len(body))
    time.sleep(0.7)
    client.sendall(body)
    assert client.recv(12) == b"HTTP/1.1 200"


@pytest.mark.parametrize(("size", "status"), [(60_000, b"200"), (70_000, b"431"), (8 * 2**20, b"431")])
def test_large_headers_are_refused(connection, size, status):
    client = connection()
    with suppress(ConnectionError):  # the refusal does not wait for the rest
        client.sendall(HEALTH + b"X-Large: " + b"a" * size + b"\r\n\r\n")
    assert client.recv(12) == b"HTTP/1.1 " + status
