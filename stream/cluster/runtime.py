"""Starts and joins Ray so that it calls nobody. It reads its switches when it is imported, which happens here first."""

import logging
import os
import secrets
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from types import ModuleType

from stillyou.errors import StillyouError, UsageError
from stillyou.machine import cores

LOCAL = "local"
LOOPBACK = ("127.0.0.1", "localhost")
PORT = 6379
OBJECT_STORE_BYTES = 200_000_000  # only watchlists and evidence pass through it


@contextmanager
def connected(address: str) -> Iterator[None]:
    """To the cluster at `host:port`, or to a new one on this machine's loopback."""
    with ExitStack() as stack:
        if address == LOCAL:
            os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)  # other users of the machine can reach its ports
            ray = _quiet_ray(LOOPBACK[0])
            options = {
                "address": LOCAL,
                "num_cpus": cores(),
                "include_dashboard": False,
                "object_store_memory": OBJECT_STORE_BYTES,
                "_temp_dir": stack.enter_context(_scratch()),
            }
        else:
            host, port = _reachable(address)
            ray, options = _quiet_ray(host), {"address": f"{host}:{port}"}
        stack.callback(ray.shutdown)
        try:
            ray.init(**options, logging_level=logging.ERROR, log_to_driver=False)
        except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise StillyouError(
                f"--cluster {address}: {' '.join(str(error).split())[:300]} Run this on a machine that has a "
                "`stillyou node`, with the nodes' RAY_AUTH_TOKEN."
            ) from None
        yield


def run_node(host: str, port: int, join: str | None, cpus: int | None) -> None:
    """Until a signal ends it, or its head is gone."""
    if not os.environ.get("RAY_AUTH_TOKEN"):
        raise UsageError(
            "whoever reaches a node can run code on it. Set RAY_AUTH_TOKEN to one long secret on every machine."
        )
    head = join and "{}:{}".format(*_reachable(join))
    _quiet_ray(host)
    from ray._private import ray_constants, services
    from ray.scripts.scripts import start

    if head and host in LOOPBACK:  # the switch that keeps Ray on loopback also forbids a second node
        ray_constants.ENABLE_RAY_CLUSTER, services.get_node_ip_address = True, lambda *_: LOOPBACK[0]

    arguments = [f"--node-ip-address={host}", f"--num-cpus={cores() if cpus is None else cpus}", "--block"]
    arguments += [
        f"--object-store-memory={OBJECT_STORE_BYTES}",
        "--disable-usage-stats",
        "--dashboard-agent-listen-port=0",
    ]
    arguments += [f"--address={head}"] if head else ["--head", f"--port={port}", "--include-dashboard=false"]
    try:
        start.main(arguments, standalone_mode=False)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise StillyouError(f"the node cannot start: {error}") from None


def _quiet_ray(host: str) -> ModuleType:
    if not find_spec("ray"):
        raise UsageError("ray is not installed. In a clone of stillyou, run: pip install '.[cluster]'")
    os.environ.update(
        RAY_USAGE_STATS_ENABLED="0", RAY_health_check_period_ms="1000", RAY_health_check_timeout_ms="3000"
    )
    if os.environ.get("RAY_AUTH_TOKEN"):
        os.environ["RAY_AUTH_MODE"] = "token"
    if host in LOOPBACK:  # or Ray takes the address by which it would reach the internet, and listens there
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray
    from ray._private import worker
    from ray._private.node import Node

    # Even without a dashboard and with reports off, this process asks three clouds' metadata services where it runs.
    # Ray has no switch for it. The lookup fails aloud if a new Ray renames it.
    Node.start_api_server  # noqa: B018
    Node.start_api_server = lambda *_, **__: None
    # Ray prints its news of lost nodes on stdout, among the lines of --json.
    show = worker.print_to_stdstream
    worker.print_to_stdstream = lambda data, ignore_prefix: show(data | {"is_err": True}, ignore_prefix)
    return ray


def _reachable(address: str) -> tuple[str, int]:
    """Ray itself would try for minutes."""
    host, _, port = address.partition(":")
    if not host or not (port or "1").isdecimal() or int(port or 1) > 65535:
        raise UsageError(f'"{address}" is not a cluster. Write its head as host:port, or "{LOCAL}".')
    try:
        socket.create_connection((host, int(port or PORT)), 5).close()
    except (OSError, UnicodeError) as error:
        raise UsageError(f"{address}: no cluster answers there ({error}). Start one with `stillyou node`.") from None
    return host, int(port or PORT)


def _scratch() -> tempfile.TemporaryDirectory[str]:
    """Ray's sockets leave room for only a short path."""
    parent = None if len(os.fsencode(tempfile.gettempdir())) < 20 else "/tmp"
    return tempfile.TemporaryDirectory(prefix="stillyou-", dir=parent, ignore_cleanup_errors=True)
