"""Join the other processes of a job, and keep in step with them."""

import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from typing import Any

import jax
from jax._src import clusters, distributed, xla_bridge
from jax._src.lib import _jax

from swiftjax.errors import SwiftjaxError
from swiftjax.support.slurm import task_gpus

_START_SECONDS = 300
_LONGEST_WAIT_MS = 7 * 24 * 3600 * 1000


def join(
    coordinator: str | None,
    processes: int | None,
    process_id: int | None,
    bind: str | None,
    asks_cluster: bool = False,
) -> None:
    """Join a job of several processes. JAX can ask Slurm or the TPU runtime what is not given."""
    coordinator = _address("--coordinator", coordinator, "JAX_COORDINATOR_ADDRESS")
    bind = _address("--coordinator-bind", bind, "JAX_COORDINATOR_BIND_ADDRESS")
    if asks_cluster:  # `initialize` would ask too, but then listen on every interface.
        ask = clusters.ClusterEnv.auto_detect_unset_distributed_params
        with _joining():
            found = ask(coordinator, processes, process_id, [], None, _START_SECONDS)
        coordinator, processes, process_id, _ = found
    if coordinator is None or processes is None or process_id not in range(processes):
        raise SwiftjaxError("give --coordinator, --processes N and a --process-id from 0 to N - 1")
    bind = bind or coordinator
    if process_id == 0:
        _check_can_listen(bind, processes)
    # The service swallows SIGTERM. Only orbax's checkpoint managers, which we do not use, ask it.
    jax.config.update("jax_enable_preemption_service", False)
    with _joining():
        jax.distributed.initialize(
            coordinator, processes, process_id, task_gpus(), coordinator_bind_address=bind
        )
    if jax.config.values["jax_cpu_collectives_implementation"] == "gloo":
        xla_bridge.register_backend_factory(
            "cpu", lambda: _cpu_client(coordinator), fail_quietly=False
        )


@contextmanager
def _joining() -> Iterator[None]:
    try:
        yield
    except (ValueError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise SwiftjaxError(f"could not join the other processes: {cause}") from None


def _cpu_client(coordinator: str) -> Any:
    """Let CPU devices meet on the network that leads to the coordinator.

    JAX would take the address of this host's name, which may be 127.0.1.1, or a public one.
    """
    for family, place in _places(coordinator):
        with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(place)  # This picks a route, and sends nothing.
            client: Any = distributed.global_state.client
            gloo = _jax.make_gloo_tcp_collectives(client, probe.getsockname()[0])
            return xla_bridge.make_cpu_client(gloo)
    return xla_bridge.make_cpu_client()


def _address(flag: str, given: str | None, variable: str) -> str | None:
    """Return the flag's value or else the variable's, once it is seen to have a port."""
    name, address = (variable, os.getenv(variable) or None) if given is None else (flag, given)
    if address is not None:
        found = re.fullmatch(r"\S*[^\s:]:(\d+)", address)
        if not found or not 0 < int(found[1]) < 2**16:
            raise SwiftjaxError(f"{name} must be HOST:PORT, such as node1:7654, not {address!r}")
    return address


def _places(address: str) -> list[tuple[socket.AddressFamily, Any]]:
    """IPv4 comes first, so that all processes choose alike, and since IPv6 may be switched off."""
    host, port = address.rsplit(":", 1)
    found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    return sorted(((family, place) for family, *_, place in found), key=lambda pair: pair[0])


def _check_can_listen(address: str, processes: int) -> None:
    """JAX's server would end in a segmentation fault, or wait for hosts that cannot reach it."""
    try:
        family, place = _places(address)[0]
        socket.create_server(place, family=family).close()
    except (OSError, UnicodeError) as error:
        raise SwiftjaxError(
            f"cannot listen on {address}: {error}; choose another port, or set --coordinator-bind"
        ) from None
    # Debian maps a host's own name to 127.0.1.1. Without Slurm, a name implies other hosts.
    host, nodes = address.rsplit(":", 1)[0].strip("[]"), os.getenv("SLURM_STEP_NUM_NODES")
    has_other_hosts = int(nodes) > 1 if nodes else host not in ("localhost", place[0])
    if processes > 1 and has_other_hosts and ip_address(place[0]).is_loopback:
        raise SwiftjaxError(
            f"on this host {host} is {place[0]}, which other hosts cannot reach; give every process "
            "--coordinator with this host's network address, or with 127.0.0.1 if all run here"
        )


@contextmanager
def together(name: str) -> Iterator[None]:
    """Leave the block only when every process has, even after an error, so that none is stranded."""
    try:
        yield
    except Exception:
        _wait_for_all(name)
        raise
    _wait_for_all(name)


def _wait_for_all(name: str) -> None:
    if jax.process_count() > 1:
        # The coordinator's barrier, unlike a collective, waits as long as the slowest share takes.
        from orbax.checkpoint.multihost import get_barrier_sync_fn

        get_barrier_sync_fn()(key=name, timeout_ms=_LONGEST_WAIT_MS)
