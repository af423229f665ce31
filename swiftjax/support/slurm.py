"""A task of `srun`: its place in the job, and which of its node's GPUs belong to it."""

import os
import re

_VISIBLE = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


def task_place() -> tuple[str, int, int] | None:
    """Return the coordinator's address as JAX would choose it, the number of tasks, and this one's index.

    Outside a step of a Slurm job, return None.
    """
    job = os.getenv("SLURM_JOB_ID")
    nodes = os.getenv("SLURM_STEP_NODELIST")
    tasks = os.getenv("SLURM_NTASKS")
    task = os.getenv("SLURM_PROCID")
    if not (job and nodes and tasks and task):
        return None
    # The first of "node[01-04,07],other" is node01.
    first = re.sub(r"\[(\d+)[^]]*]", r"\1", nodes).split(",")[0]
    port = os.getenv("JAX_COORDINATOR_PORT") or 2**16 - 2**12 + int(job) % 2**12
    return f"{first}:{port}", int(tasks), int(task)


def task_gpus() -> list[int] | None:
    """Return this task's share of the visible GPUs, as the `local_device_ids` of `jax.distributed`.

    An empty list is all of them, and None lets JAX choose, which would give each task one.
    """
    tasks = _tasks_on_node()
    # mpirun starts its processes inside one task, and JAX knows their ranks.
    if not tasks or os.getenv("JAX_LOCAL_DEVICE_IDS") or os.getenv("OMPI_COMM_WORLD_LOCAL_RANK"):
        return None
    names = next(filter(None, map(os.getenv, _VISIBLE)), "")
    visible = len(names.split(",")) if names else 0
    if tasks == 1 or (visible and _sees_only_its_own(visible)):
        return []
    if not visible:
        return None
    task = int(os.environ["SLURM_LOCALID"])
    first = task * visible // tasks
    end = (task + 1) * visible // tasks
    return list(range(first, end)) or [first]


def _tasks_on_node() -> int | None:
    """Return how many tasks of this step run on this node, if Slurm says."""
    if not {"SLURM_STEP_TASKS_PER_NODE", "SLURM_NODEID", "SLURM_LOCALID"} <= os.environ.keys():
        return None
    # "2(x3),1" is three nodes with two tasks each, and then a node with one.
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ["SLURM_STEP_TASKS_PER_NODE"])
    counts: list[int] = []
    for tasks, nodes in runs:
        counts += [int(tasks)] * int(nodes or 1)
    return dict(enumerate(counts)).get(int(os.environ["SLURM_NODEID"]))


def _sees_only_its_own(visible: int) -> bool:
    """Tell whether Slurm shows this task only its own GPUs, as with --gpus-per-task or --gpu-bind."""
    asked = f"gpu:{os.getenv('SLURM_GPUS_PER_TASK', '')},{os.getenv('SLURM_TRES_PER_TASK', '')}"
    per_task = re.search(r"gpu[^,]*[:=](\d+)(,|$)", asked)  # Such as gpu:a100:2 or gres/gpu=2.
    on_node = int(os.getenv("SLURM_GPUS_ON_NODE") or 0)
    return visible < on_node or (per_task is not None and visible == int(per_task[1]))
