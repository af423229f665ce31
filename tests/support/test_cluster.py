"""Joining a job. JAX's own detection runs, and only its server and client are mocks."""

import os
import socket
from pathlib import Path
from unittest.mock import MagicMock

import jax
import pytest
from jax._src import clusters, distributed

from swiftjax import cli
from swiftjax.errors import SwiftjaxError
from swiftjax.support import cluster
from tests.helpers import python

BY_HAND = ["--processes", 2, "--process-id", 0, "--coordinator"]


@pytest.fixture
def join(monkeypatch):
    """Return where the coordinator would listen, and the settings that JAX was given."""
    network, settings = MagicMock(), {}
    monkeypatch.setattr(distributed, "_jax", network)
    monkeypatch.setattr(distributed, "global_state", distributed.State())
    monkeypatch.setattr(distributed.xla_bridge, "backends_are_initialized", lambda: False)
    monkeypatch.setattr(distributed.xla_bridge, "register_backend_factory", MagicMock())
    monkeypatch.setattr(clusters.ClusterEnv, "_cluster_types", [clusters.SlurmCluster])
    monkeypatch.setattr(jax.config, "update", settings.__setitem__)
    monkeypatch.setattr(distributed.config, "update", settings.__setitem__)

    def call(*flags, **environment):
        parser = cli.ArgumentParser()
        cli.add_flags(parser, cli.CLUSTER_FLAGS)
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", environment)
            cli.join_cluster(parser.parse_args(parser.as_strings(flags)))
        return network.get_distributed_runtime_service.call_args.args[0], settings

    return call


def task(tasks_per_node, local_id, gpus, **more):
    slurm = {"JOB_ID": 1, "STEP_NODELIST": "localhost", "NTASKS": 8, "PROCID": 0, "NODEID": 2}
    slurm |= {"STEP_TASKS_PER_NODE": tasks_per_node, "LOCALID": local_id, **more}
    visible = {"CUDA_VISIBLE_DEVICES": ",".join(f"GPU-{n}" for n in range(gpus))} if gpus else {}
    return {f"SLURM_{name}": str(value) for name, value in slurm.items()} | visible


@pytest.mark.parametrize(
    ("environment", "gpus"),
    [
        (task("1(x4)", 0, 8), "all"),
        (task("1(x4)", 0, 0), "all"),
        (task("8(x4)", 5, 8), "5"),
        (task("2(x4)", 1, 8, GPUS_ON_NODE=8), "4,5,6,7"),
        (task("1(x2),4,3", 1, 8), "2,3"),
        (task("3(x3)", 2, 4), "2,3"),
        (task("4(x3)", 3, 2), "1"),
        (task("4(x3)", 3, 1), "0"),
        (task("4(x3)", 3, 0), "3"),
        (task("4(x3)", 3, 2, GPUS_ON_NODE=8), "all"),
        (task("2(x3)", 1, 2, GPUS_PER_TASK="a100:2"), "all"),
        (task("2(x3)", 1, 2, TRES_PER_TASK="cpu=4,gres/gpu=2"), "all"),
        (task("2(x3)", 1, 4, GPUS_PER_TASK=2, GPU_BIND="none"), "2,3"),
        (task("1(x3)", 0, 8) | {"JAX_LOCAL_DEVICE_IDS": "6,7"}, "6,7"),
    ],
)
def test_the_tasks_of_a_node_share_out_its_gpus(environment, gpus, join):
    _, settings = join("--distributed", **environment)
    assert settings.get("jax_cuda_visible_devices", "all") == gpus


@pytest.mark.parametrize(
    ("flags", "environment", "address"),
    [
        ([], {}, "localhost:7654"),
        ([], {"JAX_COORDINATOR_BIND_ADDRESS": "[::1]:1"}, "[::1]:1"),
        (["--coordinator-bind", "[::1]:2"], {"JAX_COORDINATOR_BIND_ADDRESS": "[::1]:1"}, "[::1]:2"),
    ],
)
def test_the_bind_address(flags, environment, address, join, monkeypatch):
    monkeypatch.setattr(cluster, "_check_can_listen", lambda *_: None)
    assert join(*BY_HAND, "localhost:7654", *flags, **environment)[0] == address


@pytest.mark.parametrize(
    ("flags", "environment", "address"),
    [
        (["--distributed"], task("1", 0, 0), "localhost:61441"),
        (["--distributed"], task("1", 0, 0) | {"JAX_COORDINATOR_PORT": "7"}, "localhost:7"),
        (["--distributed"], task("1", 0, 0) | {"JAX_COORDINATOR_ADDRESS": "[::1]:8"}, "[::1]:8"),
        (["--distributed", "--coordinator", "[::1]:9"], task("1", 0, 0), "[::1]:9"),
        (BY_HAND[:-1], {"JAX_COORDINATOR_ADDRESS": "[::1]:8"}, "[::1]:8"),
    ],
)
def test_it_listens_only_where_the_others_look(flags, environment, address, join, monkeypatch):
    monkeypatch.setattr(cluster, "_check_can_listen", lambda *_: None)
    assert join(*flags, **environment)[0] == distributed.global_state.coordinator_address == address


def test_a_name_for_loopback_is_refused_if_other_hosts_must_reach_it(join, monkeypatch):
    debian = [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.1.1", 0))]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: debian)
    on_nodes = [task("1", 0, 0, STEP_NODELIST="node1", STEP_NUM_NODES=count) for count in (1, 2)]
    for flags, environment in ((["--distributed"], on_nodes[1]), ([*BY_HAND, "node1:7654"], {})):
        with pytest.raises(SwiftjaxError, match=r"^on this host node1 is 127\.0\.1\.1, which"):
            join(*flags, **environment)
    assert join("--distributed", **on_nodes[0])[0] == "node1:61441"


def test_outside_a_cluster_the_flags_are_asked_for(join):
    for flags in (["--distributed"], BY_HAND[:-1], ["--coordinator", "localhost:7654"]):
        with pytest.raises(SwiftjaxError, match="give --coordinator, --processes"):
            join(*flags)


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/net/if_inet6").exists(), reason="needs Linux with IPv6")
def test_cpu_devices_listen_on_the_network_of_the_coordinator():
    script = """
import jax, os, socket
from pathlib import Path
from swiftjax.support.cluster import join
with socket.create_server(("::1", 0), family=socket.AF_INET6) as probe:
    port = probe.getsockname()[1]
join(f"[::1]:{port}", 1, 0, None)
jax.devices()
for path in Path("/proc/self/fd").iterdir():
    if path.is_socket():
        with socket.socket(fileno=os.dup(int(path.name))) as held:
            if held.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                print(held.getsockname()[0])
"""
    assert python(script, JAX_PLATFORMS="cpu").split() == ["::1", "::1"]


def test_a_port_in_use_is_refused_until_it_is_free(join):
    with socket.create_server(("127.0.0.1", 0)) as other:
        address = f"127.0.0.1:{other.getsockname()[1]}"
        on_slurm = ["--distributed", "--coordinator-bind", address]
        for flags in ([*BY_HAND, address], on_slurm):
            with pytest.raises(SwiftjaxError, match=f"cannot listen on {address}"):
                join(*flags, **task("1", 0, 0))
    assert join(*on_slurm, **task("1", 0, 0))[0] == address


@pytest.mark.parametrize("address", ["localhost", "localhost:", "localhost:99999", "::1", "[::1]"])
def test_an_address_needs_a_port(address, join):
    with pytest.raises(SwiftjaxError, match="--coordinator must be HOST:PORT"):
        join(*BY_HAND, address)
    with pytest.raises(SwiftjaxError, match="--coordinator-bind must be HOST:PORT"):
        join(*BY_HAND, "localhost:7654", "--coordinator-bind", address)
    for name in ("JAX_COORDINATOR_ADDRESS", "JAX_COORDINATOR_BIND_ADDRESS"):
        with pytest.raises(SwiftjaxError, match=f"{name} must be HOST:PORT"):
            join("--distributed", **{name: address})


def test_a_bind_address_alone_is_refused(join):
    with pytest.raises(SwiftjaxError, match="needs --coordinator or --distributed"):
        join("--coordinator-bind", "127.0.0.1:7654")
