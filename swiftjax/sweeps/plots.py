"""The plots of a sweep's report, as PNG bytes."""

import io
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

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
    """Draw LAS against beam width and against speed, with bars from the worst seed to the best.

    `cells` are by variant, and then by width.
    """
    figure = Figure(figsize=(9, 4), layout="constrained")
    variant_count = len({cell.variant for cell in cells})
    by_width, by_speed = figure.subplots(1, 2, sharey=True)
    for number, (variant, group) in enumerate(groupby(cells, lambda cell: cell.variant)):
        row = list(group)
        seeds = [[seed[WITHOUT]["las"] for seed in cell.seeds] for cell in row]
        las, lowest, highest = _mean_and_range(seeds)
        bars = (las - lowest).clip(0), (highest - las).clip(0)
        style: dict[str, Any] = {"marker": _MARKERS[number % len(_MARKERS)], "label": variant}
        style |= {"capsize": 3, "elinewidth": 1}
        # Side by side, the variants' bars do not hide each other.
        shift = 1.015 ** (number - (variant_count - 1) / 2)
        by_width.errorbar([cell.beam * shift for cell in row], las, bars, **style)
        by_speed.errorbar([cell.words_per_second / 1000 for cell in row], las, bars, **style)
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


def learning_curves(cells: Sequence[Cell]) -> bytes:
    """Draw each variant's dev LAS after each epoch, with a band from the worst seed to the best."""
    figure = Figure(figsize=(9, 4), layout="constrained")
    axes = figure.subplots()
    for number, cell in enumerate(cells):
        las, lowest, highest = _mean_and_range(cell.dev_las_by_epoch)
        epochs = np.arange(1, len(las) + 1)
        marker = _MARKERS[number % len(_MARKERS)]
        (line,) = axes.plot(epochs, las, marker=marker, markersize=4, label=cell.variant)
        axes.fill_between(epochs, lowest, highest, color=line.get_color(), alpha=0.2, linewidth=0)
    axes.set(xlabel="Epoch", ylabel="Dev LAS with punctuation")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    return _finished(figure, axes)


def _mean_and_range(groups: Sequence[Sequence[float]]) -> Float[np.ndarray, "3 groups"]:
    """Return the mean, the least and the greatest value of each group."""
    return np.array([(np.mean(group), min(group), max(group)) for group in groups]).T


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
