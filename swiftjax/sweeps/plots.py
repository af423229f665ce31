"""The plots of a sweep's report, as PNG bytes."""

import io
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from swiftjax.metrics.error_kinds import LENGTHS
from swiftjax.sweeps.cells import WITHOUT, Cell

_MARKERS = "osD^vP<>X*"


def errors_by_length(cells: Sequence[Cell]) -> bytes:
    """Draw each variant's rate of wrong heads by the length of the gold arc, as bars."""
    figure = Figure(figsize=(9, 4), layout="constrained")
    axes = figure.subplots()
    width = 0.8 / len(cells)
    for number, cell in enumerate(cells):
        places = [place - 0.4 + (number + 0.5) * width for place in range(len(LENGTHS))]
        rates = [cell.error_rate(name) or 0 for name in LENGTHS]
        axes.bar(places, rates, width, label=cell.variant, zorder=2)
    axes.set_xticks(range(len(LENGTHS)), LENGTHS)
    axes.set(xlabel="Length of the gold arc, in words", ylabel="Wrong heads, %")
    axes.grid(axis="y", alpha=0.3)
    return _finished(figure, axes)


def beams(cells: Sequence[Cell]) -> bytes:
    """Draw LAS against beam width and against speed. `cells` are by variant, and then by width."""
    figure = Figure(figsize=(9, 4), layout="constrained")
    by_width, by_speed = figure.subplots(1, 2, sharey=True)
    for number, (variant, group) in enumerate(groupby(cells, lambda cell: cell.variant)):
        row = list(group)
        las = [cell.mean(WITHOUT, "las") for cell in row]
        style: dict[str, Any] = {"marker": _MARKERS[number % len(_MARKERS)], "label": variant}
        by_width.plot([cell.beam for cell in row], las, **style)
        by_speed.plot([cell.words_per_second / 1000 for cell in row], las, **style)
    widths = sorted({cell.beam for cell in cells})
    by_width.set(xscale="log", xlabel="Beam width", ylabel="LAS without punctuation")
    by_width.set_xticks(widths, map(str, widths))
    by_width.minorticks_off()
    by_speed.set(xscale="log", xlabel="Thousand words a second, warm")
    by_speed.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    by_speed.xaxis.set_major_formatter("{x:g}")
    by_speed.xaxis.set_minor_formatter(NullFormatter())
    for axes in (by_width, by_speed):
        axes.grid(alpha=0.3)
    return _finished(figure, by_width)


def _finished(figure: Figure, labelled: Axes) -> bytes:
    """Add a legend for the lines or bars of `labelled`, and return the figure as PNG."""
    handles, labels = labelled.get_legend_handles_labels()
    columns = max(1, min(len(labels), 90 // (8 + max(map(len, labels)))))
    legend = figure.legend(
        handles, labels, loc="outside upper center", ncols=columns, frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)  # A name may hold a file's, with dollar signs in it.
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=100, metadata={"Software": None})
    return stream.getvalue()
