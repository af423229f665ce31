"""The tables of a sweep's report that cover all its splits or all its treebanks."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from swiftjax.storage.settings import read_config
from swiftjax.support.tables import Table, fixed
from swiftjax.sweeps.cells import WITHOUT, Cell, Study
from swiftjax.sweeps.rows import training_settings
from swiftjax.sweeps.settings import OFF_IN_SWEEPS


def across_treebanks(cells: Sequence[Cell]) -> Table:
    """Return the LAS of each treebank and variant at each width, with the gains over the narrowest.

    `cells` are of one split, by treebank, then variant, and then width.
    """
    narrowest, *wider = sorted({cell.beam for cell in cells})
    header = ["treebank", "variant", f"LAS at beam {narrowest}"]
    header += [f"{what} at beam {beam}" for beam in wider for what in ("LAS", "gain")]
    rows = []
    for names, group in groupby(cells, lambda cell: (cell.treebank, cell.variant)):
        by_width = {cell.beam: cell for cell in group}
        first = by_width.get(narrowest)
        row = [*names, _las(first)]
        for beam in wider:
            wide = by_width.get(beam)
            row += [_las(wide), fixed(_gain(wide, first), "+.2f")]
        rows.append(row)
    return Table(header, rows, name_columns=2)


def _las(cell: Cell | None) -> str:
    return fixed(cell.mean(WITHOUT, "las")) if cell else ""


def _gain(wide: Cell | None, narrow: Cell | None) -> float | None:
    """Return what a wider beam adds to LAS, on the models that have both results."""
    if not (wide and narrow and (wide := wide.with_seeds_of(narrow)).seeds):
        return None
    return wide.mean(WITHOUT, "las") - narrow.with_seeds_of(wide).mean(WITHOUT, "las")


def other_differences(study: Study) -> Table:
    """Return what tells the variants apart although their names do not, such as lifting."""
    by_variant: dict[str, dict[str, str]] = {}
    for cell in study.cells:
        for result in cell.seeds:
            settings = training_settings(result["record"]) | {"own code": result["code"]}
            by_variant[result["variant"]] = {name: _text(one) for name, one in settings.items()}
    names = dict.fromkeys(name for settings in by_variant.values() for name in settings)
    differing = [
        name
        for name in names
        if name not in (*study.axes, "system", "seed")
        and len({settings.get(name) for settings in by_variant.values()}) > 1
    ]
    rows = [
        [name, *(settings.get(name, "") for settings in by_variant.values())] for name in differing
    ]
    return Table(["setting", *by_variant], rows, name_columns=1 + len(by_variant))


def turned_off(study: Study) -> list[str]:
    """Return the settings that `train` has on by default, and that none of the models has."""
    configs = [model["config"] for model in study.models]
    return [name for name in OFF_IN_SWEEPS if not any(config[name] for config in configs)]


def shared_settings(study: Study) -> Table:
    """Return the settings that all cells share, which the variants' names leave out."""
    results = [result for cell in study.cells for result in cell.seeds]
    files = [
        {role: [file["name"] for file in found] for role, found in model["data"].items()}
        for model in study.models
    ]
    training = [read_config(model["config"]).by_name() for model in study.models]
    code = [{"own code": result["code"]} for result in results]
    decoding = [result["options"] for result in results]
    rows = [row for records in (files, training, code, decoding) for row in _shared(records)]
    return Table(["setting", "value"], rows, name_columns=2)


def _shared(records: Sequence[Mapping[str, Any]]) -> list[list[str]]:
    return [
        [name, _text(value)]
        for name, value in records[0].items()
        if all(_text(record.get(name)) == _text(value) for record in records)
    ]


def _text(value: Any) -> str:
    """Return a setting's value as a flag would give it."""
    if isinstance(value, list | tuple):
        value = ",".join(value)
    if value is None:
        return "default"
    return str(value).lower() if isinstance(value, bool) else str(value) or "none"
