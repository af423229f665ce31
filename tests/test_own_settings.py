"""Settings that a user's own code declares, as flags, saved settings and axes."""

import pytest

import swiftjax
from swiftjax import SwiftjaxError, encoders, sweep, systems, train
from swiftjax.support.user_code import import_files
from swiftjax.sweeps.grid import plan
from swiftjax.systems.registry import configured
from tests.helpers import SAMPLE, TINY, refusal
from tests.test_sweep import settings_of

pytestmark = pytest.mark.usefixtures("quick_compiles", "own_registries")
CODE = """
from dataclasses import dataclass

from flax import nnx

from swiftjax import encoders, systems


class Wide(encoders.Encoder):
    settings = {"heads": (3, "100% made up"), "gated": False}

    def __init__(self, config, shape, rngs):
        self.inner = nnx.Linear(shape.inputs, config.heads, rngs=rngs)
        self.outer = nnx.Linear(config.heads, shape.outputs, rngs=rngs)

    def __call__(self, x, begins, noise):
        return self.outer(self.inner(x))


@dataclass(frozen=True)
class Marked(type(systems.get("ah"))):
    settings = ("mark",)
    mark: int = 1


encoders.register("wide", Wide)
systems.register("marked", Marked())
"""


@pytest.fixture
def code(tmp_path):
    (path := tmp_path / "mine.py").write_text(CODE)
    return path


def test_a_setting_is_a_flag_and_is_saved(code, tmp_path, capsys):
    flags = ["--code", code, "--architecture", "wide", "--out", tmp_path / "run", *TINY]
    train.main([*flags, "--heads", 5, "--gated", "--no-lemmas"])
    model = swiftjax.load(tmp_path / "run").model
    assert (model.config.heads, model.config.gated) == (5, True)
    assert model.weights["encoder.inner.bias"].shape == (5,)
    assert "the run has --heads 5" in refusal(train, *flags, "--resume", "--heads", 2)
    with pytest.raises(SwiftjaxError, match="it has --heads 5, and --init cannot"):
        train.train(init=tmp_path / "run", heads=2)
    assert "--heads has no effect" in refusal(train, "--code", code, "--heads", 2)
    with pytest.raises(SystemExit, match="0"):
        train.main(["--code", code, "--help"])
    assert "100% made up (default: 3)" in capsys.readouterr().out


def test_a_setting_is_an_axis_only_of_the_models_that_declare_it(code, tmp_path):
    (grid := tmp_path / "grid.toml").write_text('code = "mine.py"\nmark = [1, 2]\ngated = true\n')
    flags = ["--heads", 2, 4, "--architecture", "wide", "lstm", "--system", "marked"]
    jobs = plan(settings_of(grid, *flags))
    assert [job.variant.removeprefix("marked ") for job in jobs] == [
        *(f"architecture=wide heads={heads} mark={mark}" for heads in (2, 4) for mark in (1, 2)),
        *(f"architecture=lstm mark={mark}" for mark in (1, 2)),
    ]
    assert [configured(job.config).mark for job in jobs] == [1, 2] * 3
    assert len({job.name for job in jobs}) == 6


def test_a_system_takes_its_settings_as_keywords(code):
    import_files([code])
    assert systems.get("marked", mark=2).mark == 2
    assert systems.get("marked", mark=2) != systems.get("marked")
    with pytest.raises(SwiftjaxError, match="'mark' is not a setting"):
        systems.get("asw", mark=2)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"dropout": 0.1}, "already a setting"),
        ({"sizes": [1]}, "needs a number"),
        (["a"], "a dict"),
    ],
)
def test_a_faulty_declaration_is_refused(settings, cause):
    with pytest.raises(SwiftjaxError, match=cause):
        encoders.register("faulty", type("Faulty", (encoders.Encoder,), {"settings": settings}))


@pytest.mark.slow
def test_a_sweeps_rows_and_report_show_own_settings_code_and_lifting(code, tmp_path):
    rows = sweep.sweep(
        code=code,
        train=SAMPLE,
        out=tmp_path / "out",
        grid=[{"architecture": "wide", "heads": 2}, {"system": "swap", "architecture": "cnn"}],
        epochs=1,
    )
    assert [(row["system"], row["heads"]) for row in rows] == [("asw", 2), ("swap", None)]
    assert (tmp_path / "out/report/other-differences.csv").read_text().splitlines()[1:] == [
        "pseudo_projective,true,false",
        "gated,false,",
        "own code,the encoder 'wide' from mine.py,none",
    ]
