"""Join the other processes of a job, and keep in step with them."""

import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import jax

from swiftjax.errors import SwiftjaxError
from swiftjax.support.slurm import task_gpus

_LONGEST_WAIT_MS = 7 * 24 * 3600 * 1000


def join(
    coordinator: str | None, processes: int | None, process_id: int | None, bind: str | None
) -> None:
    """Join a job of several processes. What is not given, JAX asks of Slurm or the TPU runtime."""
    _address("--coordinator", coordinator, "JAX_COORDINATOR_ADDRESS")
    # Without a bind address, the coordinator would listen on every interface.
    bind = _address("--coordinator-bind", bind, "JAX_COORDINATOR_BIND_ADDRESS") or coordinator
    if bind and (os.getenv("SLURM_PROCID") == "0" if process_id is None else process_id == 0):
        _check_can_listen(bind)
    # The service swallows SIGTERM. Only orbax's checkpoint managers, which we do not use, ask it.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            coordinator, processes, process_id, task_gpus(), coordinator_bind_address=bind
        )
    except (ValueError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise SwiftjaxError(f"could not join the other processes: {cause}") from None


def _address(flag: str, given: str | None, variable: str) -> str | None:
    """Return the flag's value or else the variable's, once it is seen to have a port."""
    name, address = (variable, os.getenv(variable) or None) if given is None else (flag, given)
    if address is not None:
        found = re.fullmatch(r"\S*[^\s:]:(\d+)", address)
        if not found or not 0 < int(found[1]) < 2**16:
            raise SwiftjaxError(f"{name} must be HOST:PORT, such as node1:7654, not {address!r}")
    return address


def _check_can_listen(address: str) -> None:
    """JAX's server would end the process with a segmentation fault."""
    host, port = address.rsplit(":", 1)
    try:
        places = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        for family, *_, place in places[:-1]:  # One is enough, and IPv6 may be switched off.
            with suppress(OSError), socket.create_server(place, family=family):
                return
        socket.create_server(places[-1][-1], family=places[-1][0]).close()
    except (OSError, UnicodeError) as error:
        raise SwiftjaxError(
            f"cannot listen on {address}: {error}; choose another port, or set --coordinator-bind"
        ) from None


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
