"""The settings that all the cells of a sweep share, which the variants' names leave out."""

from collections.abc import Iterator, Sequence
from typing import Any

from swiftjax.storage.sweeps import Json
from swiftjax.support.tables import Table
from swiftjax.sweeps.cells import Study


def shared_settings(study: Study) -> Table:
    training = [_as_text(model["config"]) for model in study.models]
    decoding = [_as_text(seed["options"]) for cell in study.cells for seed in cell.seeds]
    files = [
        [role, _text([file["name"] for file in found])]
        for role, found in _shared([model["data"] for model in study.models])
    ]
    rows = [*files, *map(list, _shared(training)), *map(list, _shared(decoding))]
    return Table(["setting", "value"], rows, name_columns=2)


def _shared(records: Sequence[Json]) -> Iterator[tuple[str, Any]]:
    for name, value in records[0].items():
        if all(record.get(name) == value for record in records):
            yield name, value


def _as_text(settings: Json) -> dict[str, str]:
    return {name: _text(value) for name, value in settings.items()}


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        value = ",".join(value)
    if value is None:
        return "default"
    return str(value).lower() if isinstance(value, bool) else str(value) or "none"
