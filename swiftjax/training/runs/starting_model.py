"""The model that a run starts or resumes with.

A checkpoint holds only the weights that are trained. Where the rest comes from files that may go or
change, which are a pretrained encoder's or the package's own, the run keeps a copy of it.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from swiftjax.config import NETWORK_SETTINGS
from swiftjax.errors import SwiftjaxError
from swiftjax.features.vectors import Vectors
from swiftjax.model.adapters import with_base
from swiftjax.storage import checkpoints
from swiftjax.storage.models import Model, load_model, save_model
from swiftjax.storage.runs import CHECKPOINTS, Run
from swiftjax.support.temporaries import remove_partial_files
from swiftjax.training.initial_model import continued_model, new_model, random_weights
from swiftjax.trees.sentence import Sentence

_SUBWORDS = "embedding.subwords"


def starting_model(run: Run, trees: Iterable[Sentence], vectors: Vectors | None) -> Model:
    """If there is a checkpoint, it is to replace the weights that are trained."""
    has_checkpoint = checkpoints.latest(run.folder / CHECKPOINTS) is not None
    if has_checkpoint and (_copies_encoder(run) or run.has_outlived_init):
        if kept := _kept(run):
            kept = with_base(kept)
            return replace(
                kept, weights=random_weights(kept.config, kept.vocabulary) | kept.weights
            )
        if _copies_encoder(run):
            raise SwiftjaxError(
                f"{run.folder}: its model is missing or damaged, and it has no other whole copy of "
                "its encoder; restore the folder from a copy, or start a new run"
            )
    if not run.data.init:
        return new_model(run.config, trees, vectors, run.verbatim)
    old = load_model(run.data.init)
    if any(
        getattr(old.config, name) != getattr(run.config, name)
        for name in {*NETWORK_SETTINGS} - {"scorer"}
    ):
        raise SwiftjaxError(f"{run.data.init}: it is now another network; start a new run")
    return continued_model(run.config, trees, with_base(old))


def keep_copy(run: Run, model: Model) -> None:
    if _copies_encoder(run) or run.has_bundled_init:
        (folder := _folder(run)).mkdir(parents=True, exist_ok=True)
        remove_partial_files(folder)
        frozen = {name: array for name, array in model.weights.items() if name == _SUBWORDS}
        save_model(replace(model, weights=frozen, measures={}), folder)


def _kept(run: Run) -> Model | None:
    for folder in (_folder(run), run.folder):  # The best model has all that the copy has.
        with suppress(SwiftjaxError):
            return load_model(folder)
    return None


def _copies_encoder(run: Run) -> bool:
    """Adapters pin their encoder, and so need no copy of it."""
    return bool(run.config.encoder) and not run.config.adapter_rank


def _folder(run: Run) -> Path:
    return run.folder / CHECKPOINTS / ("frozen-encoder" if _copies_encoder(run) else "vocabulary")
