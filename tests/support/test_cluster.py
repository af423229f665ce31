"""Joining a job. In all but the slow tests, JAX's part is a mock."""

import os
import socket
from pathlib import Path

import jax
import pytest

from swiftjax import cli
from swiftjax.errors import SwiftjaxError
from swiftjax.support import cluster
from tests.helpers import has_loopback_name, python

BY_HAND = ["--processes", 2, "--process-id", 0, "--coordinator"]


@pytest.fixture
def join(monkeypatch):
    """Return where the coordinator would listen, and the settings that JAX was given."""
    settings = {}

    def initialize(coordinator, processes, process_id, gpus, coordinator_bind_address):
        settings.update(job=(coordinator, processes, process_id), gpus=gpus)
        settings["bind"] = coordinator_bind_address

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setattr(jax.config, "update", settings.__setitem__)
    monkeypatch.setattr(cluster, "_cpu_problem", None)
    monkeypatch.setattr(cluster, "hide_waits", lambda: None)
    monkeypatch.setattr(cluster, "find_spec", lambda _: None)
    monkeypatch.setattr(cluster, "_own_address", lambda: "127.0.1.1")
    monkeypatch.setattr(cluster, "_address_towards", lambda _: "127.0.0.1")

    def call(*flags, **environment):
        parser = cli.ArgumentParser()
        cli.add_flags(parser, cli.CLUSTER_FLAGS)
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", environment)
            cli.join_cluster(parser.parse_args(parser.as_strings(flags)))
        return settings["bind"], settings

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
        (task("4(x3)", 3, 0), "as JAX chooses"),
        (task("4(x3)", 3, 2, GPUS_ON_NODE=8), "all"),
        (task("2(x3)", 1, 2, GPUS_PER_TASK="a100:2"), "all"),
        (task("2(x3)", 1, 2, TRES_PER_TASK="cpu=4,gres/gpu=2"), "all"),
        (task("2(x3)", 1, 4, GPUS_PER_TASK=2, GPU_BIND="none"), "2,3"),
        (task("1(x3)", 0, 8) | {"JAX_LOCAL_DEVICE_IDS": "6,7"}, "as JAX chooses"),
    ],
)
def test_the_tasks_of_a_node_share_out_its_gpus(environment, gpus, join):
    _, settings = join("--distributed", **environment)
    given = settings["gpus"]
    assert ("as JAX chooses" if given is None else ",".join(map(str, given)) or "all") == gpus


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
        (["--distributed"], task("1", 0, 0, STEP_NODELIST="a,b[1-2]"), "a:61441"),
        (["--distributed"], task("1", 0, 0, STEP_NODELIST="r[2,4]n[07-09],b"), "r2n07:61441"),
        (["--distributed", "--coordinator", "[::1]:9"], {}, "[::1]:9"),
        (["--distributed"], task("1", 0, 0) | {"JAX_COORDINATOR_PORT": "7"}, "localhost:7"),
        (["--distributed"], task("1", 0, 0) | {"JAX_COORDINATOR_ADDRESS": "[::1]:8"}, "[::1]:8"),
        (["--distributed", "--coordinator", "[::1]:9"], task("1", 0, 0), "[::1]:9"),
        (BY_HAND[:-1], {"JAX_COORDINATOR_ADDRESS": "[::1]:8"}, "[::1]:8"),
    ],
)
def test_it_listens_only_where_the_others_look(flags, environment, address, join, monkeypatch):
    monkeypatch.setattr(cluster, "_check_can_listen", lambda *_: None)
    bind, settings = join(*flags, **environment)
    assert bind == settings["job"][0] == address


def test_slurm_and_mpirun_number_the_processes(join):
    slurm, mpi = (
        task("1", 0, 0, PROCID=5),
        {"OMPI_COMM_WORLD_SIZE": "3", "OMPI_COMM_WORLD_RANK": "2"},
    )
    assert join("--distributed", **slurm)[1]["job"] == ("localhost:61441", 8, 5)
    assert join("--distributed", "--coordinator", "a:1", **slurm, **mpi)[1]["job"] == ("a:1", 3, 2)
    with pytest.raises(SwiftjaxError, match="give --coordinator"):
        join("--distributed", **slurm, **mpi)
    with pytest.raises(SwiftjaxError, match="JAX_COORDINATOR_PORT must be a port"):
        join("--distributed", **slurm, JAX_COORDINATOR_PORT="99999")


def test_a_host_of_a_tpu_pod_would_listen_only_at_its_own_name(join, monkeypatch):
    monkeypatch.setattr(cluster, "_check_can_listen", lambda *_: None)
    monkeypatch.setattr(cluster, "find_spec", lambda name: name == "libtpu")
    bind, settings = join("--distributed")
    assert (bind, settings["job"]) == (f"{socket.gethostname()}:8482", (None, None, None))


@pytest.mark.parametrize(
    ("own", "towards", "remedy"),
    [
        ("10.0.0.2", "10.0.0.2", None),
        ("127.0.1.1", "::1", None),
        ("127.0.1.1", "10.0.0.2", "to 10.0.0.2 in /etc/hosts$"),
        (None, "10.0.0.2", "to 10.0.0.2 in /etc/hosts$"),
        ("192.0.2.1", "10.0.0.2", "or give a --coordinator on the network of 192.0.2.1"),
        ("192.0.2.1", "127.0.0.1", "use one process with --devices N"),
    ],
)
def test_cpu_devices_meet_on_the_way_to_the_coordinator_or_not_at_all(
    own, towards, remedy, join, monkeypatch
):
    monkeypatch.setattr(cluster, "_own_address", lambda: own)
    monkeypatch.setattr(cluster, "_address_towards", lambda _: towards)
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    _, settings = join("--distributed", **task("1", 0, 0, PROCID=1))
    assert settings.get("jax_cpu_collectives_implementation", "gloo") == (
        None if remedy else "gloo"
    )
    if remedy:
        monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
        with pytest.raises(SwiftjaxError, match=remedy):
            cluster.check_devices_can_meet()
        monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    cluster.check_devices_can_meet()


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
@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs Linux")
@pytest.mark.parametrize("is_name_elsewhere", [False, True])
def test_a_task_of_slurm_listens_only_on_the_network_of_the_coordinator(is_name_elsewhere):
    script = f"""
import jax, os, socket
from pathlib import Path
from swiftjax.support import cluster
if {is_name_elsewhere}:
    cluster._own_address = lambda: "192.0.2.1"
with socket.create_server(("127.0.0.1", 0)) as probe:
    os.environ["JAX_COORDINATOR_PORT"] = str(probe.getsockname()[1])
cluster.join(None, None, None, None, asks_cluster=True)
jax.devices()
for path in Path("/proc/self/fd").iterdir():
    if path.is_socket():
        with socket.socket(fileno=os.dup(int(path.name))) as held:
            if held.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                print(held.getsockname()[0])
"""
    slurm = task("1", 0, 0, STEP_NODELIST="127.0.0.1", NTASKS=1, NODEID=0)
    found = python(script, JAX_PLATFORMS="cpu", **slurm).replace("::ffff:", "").split()
    own = [cluster._own_address()] if has_loopback_name() and not is_name_elsewhere else []
    assert sorted(found) == sorted(["127.0.0.1", *own])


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
