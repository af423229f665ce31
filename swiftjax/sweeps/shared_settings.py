"""The settings that all the cells of a sweep share, which the variants' names leave out."""

from typing import Any

from swiftjax.support.tables import Table
from swiftjax.sweeps.cells import Study


def shared_settings(study: Study) -> Table:
    files = [
        {role: [file["name"] for file in found] for role, found in model["data"].items()}
        for model in study.models
    ]
    training = [model["config"] for model in study.models]
    decoding = [seed["options"] for cell in study.cells for seed in cell.seeds]
    rows = [
        [name, _text(value)]
        for records in (files, training, decoding)
        for name, value in records[0].items()
        if all(_text(record.get(name)) == _text(value) for record in records)
    ]
    return Table(["setting", "value"], rows, name_columns=2)


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        value = ",".join(value)
    if value is None:
        return "default"
    return str(value).lower() if isinstance(value, bool) else str(value) or "none"
