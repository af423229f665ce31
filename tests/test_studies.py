"""The studies' grids, their saved results and the figures that the docs quote all agree."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from swiftjax.storage.models import BUNDLED
from swiftjax.storage.settings import BASELINE, read_config
from swiftjax.sweeps.cells import WITHOUT, gather
from swiftjax.sweeps.grid import plan
from swiftjax.sweeps.settings import NO_FILE, read_settings
from swiftjax.sweeps.summaries import (
    beam_gains,
    by_variant,
    constructions,
    lengths,
    non_projective,
    sequences,
)
from tests.helpers import DATA, ROOT

STUDIES, RESULTS = ROOT / "experiments/studies", ROOT / "experiments/results"


def planned(name, **flags):
    """A study's jobs, with stand-ins for the files that it needs."""

    def with_stand_ins(grid):
        files = {"vectors": DATA / "penn-style.conllx", "init": BUNDLED}
        return grid | {
            key: [path if path == NO_FILE else files[key] for path in grid[key]]
            for key in files.keys() & grid.keys()
        }

    settings, trees = read_settings(STUDIES / f"{name}.toml", {}), DATA / "penn-style.conllx"
    settings.setdefault("splits", ["dev", "test"] if "test" in settings else ["dev"])
    settings |= {"treebank": [], "train": [trees], "dev": trees, "test": trees} | flags
    settings["grid"] = [*map(with_stand_ins, settings.get("grid", []))]
    return plan(with_stand_ins(settings))


def cells(name, split):
    return [cell for cell in gather(RESULTS / name).cells if cell.split == split]


@pytest.mark.parametrize("name", sorted({path.stem for path in STUDIES.glob("*.toml")} - {"ptb"}))
def test_a_study_asks_for_just_what_its_saved_results_hold(name):
    jobs = planned(name, **({"system": ["asw"]} if name == "full-size" else {}))
    study = gather(RESULTS / name)
    assert not study.unfinished
    # A continued model takes these from the one before it, where the stand-in has its own.
    names = "architecture scorer min_count tag_columns dropout word_dropout batch_size"
    names += " float16_weights weight_decay epoch_updates int8_embeddings"
    inherited = {name: BASELINE[name] for name in names.split()}
    jobs = [
        replace(job, config=replace(job.config, **inherited)) if job.data.init else job
        for job in jobs
    ]
    assert [(job.config, bool(job.data.vectors), bool(job.data.init)) for job in jobs] == [
        (read_config(model["config"]), bool(model["data"]["vectors"]), "init" in model["data"])
        for model in study.models
    ]
    assert {(way.split, way.options.beam) for way in jobs[0].decodings} == {
        (cell.split, cell.beam) for cell in study.cells
    }
    assert read_settings(STUDIES / f"{name}.toml", {}).get("published", {}) == study.published


def test_the_ptb_study_is_the_full_size_one_with_its_own_schedule():
    schedule = {"epochs": 10, "halve_after": 5, "halve_every": 1}
    jobs = planned("ptb")
    assert {job.config for job in jobs} == {
        replace(job.config, seed=seed, **schedule)
        for job in planned("full-size")
        for seed in range(3)
    }
    assert read_settings(STUDIES / "ptb.toml", {})["published"]["test"].keys() == {
        job.variant for job in jobs
    }


def test_the_beam_study_shares_the_models_of_table_1():
    assert [job.name for job in planned("beam")] == [job.name for job in planned("table1")]


def quoted(page, header):
    """The numbers in each row of the table whose header holds these words, but for its name."""
    (table,) = re.findall(
        rf"(?m)^\|.*{header}.*\n\|-.*\n((?:\|.*\n)+)", Path(ROOT, "experiments", page).read_text()
    )
    return [
        [*map(float, re.findall(r"[+-]?[\d.]+", row.split("|", 2)[2]))]
        for row in table.splitlines()
    ]


def las(name, split):
    return [cell.mean(WITHOUT, "las") for cell in cells(name, split)]


def test_the_docs_quote_the_replication():
    published = gather(RESULTS / "table1").published["test"]
    found = [
        [cell.mean(WITHOUT, "uas"), cell.mean(WITHOUT, "las"), *published[cell.variant].values()]
        for cell in cells("table1", "test")
    ]
    np.testing.assert_allclose(quoted("replication.md", "Test UAS"), found, atol=0.005)

    page, table1 = (ROOT / "experiments/replication.md").read_text(), cells("table1", "test")
    (full,) = (cell for cell in cells("full-size", "test") if cell.beam == 1)
    assert f"scores {full.mean(WITHOUT, 'uas'):.1f} and {full.mean(WITHOUT, 'las'):.1f}" in page
    assert f"and {np.subtract(*las('vectors', 'test')):.1f} LAS (one" in page
    for column in (1, 3):  # Prepositional and conjunction errors.
        ours, *others = (int(row[column]) for row in by_variant(table1, constructions).rows)
        assert f"{ours} against {min(others)} to {max(others)}" in page
    assert f"on {lengths(table1).rows[-1][-2]} words" in page
    swift, _, eager, *_ = (np.array(row[2:4], float) for row in by_variant(table1, sequences).rows)
    moves, candidates = swift / eager
    assert f"| {moves:.0%} |" in page
    assert f"{candidates:.2f} times the candidates" in page


def test_the_docs_quote_the_gains_over_greedy():
    dev = cells("beam", "dev")
    table = beam_gains(dev)
    rows = {tuple(row[:2]): dict(zip(table.header, row, strict=True)) for row in table.rows}
    greedy = [cell for cell in dev if cell.beam == 1]
    for cell, (score, *gains) in zip(
        greedy, quoted("search-findings.md", "Greedy LAS"), strict=True
    ):
        assert score == pytest.approx(cell.mean(WITHOUT, "las"), abs=0.005)
        for beam, (gain, *ends, cost) in zip((2, 8, 32), np.reshape(gains, (3, 4)), strict=True):
            row = rows[cell.variant, str(beam)]
            assert gain == float(row["LAS gain"])
            # Another NumPy may draw other samples.
            assert ends == pytest.approx([float(row["LAS low"]), float(row["LAS high"])], abs=0.021)
            assert cost == pytest.approx(float(row["times as slow"]), abs=0.051)
    assert len(rows) == 25
    assert all(0.0025 <= float(row["LAS p"]) < 0.02 for row in rows.values())


def test_the_docs_quote_the_studies_of_systems_and_objectives():
    page = "search-findings.md"
    assert quoted(page, "Unbounded") == [pytest.approx(las("capacity", "dev"), abs=0.05)]
    saved = np.reshape(las("objectives", "dev"), (-1, 2))
    np.testing.assert_allclose(quoted(page, "Dev LAS, greedy")[:-2], saved, atol=0.005)
    crossing = by_variant(cells("latin", "test"), non_projective).rows
    assert quoted(page, "Held-out LAS") == [
        pytest.approx([dev, test, *map(float, filter(None, row[3:]))], abs=0.051)
        for dev, test, row in zip(las("latin", "dev"), las("latin", "test"), crossing, strict=True)
    ]
