"""Join the other processes of a job, and keep in step with them."""

import os
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from ipaddress import ip_address
from typing import Any

import jax
import numpy as np

from swiftjax.errors import SwiftjaxError
from swiftjax.support.slurm import task_gpus, task_place
from swiftjax.support.waiting import hide_waits, waiting

_TPU_PORT = "8482"
_COLLECTIVES = "jax_cpu_collectives_implementation"
_LONGEST_WAIT_MS = 7 * 24 * 3600 * 1000

_cpu_problem: str | None = None
"""Why this process's CPU devices cannot sum with those of the others, if they cannot."""


def join(
    coordinator: str | None,
    processes: int | None,
    process_id: int | None,
    bind: str | None,
    asks_cluster: bool = False,
) -> None:
    """Join a job of several processes through `jax.distributed`.

    Process 0 listens at `bind`, or else at `coordinator`. If `asks_cluster`, whatever is not given
    comes from mpirun, Slurm or the TPU pod.
    """
    coordinator = _address("--coordinator", coordinator, "JAX_COORDINATOR_ADDRESS")
    bind = _address("--coordinator-bind", bind, "JAX_COORDINATOR_BIND_ADDRESS")
    port = os.getenv("JAX_COORDINATOR_PORT")
    if asks_cluster and port and not (port.isdecimal() and 0 < int(port) < 2**16):
        raise SwiftjaxError(f"JAX_COORDINATOR_PORT must be a port, such as 7654, not {port!r}")
    if asks_cluster and (place := _place_in_job()):
        found_coordinator, found_processes, found_id = place
        coordinator = coordinator or found_coordinator
        processes = processes or found_processes
        process_id = found_id if process_id is None else process_id
    elif asks_cluster and not (coordinator or bind) and find_spec("libtpu"):
        # JAX finds a pod's first host, but too late to tell us. So each is ready to be that one.
        os.environ["JAX_COORDINATOR_PORT"] = port = port or _TPU_PORT
        bind = f"{socket.gethostname()}:{port}"
        _check_can_listen(bind, processes or 2)
    # Given no address to bind, JAX would listen on every interface.
    bind = bind or coordinator
    if processes is None or process_id is None:
        is_enough = asks_cluster
    else:
        is_enough = process_id in range(processes) and bool(coordinator or asks_cluster)
    if bind is None or not is_enough:
        raise SwiftjaxError("give --coordinator, --processes N and a --process-id from 0 to N - 1")
    if process_id == 0:
        _check_can_listen(bind, processes or 1)
    elif process_id:
        hide_waits()
    # The service swallows SIGTERM. Only orbax's checkpoint managers, which we do not use, ask it.
    jax.config.update("jax_enable_preemption_service", False)
    # A program records where it was called from, and CPUs wait for ever to sum with one that differs.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    try:
        with waiting("Waiting for the other processes"):
            jax.distributed.initialize(
                coordinator, processes, process_id, task_gpus(), coordinator_bind_address=bind
            )
    except (ValueError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise SwiftjaxError(f"could not join the other processes: {cause}") from None
    _confine_cpu_devices(coordinator)


def _place_in_job() -> tuple[str | None, int, int] | None:
    """Return the coordinator, the number of processes and this one's id, from mpirun or Slurm.

    mpirun comes first, since it starts all its processes inside one task of Slurm.
    """
    count = os.getenv("OMPI_COMM_WORLD_SIZE")
    rank = os.getenv("OMPI_COMM_WORLD_RANK")
    return (None, int(count), int(rank)) if count and rank else task_place()


def _confine_cpu_devices(coordinator: str | None) -> None:
    """Let CPU devices meet only on the network that leads to the coordinator.

    They listen at the address of this host's name, which may be 127.0.1.1, or a public one. JAX has
    no setting for another, so then they must not listen at all.
    """
    global _cpu_problem
    _cpu_problem = None
    if jax.config.values[_COLLECTIVES] != "gloo":
        return
    own = _own_address()
    wanted = coordinator and _address_towards(coordinator)
    is_local = wanted and ip_address(wanted).is_loopback
    if own and (own == wanted or (is_local and ip_address(own).is_loopback)):
        return
    jax.config.update(_COLLECTIVES, None)
    name = socket.gethostname()
    remedy = f"map {name} to {wanted} in /etc/hosts" if wanted else "give --coordinator"
    if is_local:
        remedy = "on one host, use one process with --devices N"
    elif own and wanted and not ip_address(own).is_loopback:
        remedy += f", or give a --coordinator on the network of {own}"
    _cpu_problem = (
        f"CPU devices can meet only at the address of this host's name, and {name} is "
        f"{own or 'unknown'}, which is not on the way to the coordinator; {remedy}"
    )


def check_devices_can_meet() -> None:
    """Refuse to train on the CPUs of several processes that cannot reach each other.

    Only training sums over processes, and accelerators have their own means.
    """
    if _cpu_problem and jax.process_count() > 1 and jax.default_backend() == "cpu":
        raise SwiftjaxError(_cpu_problem)


def _own_address() -> str | None:
    """Return the address at which Gloo would listen: the first of this host's name that can be bound."""
    with suppress(OSError, UnicodeError):
        for family, *_, place in socket.getaddrinfo(socket.gethostname(), 0, 0, socket.SOCK_STREAM):
            with suppress(OSError), socket.socket(family) as probe:
                probe.bind(place)
                return str(place[0])
    return None


def _address_towards(coordinator: str) -> str | None:
    """Return this host's address on the route to the coordinator."""
    with suppress(OSError, UnicodeError):
        for family, place in _socket_addresses(coordinator):
            with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
                probe.connect(place)  # This picks a route, and sends nothing.
                return str(probe.getsockname()[0])
    return None


def _address(flag: str, given: str | None, variable: str) -> str | None:
    """Return the flag's value or else the variable's, once it is seen to have a port."""
    name = variable if given is None else flag
    address = (os.getenv(variable) or None) if given is None else given
    if address is not None:
        found = re.fullmatch(r"\S*[^\s:]:(\d+)", address)
        if not found or not 0 < int(found[1]) < 2**16:
            raise SwiftjaxError(f"{name} must be HOST:PORT, such as node1:7654, not {address!r}")
    return address


def _socket_addresses(address: str) -> list[tuple[socket.AddressFamily, Any]]:
    """Resolve HOST:PORT. IPv4 comes first, so that all choose alike, and since IPv6 may be off."""
    host, port = address.rsplit(":", 1)
    found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    return sorted(((family, place) for family, *_, place in found), key=lambda pair: pair[0])


def _check_can_listen(address: str, processes: int) -> None:
    """Refuse an address that cannot be bound, or that other hosts cannot reach.

    JAX's server would end in a segmentation fault, or wait for ever.
    """
    try:
        family, place = _socket_addresses(address)[0]
        socket.create_server(place, family=family).close()
    except (OSError, UnicodeError) as error:
        raise SwiftjaxError(
            f"cannot listen on {address}: {error}; choose another port, or set --coordinator-bind"
        ) from None
    # Debian maps a host's own name to 127.0.1.1. Without Slurm, a name implies other hosts.
    host = address.rsplit(":", 1)[0].strip("[]")
    nodes = os.getenv("SLURM_STEP_NUM_NODES")
    has_other_hosts = int(nodes) > 1 if nodes else host not in ("localhost", place[0])
    if processes > 1 and has_other_hosts and ip_address(place[0]).is_loopback:
        raise SwiftjaxError(
            f"on this host {host} is {place[0]}, which other hosts cannot reach; give every process "
            "--coordinator with this host's network address, or with 127.0.0.1 if all run here"
        )


def from_first(numbers: Sequence[float]) -> list[float]:
    """Return the numbers that process 0 gave, to the last bit. Every process must call this."""
    if jax.process_count() == 1:
        return list(numbers)
    from jax.experimental.multihost_utils import broadcast_one_to_all

    _wait_for_all("agreeing")
    bits = np.array(numbers, np.float64).view(np.uint32)  # JAX would round them to float32.
    return list(np.asarray(broadcast_one_to_all(bits)).view(np.float64).tolist())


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

        with waiting("Waiting for the other processes"):
            get_barrier_sync_fn()(key=name, timeout_ms=_LONGEST_WAIT_MS)
