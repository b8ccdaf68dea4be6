"""Serves the desk from a thread, so that the main one is free for the cameras."""

import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from stillyou.errors import UsageError
from stillyou.review.app import make_app
from stillyou.review.desk import Desk


@contextmanager
def serving(
    desk: Desk, host: str, port: int, certificate: str | None = None, key: str | None = None, proxy: str | None = None
) -> Iterator[str]:
    """Gives the desk's URL."""
    config = uvicorn.Config(
        make_app(desk),
        log_level="warning",
        access_log=False,  # queries hold names
        server_header=False,
        lifespan="off",
        ws="none",
        proxy_headers=bool(proxy),
        forwarded_allow_ips=proxy,
        ssl_certfile=certificate,
        ssl_keyfile=key,
        timeout_graceful_shutdown=2,
    )
    try:
        config.load()
    except OSError as error:
        cause = "they do not fit together, or are not PEM" if isinstance(error, ssl.SSLError) else error.strerror
        raise UsageError(f"the certificate {certificate} and the key {key} cannot be used: {cause}.") from None
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        raise UsageError(
            f"the desk cannot listen on {host}, port {port}: {error}. Give another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    host = "localhost" if host in ("0.0.0.0", "::") else host
    with listener:
        url = (
            f"{'https' if certificate else 'http'}://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        )
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
