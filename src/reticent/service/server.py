"""Opening the folders and running the workers."""

import asyncio
import gc
import logging
import os
import socket
import ssl
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote

import httptools
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol
from uvicorn.supervisors import Multiprocess

from reticent.errors import InputError, require_count
from reticent.ledger.accounts import Ledger
from reticent.options.option import takes
from reticent.options.using import ServeOptions
from reticent.orphans import end_with_parent
from reticent.progress import log
from reticent.service.messages import Refusal
from reticent.service.routes import Service, pool_counts_in
from reticent.service.worker import ModelWorker
from reticent.store.folder import folder_name, load_model

# Limits on a connection that uvicorn lacks. It times only the silence after a reply, and takes headers of any size.

_SECONDS_FOR_HEADERS, _SECONDS_TO_READ_A_REPLY = 10.0, 60.0
_MOST_HEADER_BYTES = 64 * 2**10
_REFUSAL = Refusal(431, f"A request's headers may hold {_MOST_HEADER_BYTES // 2**10} KiB at most.").reply.body
_TOO_LARGE = (
    b"HTTP/1.1 431 Request Header Fields Too Large\r\ncontent-type: application/json\r\n"
    b"connection: close\r\ncontent-length: %d\r\n\r\n%b" % (len(_REFUSAL), _REFUSAL)
)


class LimitedConnection(HttpToolsProtocol):
    _deadline: asyncio.TimerHandle | None = None
    _requests_in_hand = 0
    _header_bytes = 0  # since the last headers ended or the last piece of a body came, so trailers count too

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._set_deadline(0)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._deadline:
            self._deadline.cancel()

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            if (room := _MOST_HEADER_BYTES - self._header_bytes) <= 0:
                self.transport.write(_TOO_LARGE)
                return self.transport.close()
            part, data = data[:room], data[room:]
            self._header_bytes += len(part)
            self._parse(part)

    def _parse(self, data: bytes) -> None:
        """The parser takes what follows `Upgrade: h2c` for another protocol, so it gets the request without that."""
        self._unset_keepalive_if_required()
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        except httptools.HttpParserUpgrade as upgrade:
            if (method := self.parser.get_method()) == b"CONNECT":
                return self.send_400_response("Invalid HTTP request received.")
            kept = b"".join(b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade")
            self.parser = httptools.HttpRequestParser(self)
            self._parse(b"%b %b HTTP/1.1\r\n%b\r\n%b" % (method, self.url, kept, data[upgrade.args[0] :]))

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        super().on_headers_complete()
        self._header_bytes = 0
        self._set_deadline(+1)

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._header_bytes = 0

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._set_deadline(-1)

    def _set_deadline(self, new_requests: int) -> None:
        """There is one whenever it is the client's turn, except for a body, which `Call.body` times."""
        self._requests_in_hand += new_requests
        if self._deadline:
            self._deadline.cancel()
        if (unsent := self.transport.get_write_buffer_size()) or not self._requests_in_hand:
            seconds = _SECONDS_TO_READ_A_REPLY if unsent else _SECONDS_FOR_HEADERS
            self._deadline = self.loop.call_later(seconds, self.transport.abort)


# Opening the folders and running the workers.

_SECONDS_TO_FINISH = 30


def create_app(
    folders: Sequence[str | os.PathLike[str]],
    *,
    ledger: str | os.PathLike[str] | None = None,
    trust: bool = False,
    require_key: bool = False,
    threshold: float | None = None,
    positive: object = None,
) -> Service:
    """An ASGI application that serves each model under its folder's name."""
    book, workers = Ledger(ledger), {}
    for folder in folders:
        name, model = folder_name(folder), load_model(folder, trust=trust, ledger=book).deciding(threshold, positive)
        if name in workers:
            raise InputError(f"Two folders are named {name!r}, and a model is served under its name. Rename one.")
        if model.summary()["epsilon"] and not model.summary()["private"]:
            raise InputError(f"{folder} was made with seeded noise and is not private. Make it again without a seed.")
        model.usage()  # fails now if the ledger does not know it
        workers[name] = ModelWorker(name, model, book, needs_key=require_key or model.is_secret)
    return Service(list(workers.values()), book)


@takes(ServeOptions)
def serve(options: ServeOptions) -> None:
    """Serve models over HTTP until SIGINT or SIGTERM, and then finish the requests in hand.

    >>> reticent.serve(["model"], port=8080)  # doctest: +SKIP
    """
    host, port, workers = options.host, options.port, options.workers
    certificate, private_key = options.certificate, options.private_key
    require_count("workers", workers, 256)
    require_count("port", port, 65535)
    folders, ledger = [os.fspath(folder) for folder in options.folders], Ledger(options.ledger).location
    make_app = partial(
        create_app,
        folders,
        ledger=ledger,
        trust=options.trust,
        require_key=options.require_key,
        threshold=options.threshold,
        positive=options.positive,
    )
    make_app()  # so that bad input is told once, here
    for folder in folders if options.threshold is not None else ():
        for decision in (
            load_model(folder, trust=options.trust).deciding(options.threshold, options.positive).decisions()
        ):
            log.info("%s answers %s.", folder, decision)
    _require_free(host, port)
    if private_key or certificate:
        _require_usable(certificate, private_key)
    elif host not in ("127.0.0.1", "::1", "localhost"):
        log.warning(
            "Keys and rows will cross the network unencrypted. Give --certificate, or put a TLS proxy in front."
        )
    for folder in folders:
        address = f"{'https' if certificate else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
        log.info("Serving %s. POST its rows to %s/predict/%s", folder, address, quote(folder_name(folder)))
    settings: dict[str, Any] = {
        "factory": True,
        "host": host,
        "port": port,
        "workers": workers,
        "http": LimitedConnection,
        "ws": "none",
        "access_log": False,
        "server_header": False,
        "ssl_certfile": certificate,
        "ssl_keyfile": private_key,
        "timeout_graceful_shutdown": _SECONDS_TO_FINISH,
        "timeout_worker_healthcheck": _SECONDS_TO_FINISH,
    }
    if workers == 1:
        try:
            uvicorn.run(partial(_worker_app, make_app), **settings)
        finally:
            log.removeFilter(_without_details)
        return
    # For several workers `uvicorn.run` takes only an import string, which cannot say what to serve.
    with tempfile.TemporaryDirectory(prefix="reticent-metrics-") as shared:
        config = uvicorn.Config(partial(_worker_app, make_app, shared, os.getpid()), **settings)
        with config.bind_socket() as listener:
            Multiprocess(config, sockets=[listener]).run()


def _worker_app(make_app: Callable[[], Service], metrics_folder: str | None = None, parent: int = 0) -> Service:
    if parent:
        end_with_parent(parent)
    if metrics_folder:
        pool_counts_in(metrics_folder)
    log.addFilter(_without_details)
    app = make_app()
    gc.freeze()  # the libraries and models stay for good, and walking them would stall requests
    return app


def _without_details(record: logging.LogRecord) -> bool:
    """The library's hints may quote rows or count teachers' failures, which a service's log must not hold."""
    record.msg, record.args = "A model reported a problem with some rows; `reticent predict` shows what.", ()
    return record.levelno >= logging.WARNING


def _require_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise InputError(f"Cannot listen on {host} port {port} ({error.strerror}). Change --host or --port.") from error


def _require_usable(certificate: str | os.PathLike[str] | None, private_key: str | os.PathLike[str] | None) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate or "", private_key)
    except OSError as error:
        raise InputError(
            f"The TLS files cannot be used ({error}). Give --certificate and --private-key as PEM."
        ) from error
