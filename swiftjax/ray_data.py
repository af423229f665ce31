"""Parse on a Ray cluster: a Dataset of documents in, a Dataset of words out."""

import os
from collections.abc import Collection
from typing import Any

import jax

from swiftjax.engine.search import check_count, check_settings
from swiftjax.errors import SwiftjaxError, import_extra
from swiftjax.parser import load
from swiftjax.support.machine import limit_cores

_MOST = 2**31 - 1


def parse_dataset(
    documents: Any,
    *,
    text_field: str = "text",
    id_field: str = "id",
    model: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    beam: int | None = None,
    tags: str | Collection[str] | None = None,
    enhanced: bool = False,
    markdown: bool = False,
    html: bool = False,
    on_error: str = "stop",
    precision: str = "auto",
    batch_words: int | None = None,
    batch_documents: int = 1024,
) -> Any:
    """Lazily map a `ray.data.Dataset` of documents to one with the rows of `Parser.table`.

    A worker takes a GPU if the cluster has any, and else a core. Without `workers`, Ray adds them
    as the job needs. Each gets `batch_documents` at a time.
    """
    data = import_extra("ray.data", "parsing on Ray", "ray")
    import ray

    if not isinstance(documents, data.Dataset):
        raise SwiftjaxError(f"documents must be a ray.data.Dataset, not {type(documents).__name__}")
    if on_error not in ("stop", "skip"):
        raise SwiftjaxError(f"on_error must be stop or skip, not {on_error!r}")
    if beam is not None:
        check_settings(beam=beam)
    check_count(batch_documents, "the documents in a batch", _MOST)
    if workers is not None:
        check_count(workers, "the number of workers", _MOST)
    fields = documents.columns()
    for field in (text_field, id_field):
        if fields and field not in fields:
            raise SwiftjaxError(f"the documents have no field {field!r}, only {', '.join(fields)}")
    # The model itself travels, since its folder may be on this host only.
    parser = ray.put(load(model, batch_words=batch_words, precision=precision))
    hosts = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    cores, gpus = _share(hosts)
    at_first, reserved = _reservation(hosts, workers, cores, gpus)
    options: dict[str, Any] = {"beam": beam, "tags": tags, "on_error": on_error}
    options |= {"enhanced": enhanced, "markdown": markdown, "html": html}
    # Ray reads up to 128 MiB into one block, which would be one worker's task while others wait.
    return documents.repartition(target_num_rows_per_block=batch_documents).map_batches(
        _Worker,
        fn_constructor_args=(parser, cores, gpus, (text_field, id_field), options),
        compute=data.ActorPoolStrategy(
            min_size=at_first, max_size=workers or (None if reserved else at_first)
        ),
        batch_format="pyarrow",
        batch_size=batch_documents,
        num_cpus=reserved,
        num_gpus=gpus,
    )


def _share(hosts: list[dict[str, float]]) -> tuple[int, int]:
    """Return a worker's cores and GPUs. A host with GPUs keeps a core for reading and writing."""
    cores = [int((host.get("CPU", 0) - 1) // host["GPU"]) for host in hosts if host.get("GPU")]
    return (max(1, min(cores)), 1) if cores else (1, 0)


def _reservation(
    hosts: list[dict[str, float]], workers: int | None, cores: int, gpus: int
) -> tuple[int, float]:
    """Return how many workers start at once, and the cores that Ray is to count for each.

    Ray hangs unless some host has a whole core left for reading and writing.
    """
    places = sum(host.get("GPU" if gpus else "CPU", 0) for host in hosts)
    if places < 1:  # The cluster has yet to grow.
        return 1, cores
    at_first = min(workers or 1, int(places))
    spare = sum(max(0, host.get("CPU", 0) - 1) for host in hosts)
    return at_first, min(cores, spare / at_first)


class _Worker:
    """Ray makes one in each process, and gives its unfinished batches to another if it dies."""

    def __init__(
        self, parser: Any, cores: int, gpus: int, fields: tuple[str, str], options: dict[str, Any]
    ) -> None:
        import ray

        # Ray only counts cores, and hides no GPU from a worker that asked for none.
        limit_cores(cores)
        if not gpus:
            jax.config.update("jax_platforms", "cpu")
        self._parser: Any = ray.get(parser)
        self._fields, self._options = fields, options

    def __call__(self, batch: Any) -> Any:
        texts, ids = (batch[field] for field in self._fields)
        return self._parser.table(texts, ids, **self._options)
