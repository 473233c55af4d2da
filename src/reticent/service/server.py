"""Opening the folders and running the workers."""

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

import uvicorn
from uvicorn.supervisors import Multiprocess

from reticent.errors import InputError, require_count
from reticent.ledger.accounts import Ledger
from reticent.options.option import takes
from reticent.options.using import ServeOptions
from reticent.progress import log
from reticent.service.connections import LimitedConnection
from reticent.service.metrics import pool_counts_in
from reticent.service.routes import Service
from reticent.service.worker import ModelWorker
from reticent.store.folder import folder_name, load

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
        name, model = folder_name(folder), load(folder, trust=trust, ledger=book).deciding(threshold, positive)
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
        for decision in load(folder, trust=options.trust).deciding(options.threshold, options.positive).decisions():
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
        config = uvicorn.Config(partial(_worker_app, make_app, shared), **settings)
        with config.bind_socket() as listener:
            Multiprocess(config, sockets=[listener]).run()


def _worker_app(make_app: Callable[[], Service], metrics_folder: str | None = None) -> Service:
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
