"""Real servers under load, kills and a database crash."""

import http.client
import itertools
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from sample_tables import loans
from servers import Server

import reticent
from reticent.ledger.keys import create_key, list_keys

ROWS = loans(600, 1).drop(columns="repaid").to_dict("records")
CLIENTS, ALLOWED = 32, 450


def teach():
    # With a threshold, answers are never replayed, so only the idempotency key can make a retry free.
    options = {"rule": "gaussian", "alpha": 0.01, "queries": ALLOWED, "classes": ["no", "yes"], "teachers": 100}
    return reticent.teach(loans(1000, 0), target="repaid", epsilon=50, dataset="d", out="teachers", **options)


def send_until_answered(servers, key, number):
    body = json.dumps({"rows": ROWS[3 * number : 3 * number + 3], "scores": True})
    headers, deadline = {"authorization": f"Bearer {key}", "idempotency-key": str(number)}, time.monotonic() + 120
    for attempt in itertools.count(number):
        with suppress(OSError, http.client.HTTPException):
            status, reply = servers[attempt % len(servers)].request("POST", "/predict/teachers", body, headers)
            assert status in (200, 503)
            if status == 200:
                return reply
        assert time.monotonic() < deadline
        time.sleep(0.05)


def check_under_faults(model, servers, faults):
    """Each fault strikes in mid-flight. Every request is sent twice, and retried until it is answered."""
    key, count, replies = create_key(model.ledger, "a"), ALLOWED // 3 + 30, []
    with ThreadPoolExecutor(CLIENTS) as clients:
        for stage, fault in enumerate(faults):
            numbers = [number for number in range(stage, count, len(faults)) for _ in range(2)]
            sent = [clients.submit(send_until_answered, servers, key, number) for number in numbers]
            sent[len(sent) // 5].result()
            assert not all(future.done() for future in sent)
            fault()
            replies += [future.result() for future in sent]
    assert replies[::2] == replies[1::2]
    statuses = [answer["status"] for reply in replies[::2] for answer in json.loads(reply)["answers"]]
    # Had any request been charged twice, or any charge been lost, these would differ.
    assert (
        len(statuses) - statuses.count("exhausted") == ALLOWED == model.usage().used == list_keys(model.ledger)[0].used
    )
    logs = "".join(Path(server.log).read_text() for server in servers)
    assert not any(secret in logs for secret in (key, str(ROWS[0]["income"]), "rents", "Traceback"))


def test_two_servers_on_postgres_through_a_kill_and_a_database_crash(postgres, postgres_ledger, monkeypatch):
    monkeypatch.setenv("RETICENT_LEDGER", postgres_ledger.location)
    model = teach()

    def crash_the_database():
        postgres.crash()
        postgres.start()

    with Server("teachers") as one, Server("teachers") as other:
        check_under_faults(model, [one.wait_until_ready(), other.wait_until_ready()], [crash_the_database, one.kill])


def test_several_workers_on_sqlite_through_a_kill():
    model = teach()
    with Server("teachers", "--workers", "2") as server:

        def kill_and_restart():
            server.kill()
            server.start()

        check_under_faults(model, [server.wait_until_ready()], [kill_and_restart])
        _, metrics = server.request(
            "GET", "/metrics", None, {"x-api-key": create_key(model.ledger, "b", operator=True)}
        )
        assert b'reticent_requests_total{code="200",model="teachers"}' in metrics


def test_a_slow_client_holds_up_nobody_and_is_still_answered_during_a_shutdown(ledger):
    teach()
    key, body = create_key(ledger, "a"), json.dumps({"rows": ROWS[:1]})
    head = f"POST /predict/teachers HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\nContent-Length: "
    with Server("teachers") as server, socket.socket() as slow, socket.socket() as huge:
        for client, length in ((slow, len(body)), (huge, 10**10)):
            client.settimeout(60)
            client.connect(("127.0.0.1", server.wait_until_ready().port))
            client.sendall(f"{head}{length}\r\n\r\n{body[:5]}".encode())
        assert huge.recv(100).startswith(b"HTTP/1.1 413")
        huge.close()
        assert server.request("POST", "/predict/teachers", body, {"x-api-key": key})[0] == 200
        server.process.terminate()
        time.sleep(0.5)
        slow.sendall(body[5:].encode())
        assert slow.recv(100).startswith(b"HTTP/1.1 200")
        server.process.wait(60)
    assert "shutdown complete" in Path(server.log).read_text()


def test_an_offer_of_http2_does_not_lose_the_body():
    rows = loans(1000, 0)
    reticent.train(rows, target="repaid", epsilon=1, dataset="loans", out="model")
    body = '{"rows": ' + rows[:3].to_json(orient="records") + "}"
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}
    with Server("model") as server:
        plain = server.wait_until_ready().request("POST", "/predict/model", body)
        assert plain[0] == 200 and server.request("POST", "/predict/model", body, offer) == plain
