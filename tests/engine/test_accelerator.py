"""The program that an accelerator is given, and the checks that are run on one."""

import json
import re
from dataclasses import replace
from itertools import chain
from types import SimpleNamespace

import jax
import jax.extend
import numpy as np
import pytest

from experiments import gpu_check, gpu_program, stages
from experiments.h100 import Count, count_launches
from swiftjax import Parser
from swiftjax.engine import device_memory, tuning
from swiftjax.engine.device_batch import fitted_batches
from swiftjax.engine.dispatch import Engine
from swiftjax.engine.tuning import for_accelerator
from swiftjax.formats.treebank import as_conllu, read_trees
from swiftjax.storage.models import BUNDLED, load_model
from tests.helpers import SAMPLE, batches_of, random_model

pytestmark = pytest.mark.usefixtures("quick_compiles")


def loops_in(jaxpr, depth=0):
    """Yield each loop or conditional, with the number of those around it."""
    for equation in jaxpr.eqns:
        is_control = equation.primitive.name in ("while", "scan", "cond")
        if is_control:
            yield equation.primitive.name, depth
        for inner in jax.extend.core.jaxprs_in_params(equation.params):
            yield from loops_in(inner, depth + is_control)


@pytest.mark.parametrize("beam", [1, 8])
def test_the_program_has_a_flat_loop_for_each_layer_for_the_tags_and_for_the_search(
    beam, monkeypatch
):
    def traced(function, *arguments, platform):
        return jax.make_jaxpr(function)(*arguments).jaxpr

    monkeypatch.setattr(gpu_program, "exported", traced)
    jaxpr, facts = gpu_program.parsing_program(load_model(BUNDLED), beam)
    fixed = "scan" if beam == 1 else "while", 0
    assert list(loops_in(jaxpr)) == [fixed] * 3 + [("while", 0), fixed]
    assert facts["words"] == 2**20 // beam


@pytest.mark.parametrize("beam", [1, 4])
@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.slow
def test_the_program_lowers_with_no_callback(platform, beam):
    program, _ = gpu_program.parsing_program(random_model("ah"), beam, platform)
    assert program.platforms == (platform,)
    calls = r"custom_call @\w*callback|stablehlo\.(infeed|outfeed|send)"
    assert not re.search(calls, program.mlir_module())


def test_the_written_program_opens_without_our_types(tmp_path, capsys):
    gpu_program.main([str(tmp_path / "program")])
    program = jax.export.deserialize(bytearray((tmp_path / "program").read_bytes()))
    facts = json.loads(capsys.readouterr().out)
    assert {one.size for one in program.out_avals} == {facts["words"]}
    assert (program.platforms, facts["moves_per_turn"]) == (("cuda",), 4)


def test_a_batch_follows_the_devices_memory_and_the_beam(monkeypatch):
    monkeypatch.setattr(tuning, "memory_bytes", lambda: 2**40)
    model = load_model(BUNDLED)
    large, small, tiny = (for_accelerator(model, size * 2**30) for size in (140, 16, 4))
    assert (large.batch_words, small.batch_words) == (2**20, 4 * tiny.batch_words)
    assert small.batch_words < large.batch_words == 256 * large.words_at(256)


@pytest.mark.slow
def test_the_pieces_of_a_window_share_batches_and_parse_as_they_do_apart(monkeypatch):
    words = [tree.forms for tree in read_trees(SAMPLE)]
    sentences = [[*chain(*words)][:300], *words, [], *words, [*chain(*words)][5:140]]
    heads = [[None] * (len(one) - 1) + [0] * bool(one) for one in sentences]
    apart, together = (Parser(random_model("asw"), precision="float32") for _ in range(2))
    expected = apart.parse(sentences, keep_heads=heads)
    gathering = for_accelerator(together.model, 0, batch_words=2**16)
    together.engine.tuning, shapes = replace(gathering, piece_words=1000, unroll=2), []
    monkeypatch.setattr(
        Engine,
        "launch",
        lambda *given, real=Engine.launch: shapes.append(given[1].shape) or real(*given),
    )
    assert together.parse(sentences, keep_heads=heads) == expected
    assert shapes == [(512, 128), (4, 2048)]


def test_only_a_small_call_gets_the_small_shape(monkeypatch):
    monkeypatch.setattr(tuning, "memory_bytes", lambda: 2**40)
    model = load_model(BUNDLED)
    made = for_accelerator(model, 0, batch_words=2**17)
    sentences = [tree.forms for tree in read_trees(SAMPLE)][:15]
    (document,) = (one.batch for one in batches_of(sentences, model, made))

    def rows(copies):
        return [batch.shape.rows for batch, _ in fitted_batches([document] * copies, made, 1)]

    assert rows(1) == [64]
    # The end of a large input compiles no further shape.
    assert rows(1024 // document.shape.rows + 1) == [1024, 128]


def test_launches_are_counted_through_loops_and_calls():
    hlo = """
%inner (x: f32[]) -> f32[] {
  %x = f32[] parameter(0)
  %a = (f32[2]{0}, f32[]) fusion(%x), kind=kLoop, calls=%fused
  ROOT %b = f32[] copy(%a)
}

%open (x: f32[]) -> f32[] {
  %a = f32[] call(%x), to_apply=%inner
  ROOT %b = f32[] conditional(%a)
}

ENTRY %main (x: f32[]) -> f32[] {
  %a = f32[] while(%x), condition=%c, body=%inner, backend_config={"known_trip_count":{"n":"5"}}
  %b = f32[] while(%a), condition=%c, body=%open
  ROOT %c = f32[] custom-call(%b)
}
"""
    assert count_launches(hlo) == Count(11, [Count(2, [Count()])])


@pytest.mark.slow
def test_the_gpu_check_runs_small_on_a_cpu(tmp_path):
    gpu_check.main(["--small", "--systems", "ah", "--out", str(tmp_path / "out.json")])
    saved = json.loads((tmp_path / "out.json").read_text())
    stages, text, defaults, *rows = saved["results"]
    assert ([*text["words_per_second"]], saved["missing"]) == (["whole", "host"], [])
    assert (defaults["bfloat16"], defaults["tuning"]["unroll"]) == (True, 4)
    assert [*stages["words_per_second"]] == ["reading", "features", "encoder", "device", "writing"]
    assert (rows[-1]["system"], rows[-1]["uas"] > 25) == ("ah", True)


@pytest.mark.slow
def test_the_gpu_check_sees_a_device_that_computes_wrongly(monkeypatch):
    def launch(engine, batch, works, device=0):
        if works[0].unroll > 1:
            batch.grid[0] = np.roll(batch.grid[0], 1, axis=1)
        return original(engine, batch, works, device)

    check, original = gpu_check.Check(list(read_trees(SAMPLE)), is_small=True), Engine.launch
    assert gpu_check.fault_in([check.agreement(1)]) is None
    monkeypatch.setattr(Engine, "launch", launch)
    assert "agree with the CPU" in gpu_check.fault_in([check.agreement(1)])


def test_the_gpu_check_fails_when_it_compared_nothing_and_says_what_is_missing(tmp_path, capsys):
    with pytest.raises(SystemExit, match="not shown to agree"):
        gpu_check.main(["--small", "--seconds", "0", "--out", str(tmp_path / "out.json")])
    assert "Not measured: stage_speeds; file_speed in.txt out.parquet;" in capsys.readouterr().err
    assert json.loads((tmp_path / "out.json").read_text())["missing"][-1]["system"] == "attardi"


@pytest.mark.parametrize(
    ("statistics", "unclaimed", "expected"),
    [
        ({"bytes_limit": 75, "bytes_in_use": 5, "pool_bytes": 8}, 90, 70),
        ({"bytes_limit": 75, "bytes_in_use": 5, "pool_bytes": 8}, 10, 13),  # Others hold the rest.
        ({"bytes_limit": 75, "bytes_in_use": 5, "pool_bytes": 75}, 20, 70),  # It was preallocated.
        ({"bytes_limit": 75, "bytes_in_use": 60}, None, 15),
    ],
)
def test_a_batch_is_sized_by_the_memory_that_is_free(monkeypatch, statistics, unclaimed, expected):
    def card(**changes):
        return SimpleNamespace(
            platform="gpu",
            local_hardware_id=0,
            client=SimpleNamespace(platform_version="PJRT C API\ncuda 13000"),
            memory_stats=lambda: (
                {name: size * 2**28 for name, size in statistics.items()} | changes
            ),
        )

    monkeypatch.setattr(tuning, "memory_bytes", lambda: 2**40)
    monkeypatch.setattr(
        device_memory, "_unclaimed_on_card", lambda _: unclaimed and unclaimed * 2**28
    )
    assert device_memory.free_bytes(card()) == expected * 2**28
    model = load_model(BUNDLED)
    found = tuning.tuning_for(model, [card(bytes_in_use=0), card()], None, "auto")
    assert found == for_accelerator(model, expected * 2**28)


def test_the_timing_of_the_encoder_waits_for_its_vectors(parser):
    trees = list(read_trees(SAMPLE))[:3]
    found = [
        stages.stages(parser.engine, as_conllu(some, some))[0]["encoder"]()[0][0]
        for some in (trees, trees[1:])
    ]
    assert found[0]["first_number"] != found[1]["first_number"]


def test_rows_are_stacked_and_cut_without_changing_what_a_slot_reads():
    model = load_model(BUNDLED)
    sentences = [tree.forms for tree in read_trees(SAMPLE)]
    made = for_accelerator(model, 0, batch_words=1024)
    batches = [
        one.batch for size in (9, 200, 30) for one in batches_of(sentences[:size], model, made)
    ]
    for words in (384, 1024, 2**14):
        rows = [[] for _ in batches]
        for batch, origins in fitted_batches(batches, replace(made, batch_words=words), 1):
            assert batch.shape.rows * batch.shape.time <= words
            for origin, own in origins:
                rows[origin].append(
                    batch.features[batch.grid[0, own]] * batch.grid[2, own, :, None]
                )
        for batch, found in zip(batches, rows, strict=True):
            expected = batch.features[batch.grid[0]] * batch.grid[2, ..., None]
            np.testing.assert_array_equal(np.concatenate(found), expected)
