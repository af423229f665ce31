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
from swiftjax.model.adapters import with_base, without_base
from swiftjax.storage import checkpoints
from swiftjax.storage.models import Model, load_model, save_model
from swiftjax.storage.runs import CHECKPOINTS, Run
from swiftjax.support.temporaries import remove_partial_files
from swiftjax.training.initial_model import continued_model, new_model, random_weights
from swiftjax.trees.sentence import Sentence

_SUBWORDS = "embedding.subwords"


def starting_model(run: Run, trees: Iterable[Sentence], vectors: Vectors | None) -> Model:
    """Return the model to train. A checkpoint, if there is one, then replaces its trained weights."""
    has_checkpoint = checkpoints.latest(run.folder / CHECKPOINTS) is not None
    saved = _saved(run) if has_checkpoint else None
    if saved and (_copies_encoder(run) or run.has_outlived_init):
        return _completed(saved)
    if has_checkpoint and _copies_encoder(run):
        raise SwiftjaxError(
            f"{run.folder}: its model is missing or damaged, and it has no other whole copy of "
            "its encoder; restore the folder from a copy, or start a new run"
        )
    model = _built(run, trees, vectors)
    # The checkpoint fits the vocabulary that the run began with. Where that is the same, the new
    # model is the better one, since the saved weights that are not trained may have been rounded.
    if saved and saved.vocabulary != without_base(model).vocabulary:
        return _completed(saved)
    return model


def _completed(saved: Model) -> Model:
    """Return a saved model with its pretrained encoder, and random weights for any that it lacks."""
    model = with_base(saved)
    return replace(model, weights=random_weights(model.config, model.vocabulary) | model.weights)


def _built(run: Run, trees: Iterable[Sentence], vectors: Vectors | None) -> Model:
    if not run.data.init:
        return new_model(run.config, trees, vectors)
    old = load_model(run.data.init)
    if any(
        getattr(old.config, name) != getattr(run.config, name)
        for name in {*NETWORK_SETTINGS} - {"scorer"}
    ):
        raise SwiftjaxError(f"{run.data.init}: it is now another network; start a new run")
    return continued_model(run.config, trees, with_base(old))


def keep_copy(run: Run, model: Model) -> None:
    """Save what resuming needs of a pretrained encoder, or of one of the package's models."""
    if _copies_encoder(run) or run.has_bundled_init:
        folder = _folder(run)
        folder.mkdir(parents=True, exist_ok=True)
        remove_partial_files(folder)
        frozen = {name: array for name, array in model.weights.items() if name == _SUBWORDS}
        save_model(replace(model, weights=frozen, measures={}), folder)


def _saved(run: Run) -> Model | None:
    """Return the run's copy of its starting model, or else its best model, if either is whole."""
    for folder in (_folder(run), run.folder):  # The best model has all that the copy has.
        with suppress(SwiftjaxError):
            return load_model(folder)
    return None


def _copies_encoder(run: Run) -> bool:
    """Tell whether the run keeps a copy of its encoder. Adapters pin theirs, and need none."""
    return bool(run.config.encoder) and not run.config.adapter_rank


def _folder(run: Run) -> Path:
    return run.folder / CHECKPOINTS / ("frozen-encoder" if _copies_encoder(run) else "vocabulary")
