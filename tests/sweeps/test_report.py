"""Reports, from saved results."""

import csv
import json
import shutil

import numpy as np
import pytest

from swiftjax import report
from swiftjax.metrics.comparison import interval_over_seeds
from swiftjax.sweeps.cells import WITHOUT, Cell, gather
from swiftjax.sweeps.overview import shared_settings
from swiftjax.sweeps.summaries import beam_gains, confusions
from tests.helpers import ROOT

RESULTS = ROOT / "experiments/results"


def narrowed(tmp_path, variants, beams):
    """A copy of the beam study with a smaller grid."""
    out = shutil.copytree(RESULTS / "beam", tmp_path / "out")
    manifest = json.loads((out / "sweep.json").read_bytes())
    manifest["models"] = [model for model in manifest["models"] if model["variant"] in variants]
    manifest["decodings"] = [way for way in manifest["decodings"] if way["beam"] in beams]
    (out / "sweep.json").write_text(json.dumps(manifest))
    return out


def test_each_beam_is_set_against_the_narrowest_of_its_own_variant(tmp_path):
    out = narrowed(tmp_path, ["asw", "ah"], [2, 8])
    report.main([str(out)])
    rows = list(csv.DictReader((out / "report/dev-beam-gains.csv").read_text().splitlines()))
    cells = {(cell.variant, cell.beam): cell for cell in gather(out).cells}
    assert [[*row.values()][:4] for row in rows] == [["asw", "8", "2", "3"], ["ah", "8", "2", "3"]]
    for row in rows:
        wide, narrow = cells[row["variant"], 8], cells[row["variant"], 2]
        for name in ("UAS", "LAS"):
            gain = wide.mean(WITHOUT, name.lower()) - narrow.mean(WITHOUT, name.lower())
            assert row[f"{name} gain"] == f"{gain:+.2f}"
            assert float(row[f"{name} low"]) < gain < float(row[f"{name} high"])
        cost = wide.mean("warm_seconds") / narrow.mean("warm_seconds")
        assert row["times as slow"] == f"{cost:.2f}"
    assert rows[1]["LAS p"] == "0.0002"  # The least that two rows allow.
    page = (out / "report/README.md").read_text()
    assert "Gain over the narrowest beam" in page
    assert "](shared-settings.csv)" in page


def test_a_beams_changes_are_counted_sentence_by_sentence(tmp_path):
    out = narrowed(tmp_path, ["asw", "ah"], [1, 8])
    report.main([out])
    greedy, wide = (cell for cell in gather(out).cells if cell.variant == "ah")
    _, row = csv.DictReader((out / "report/dev-beam-changes.csv").read_text().splitlines())

    def errors(outcomes):
        sentences = np.split(outcomes, np.flatnonzero(outcomes & 16)[1:])
        return np.array([sum(word & 10 == 2 for word in words) for words in sentences])

    saved = np.array(
        [errors(a) - errors(b) for a, b in zip(greedy.outcomes, wide.outcomes, strict=True)]
    )
    assert row["sentences better"] == f"{(saved > 0).sum() / 3:.1f}"
    assert row["sentences worse"] == f"{(saved < 0).sum() / 3:.1f}"
    gain = wide.mean("mean_model_score") - greedy.mean("mean_model_score")
    assert row["model score gain"] == f"{gain:+.3f}"
    assert float(row["low over seeds"]) < float(row["LAS gain"]) < float(row["high over seeds"])
    page = (out / "report/README.md").read_text()
    assert "Differences over seeds" in page
    assert "fewer than three seeds" not in page


def test_an_interval_over_seeds_widens_with_their_spread():
    def models(*shares):
        return [
            np.where(np.arange(4000) < 4000 * share, 19, 16).astype(np.uint8) for share in shares
        ]

    steady = interval_over_seeds(models(0.2, 0.2, 0.2), models(0.25, 0.25, 0.25), False)
    # A share of 0.05 among 4,000 has a standard error of 0.345 points.
    assert steady == pytest.approx([5 - 0.68, 5 + 0.68], abs=0.08)
    spread = models(0.1, 0.2, 0.3), models(0.15, 0.25, 0.35)
    low, high = interval_over_seeds(*spread, are_same_models=False)
    assert low < -5 < 15 < high
    assert interval_over_seeds(*spread, are_same_models=True) == pytest.approx([5, 5], abs=0.7)


def test_confusions_are_means_over_the_seeds_that_have_them():
    def seed(*counts):
        names = [("obl", "nmod"), ("obj", "nsubj")]
        return {
            "confusions": [
                {"gold": a, "predicted": b, "count": n}
                for (a, b), n in zip(names, counts, strict=False)
            ]
        }

    old = {"confusions": None}
    cells = [Cell("dev", "new", 1, [seed(2, 12), seed(4), old]), Cell("dev", "old", 1, [old])]
    table = confusions(cells)
    assert (table.header[2:], table.rows) == (
        ["new"],
        [["obj", "nsubj", "6"], ["obl", "nmod", "3"]],
    )


def test_an_unfinished_sweep_compares_only_the_same_models(tmp_path):
    out = narrowed(tmp_path, ["asd"], [1, 2])
    paths = sorted(out.glob("results/asd-*"))
    greedy, wider = (
        result[WITHOUT]["las"]
        for result in [*json.loads(paths[0].read_bytes())["decodings"].values()][:2]
    )

    def forget(path, beam):
        record = json.loads(path.read_bytes())
        kept = {
            name: result
            for name, result in record["decodings"].items()
            if f"beam{beam}-" not in name
        }
        path.write_text(json.dumps(record | {"decodings": kept}))

    forget(paths[1], 1)
    forget(paths[2], 2)
    table = beam_gains(gather(out).cells)
    row = dict(zip(table.header, *table.rows, strict=True))
    assert (row["seeds"], row["LAS gain"]) == ("1", f"{wider - greedy:+.2f}")
    forget(paths[0], 2)
    assert beam_gains(gather(out).cells) is None


@pytest.mark.parametrize(
    ("study", "some_shared", "varied"),
    [
        (
            "beam",
            {"hidden_size": "64", "vectors": "vectors-100.txt", "pseudo_projective": "false"},
            {"system", "seed", "beam"},
        ),
        ("vectors", {"system": "asw", "beam": "1", "precision": "float32"}, {"vectors"}),
        ("objectives", {"tag_columns": "upos,xpos"}, {"explore", "objective", "epochs", "init"}),
    ],
)
def test_the_shared_settings_are_those_that_never_vary(study, some_shared, varied):
    shared = dict(shared_settings(gather(RESULTS / study)).rows)
    assert some_shared.items() <= shared.items()
    assert not varied & shared.keys()
