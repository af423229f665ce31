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
    coordinator: str | None, processes: int | None, process_id: int | None, bind: str | None
) -> None:
    """Join a job of several processes. What is not given, JAX asks of Slurm or the TPU runtime."""
    coordinator = _address("--coordinator", coordinator, "JAX_COORDINATOR_ADDRESS")
    bind = _address("--coordinator-bind", bind, "JAX_COORDINATOR_BIND_ADDRESS")
    # The service swallows SIGTERM. Only orbax's checkpoint managers, which we do not use, ask it.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        if None in (coordinator, processes, process_id):
            # `initialize` would find these too, but then listen on every interface.
            detect = clusters.ClusterEnv.auto_detect_unset_distributed_params
            found = detect(coordinator, processes, process_id, [], None, _START_SECONDS)
            coordinator, processes, process_id, _ = found
        if coordinator is None or processes is None:
            raise SwiftjaxError(
                "this is no Slurm or TPU job; give --coordinator, --processes and --process-id"
            )
        if process_id == 0:
            _check_can_listen(bind or coordinator, processes)
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            task_gpus(),
            coordinator_bind_address=bind or coordinator,
        )
    except SwiftjaxError:
        raise
    except (ValueError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise SwiftjaxError(f"could not join the other processes: {cause}") from None
    if jax.config.values["jax_cpu_collectives_implementation"] == "gloo":
        xla_bridge.register_backend_factory(
            "cpu", lambda: _cpu_client(coordinator), fail_quietly=False
        )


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
        places = _places(address)
        if all(ip_address(place[0]).is_loopback for _, place in places):
            _check_one_host(address, places[0][1][0], processes)
        socket.create_server(places[0][1], family=places[0][0]).close()
    except (OSError, UnicodeError) as error:
        raise SwiftjaxError(
            f"cannot listen on {address}: {error}; choose another port, or set --coordinator-bind"
        ) from None


def _check_one_host(address: str, loopback: str, processes: int) -> None:
    """Debian maps a host's own name to 127.0.1.1. Without Slurm, a name implies other hosts."""
    host = address.rsplit(":", 1)[0].strip("[]")
    nodes = os.getenv("SLURM_STEP_NUM_NODES")
    if processes > 1 and (int(nodes) > 1 if nodes else host not in ("localhost", loopback)):
        raise SwiftjaxError(
            f"on this host {host} is {loopback}, which other hosts cannot reach; give every process "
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
