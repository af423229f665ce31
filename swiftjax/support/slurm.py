"""A task of `srun`: its place in the job, and which of its node's GPUs belong to it."""

import os
import re

_VISIBLE = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


def task_place() -> tuple[str, int, int] | None:
    """Return the address that JAX would give the coordinator, the number of tasks, and this one's."""
    names = "JOB_ID", "STEP_NODELIST", "NTASKS", "PROCID"
    job, nodes, tasks, task = values = [os.getenv(f"SLURM_{name}", "") for name in names]
    if not all(values):
        return None
    # The first of "node[01-04,07],other" is node01.
    first = re.sub(r"\[(\d+)[^]]*]", r"\1", nodes).split(",")[0]
    port = os.getenv("JAX_COORDINATOR_PORT") or 2**16 - 2**12 + int(job) % 2**12
    return f"{first}:{port}", int(tasks), int(task)


def task_gpus() -> list[int] | None:
    """Return places among the visible GPUs as JAX takes them: [] is all, and None lets it choose.

    JAX alone would give each task one.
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
    first, end = task * visible // tasks, (task + 1) * visible // tasks
    return list(range(first, end)) or [first]


def _tasks_on_node() -> int | None:
    if not {"SLURM_STEP_TASKS_PER_NODE", "SLURM_NODEID", "SLURM_LOCALID"} <= os.environ.keys():
        return None
    # "2(x3),1" is three nodes with two tasks each, and then a node with one.
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ["SLURM_STEP_TASKS_PER_NODE"])
    counts = [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))]
    return dict(enumerate(counts)).get(int(os.environ["SLURM_NODEID"]))


def _sees_only_its_own(visible: int) -> bool:
    """As with --gpus-per-task or --gpu-bind."""
    asked = f"gpu:{os.getenv('SLURM_GPUS_PER_TASK', '')},{os.getenv('SLURM_TRES_PER_TASK', '')}"
    per_task = re.search(r"gpu[^,]*[:=](\d+)(,|$)", asked)  # Such as gpu:a100:2 or gres/gpu=2.
    on_node = int(os.getenv("SLURM_GPUS_ON_NODE") or 0)
    return visible < on_node or (per_task is not None and visible == int(per_task[1]))
