"""A sweep's tidy table: a flat row for each model, split and decoding, with a column for each setting."""

from collections.abc import Sequence
from typing import Any

from swiftjax.storage.settings import read_config
from swiftjax.storage.sweeps import Json
from swiftjax.support.tables import Table
from swiftjax.sweeps.cells import WITH, WITHOUT, Cell, Study

TidyRow = dict[str, Any]


def tidy_rows(study: Study) -> list[TidyRow]:
    """Return the rows. They all have the same keys, with None for a setting that a model lacks."""
    rows = [_row(cell, result) for cell in study.cells for result in cell.seeds]
    blank = dict.fromkeys(key for row in rows for key in row)
    return [blank | row for row in rows]


def _row(cell: Cell, result: Json) -> TidyRow:
    settings = training_settings(result["record"]) | result["given"] | result["options"]
    row = {"treebank": cell.treebank or None, "variant": cell.variant}
    row |= {name: settings.pop(name) for name in ("system", "seed", "beam")}
    row |= {"split": cell.split, **_measures(result)}
    for name, value in settings.items():
        row[f"{name}_setting" if name in row else name] = value  # A user's own may have any name.
    return row


def _measures(result: Json) -> TidyRow:
    """Return a result's scores, under the names that `evaluate --json` has, and its costs."""
    scores, model = result[WITH], result["record"]["model"]
    return {
        **{name: scores[name] for name in ("uas", "las", "upos", "words")},
        **{f"{name}_no_punct": result[WITHOUT][name] for name in ("uas", "las")},
        "search_errors": result["search_errors"],
        "words_per_second": scores["words"] / result["warm_seconds"],
        "best_epoch": model["best_epoch"],
        "training_seconds": model["training_seconds"],
        "model": result["name"],
    }


def training_settings(record: Json) -> dict[str, Any]:
    """Return the settings and the starting files of a model's record, each as a single value."""
    settings = read_config(record["config"]).by_name()
    for role in ("vectors", "init"):
        settings[role] = tuple(file["name"] for file in record["data"].get(role, ())) or None
    flat = {
        name: ",".join(one) if isinstance(one, tuple) else one for name, one in settings.items()
    }
    return flat | {"preset": None}


def as_table(rows: Sequence[TidyRow]) -> Table:
    """Return the rows as text, with every digit of each number."""
    cells = [["" if value is None else str(value) for value in row.values()] for row in rows]
    return Table([*rows[0]], cells)
